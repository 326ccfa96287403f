"""Time `fill` and `thin` as commands and from Python on one core, beside pandas' PCHIP, at three sizes.

The logs are matrice test flights end to end (20 channels), with four rows in five emptied for `fill`.
Run bench/accuracy.py first, or give --model.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import telefill
from common import ROOT, TELEFILL, fleet_folder, markdown, parser

SIZES = (1500, 15_000, 150_000)
PANDAS = (
    "import sys, pandas; pandas.read_csv(sys.argv[1], index_col=0).interpolate('pchip').to_csv(sys.argv[2])"
)


def seconds(action):
    best = np.inf
    for _ in range(3):
        started = time.perf_counter()
        action()
        best = min(best, time.perf_counter() - started)
    return f"{best:.2f}"


def command(*parts):
    return lambda: subprocess.run([str(part) for part in parts], check=True, capture_output=True)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--model", type=Path, default=ROOT / "bench/out/test/matrice/model.tfm")
    args = arguments.parse_args()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    flights = pd.concat(map(pd.read_csv, sorted((fleet_folder(args, "matrice") / "test").glob("*.csv"))))
    model, log, out = telefill.Model(args.model), args.out / "gappy.csv", args.out / "filled.csv"

    whole, config = args.out / "whole.csv", fleet_folder(args, "matrice") / "fleet.toml"
    columns = []
    for rows in SIZES:
        frame = flights.iloc[np.arange(rows) % len(flights), 1:].set_axis(
            pd.Index(np.arange(rows) / 5, name="time")
        )
        full = frame.copy()
        full.to_csv(whole)
        frame[np.arange(rows) % 5 != 0] = np.nan
        frame.to_csv(log)
        actions = {
            "`telefill fill --model`": command(*TELEFILL, "fill", log, "-o", out, "--model", args.model),
            "`telefill fill`, no model": command(*TELEFILL, "fill", log, "-o", out),
            "pandas PCHIP, file to file": command(sys.executable, "-c", PANDAS, log, out),
            "`telefill.fill`, model": lambda frame=frame: telefill.fill(frame.index, frame, model=model),
            "`telefill.fill`, no model": lambda frame=frame: telefill.fill(frame.index, frame),
            "pandas PCHIP, in memory": lambda frame=frame: frame.interpolate("pchip"),
            "`telefill thin`": command(
                *TELEFILL, "thin", whole, "-o", args.out / "thin.csv", "--config", config
            ),
            "`telefill fill --model` of that": command(
                *TELEFILL, "fill", args.out / "thin.csv", "-o", out, "--model", args.model
            ),
            "`telefill.thin`": lambda full=full: telefill.thin(full.index, full, config=config),
        }
        columns.append([seconds(action) for action in actions.values()])
    print(markdown(["Seconds", *(f"{rows:,} rows" for rows in SIZES)], zip(actions, *columns, strict=True)))
    print(f"\n`telefill --help`: {seconds(command(*TELEFILL, '--help'))} s")


if __name__ == "__main__":
    main()
