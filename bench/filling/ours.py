"""Train and score telefill through its own commands, as a user would."""

import json
import os
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from common import ROOT, TELEFILL, run
from filling.scoring import MODES, cached, digest, judge, write_table
from telefill.graph import BAND_STDS


@cache
def _product():
    """Changes with the product, so that no result of an older one is taken for its own."""
    files = (path for part in ("shared", "ground") for path in (ROOT / part).rglob("*"))
    return digest(*sorted(path for path in files if path.suffix in (".py", ".tfm")))


def add_training_options(arguments, minutes):
    arguments.add_argument("--minutes", type=float, default=minutes, help="a model (default: %(default)s)")
    arguments.add_argument(
        "--keep-models", action="store_true", help="score an earlier run's models, whatever has changed since"
    )


def train(args, fleet, model, *options):
    """Returns the seconds that it took, where they are known."""
    record = model.with_suffix(".training.json")
    if not model.exists():
        record.unlink(missing_ok=True)
    elif args.keep_models:
        return json.loads(record.read_text())["value"] if record.exists() else None

    def timed():
        started_s = time.monotonic()
        command = [*TELEFILL, "train", fleet.folder / "train", "-o", model, "--minutes", args.minutes]
        one_thread = os.environ | {"OMP_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}
        table = run(*command, *options, env=one_thread if args.jobs > 1 else None)
        model.with_suffix(".txt").write_text(table)
        return time.monotonic() - started_s

    return cached(record, [_product(), args.minutes, args.jobs > 1], timed)


def scores(fleet, work, model):
    """By mode, the referee's ratios and the band's coverage. With no model, it is plain interpolation."""
    options = ["--model", model] if model else ["--model", "none", "--config", fleet.folder / "fleet.toml"]
    record = model.with_suffix(".scores.json") if model else work / "no-model.scores.json"
    return cached(record, [_product(), model and digest(model)], lambda: _fill(fleet, work, options))


def _fill(fleet, work, options):
    found = {}
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        gappy = Path(scratch) / "gappy"
        for pattern, name, _, table in fleet.cases("test"):
            write_table(table, gappy / pattern / name)
        for mode in MODES:
            filled, delay = Path(scratch) / mode, ["--delay", 0] * (mode == "live")
            for pattern in gappy.iterdir():
                run(*TELEFILL, "fill", pattern, "-o", filled / pattern.name, *options, *delay)
            found[mode] = {"ratios": judge(fleet, filled, mode), "band": _coverage(fleet, filled)}
    return found


def _coverage(fleet, filled):
    """For each linear channel, how many hidden true values lie within the 90% band, and of how many."""
    names = fleet.referee.of_kind(fleet.channels, "linear")
    counts = np.zeros((2, len(names)), int)
    for path in filled.glob("*/*.csv"):
        ours, truth = (
            pl.read_csv(each, infer_schema=False) for each in (path, fleet.folder / "test" / path.name)
        )
        values, marks, std, true = (
            table.select(name + end for name in names).cast(pl.Float64).to_numpy()
            for table, end in ((ours, ""), (ours, "_filled"), (ours, "_std"), (truth, ""))
        )
        error = np.where(marks == 1, np.abs(values - true), np.nan)
        counts += [(error <= BAND_STDS * std).sum(0), (~np.isnan(error)).sum(0)]
    return dict(zip(names, counts.T.tolist(), strict=True))
