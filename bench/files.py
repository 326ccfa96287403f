"""Time `fill` and `thin` as commands and from Python on one core, beside pandas' PCHIP, at three sizes.

The logs are matrice test flights end to end (20 channels), with four rows in five emptied for `fill`.
With --hours, it gives the CPU time and peak memory of `telefill fill` on long and on wide logs instead.
Run bench/accuracy.py first, or give --model.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import telefill
from common import ROOT, TELEFILL, fleet_folder, markdown, parser, run

SIZES = (1500, 15_000, 150_000)
PANDAS = (
    "import sys, pandas; pandas.read_csv(sys.argv[1], index_col=0).interpolate('pchip').to_csv(sys.argv[2])"
)
RATE_HZ, HOUR_S = 50, 3600
SENSOR_RATES_HZ = {"position": 5, "velocity": 10, "attitude": 25, "imu": 50, "battery": 2, "wind": 1}
EXTRA_COLUMNS = 40  # each of numbers, text and nothing
# A child's ru_maxrss starts from its parent's, so the command reads its own peak.
MEASURED = """
import re, sys, time, pathlib, telefill.cli
if failed := telefill.cli.main():
    sys.exit(failed)
print(time.process_time(), re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""


def cpu_s():
    """Of this process and its finished children, so that a busy machine matters less."""
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def seconds(action):
    best = np.inf
    for _ in range(3):
        started = cpu_s()
        action()
        best = min(best, cpu_s() - started)
    return f"{best:.2f}"


def command(*parts):
    return lambda: subprocess.run([str(part) for part in parts], check=True, capture_output=True)


def long_logs(flights, config, hours):
    """Each shape of log by name, made only when it is asked for."""
    names = list(flights.columns[1:])
    values = pl.DataFrame({name: flights[name].to_numpy() for name in names})
    row = pl.int_range(pl.len())

    def at(rate_hz, columns=names, late_s=0.0):
        rows = np.arange(round(hours * HOUR_S * rate_hz))
        time_s = pl.Series("time", (rows / rate_hz + late_s).round(6))
        return values[columns][rows % len(values)].insert_column(0, time_s)

    def gappy():
        return at(RATE_HZ).with_columns(pl.when(row % 5 == 0).then(pl.col(name)) for name in names)

    def scattered():
        rng, sensors = np.random.default_rng(0), {name: config.channels[name].sensor for name in names}
        kept = {
            sensor: pl.Series(rng.random(round(hours * HOUR_S * RATE_HZ)) < 0.8) for sensor in SENSOR_RATES_HZ
        }
        return at(RATE_HZ).with_columns(
            pl.when(kept[sensors[name]]).then(pl.col(name)).alias(name) for name in names
        )

    def own_times():
        parts = [
            at(rate_hz, [name for name in names if config.channels[name].sensor == sensor], number * 0.0013)
            for number, (sensor, rate_hz) in enumerate(SENSOR_RATES_HZ.items())
        ]
        return pl.concat(parts, how="diagonal").sort("time")

    def wide():
        extra = {}
        for number in range(EXTRA_COLUMNS):
            extra[f"number{number}"] = pl.col(names[number % len(names)]) + number
            extra[f"text{number}"] = pl.format("step {}", row // (100 + number))
            extra[f"empty{number}"] = pl.lit(None)
        frame = at(10).with_columns(**extra)
        return frame.with_columns(pl.when(row % 5 == 0).then(pl.col(name)) for name in frame.columns[1:])

    return {"gappy": gappy, "scattered": scattered, "own-times": own_times, "wide": wide}


def cost(*arguments):
    spent_s, peak_kb = run(sys.executable, "-c", MEASURED, "fill", *arguments).split()[-2:]
    return f"{float(spent_s):.1f} s, {int(peak_kb) * 1024 / 1e6:,.0f} MB"


def time_long_logs(args, flights, config):
    model, rate = ("--model", args.model), ("--rate", RATE_HZ)
    options = {"No model": (), "`--rate 50`": rate, "`--model`": model, "Both": (*model, *rate)}
    makers, lines = long_logs(flights, telefill.load_config(config), args.hours), []
    with tempfile.TemporaryDirectory(dir=args.out) as folder:
        log = Path(folder, "log.csv")
        for shape in args.shapes or makers:
            makers[shape]().write_csv(log)
            for ending in args.formats:
                out = Path(folder, f"out.{ending}")
                lines.append([shape, ending, *(cost(log, "-o", out, *each) for each in options.values())])
    print(markdown([f"{args.hours:g} h", "Output", *options], lines))


def time_beside_pandas(args, flights, config):
    model, log, out = telefill.Model(args.model), args.out / "gappy.csv", args.out / "filled.csv"
    whole, columns = args.out / "whole.csv", []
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
    print(
        markdown(["CPU seconds", *(f"{rows:,} rows" for rows in SIZES)], zip(actions, *columns, strict=True))
    )
    print(f"\n`telefill --help`: {seconds(command(*TELEFILL, '--help'))} s")


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--model", type=Path, default=ROOT / "bench/out/test/matrice/model.tfm")
    arguments.add_argument("--hours", type=float)
    arguments.add_argument("--shapes", nargs="+", choices=["gappy", "scattered", "own-times", "wide"])
    arguments.add_argument("--formats", nargs="+", choices=["csv", "parquet", "mcap"], default=["csv"])
    args = arguments.parse_args()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    flights = pd.concat(map(pd.read_csv, sorted((fleet_folder(args, "matrice") / "test").glob("*.csv"))))
    config = fleet_folder(args, "matrice") / "fleet.toml"
    (time_long_logs if args.hours else time_beside_pandas)(args, flights, config)


if __name__ == "__main__":
    main()
