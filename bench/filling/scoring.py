"""The referee's scores, and where a fleet's flights and results lie."""

import hashlib
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl

from common import FLEETS, fleet_folder, parser
from peers.fleet import Fleet

MODES = ("dense", "live")


def fleets_parser(description):
    arguments = parser(description)
    arguments.add_argument("fleets", nargs="*", default=FLEETS, help=f"of {', '.join(FLEETS)} (default: all)")
    arguments.add_argument(
        "--holdout", action="store_true", help="score on a quarter of train/, and never read test/"
    )
    arguments.add_argument(
        "--jobs", type=int, default=1, help="train this many models at once, on one thread each"
    )
    return arguments


def open_fleet(args, name):
    """The fleet, and the folder of its models and results."""
    if args.holdout and args.write_docs:
        raise SystemExit("the docs' figures are of the test flights: leave out --holdout or --write-docs")
    folder, work = fleet_folder(args, name), args.out / ("holdout" if args.holdout else "test") / name
    work.mkdir(parents=True, exist_ok=True)
    if args.holdout:
        folder = _with_holdout(folder, work / name)
    return Fleet(folder, args.reference / "tools" / "referee.py"), work


def _with_holdout(source, folder):
    """A copy of the fleet whose test/ is every fourth flight of its train/."""
    shutil.rmtree(folder, ignore_errors=True)
    for number, path in enumerate(sorted((source / "train").glob("*.csv"))):
        split = folder / ("test" if number % 4 == 2 else "train")
        split.mkdir(parents=True, exist_ok=True)
        (split / path.name).symlink_to(path.resolve())
    shutil.copyfile(source / "fleet.toml", folder / "fleet.toml")
    return folder


def in_parallel(args, work, tasks):
    with ThreadPoolExecutor(args.jobs) as pool:
        return list(pool.map(lambda task: work(*task), tasks))


def digest(*paths):
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def cached(path, key, measure):
    """What `measure` gave when the key was last the same, so that a run that was stopped resumes."""
    if not path.exists() or json.loads(path.read_text())["key"] != key:
        path.write_text(json.dumps({"key": key, "value": measure()}))
    return json.loads(path.read_text())["value"]


def write_table(table, path):
    """By polars, as pandas would take longer to write a table than most peers take to fill it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame({name: table[name].to_numpy() for name in table}, nan_to_null=True).write_csv(path)


def judge(fleet, folder, mode):
    """Error over the baseline's, by pattern and quantity, of the filled files in a folder."""
    return fleet.referee.score(fleet.folder / "test", folder, fleet.channels, mode == "live")


def _logs(ratios):
    return np.log(pd.DataFrame(ratios).clip(lower=1e-3))  # [quantities, patterns]


def overall(ratios, quantities=None):
    """The referee's score, of all quantities or of some."""
    return float(np.exp(_logs(ratios).loc[quantities or slice(None)].mean().mean()))


def by_quantity(ratios):
    return np.exp(_logs(ratios).mean(axis=1))
