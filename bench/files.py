"""Time `fill` and `thin` as commands and from Python on one core, beside pandas' PCHIP, at three sizes.

The logs are matrice test flights end to end (20 channels), with four rows in five emptied for `fill`.
With --hours, it gives the CPU time and peak memory of `telefill fill` on long and on wide logs instead.
Run `python bench accuracy` first, or give --model.
"""

import compileall
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import telefill
from common import ROOT, TELEFILL, against, fleet_folder, markdown, parser, publish, run

SIZES = (1500, 15_000, 150_000)
SMALL_LOGS = 20
ROWS_PER_S, HELP_S = 15_000, 0.15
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


def seconds(action, tries=3):
    """The best CPU time of a few tries, or of one if that is long enough to be steady."""
    spent = []
    while len(spent) < tries and sum(spent) < 2:
        started = cpu_s()
        action()
        spent.append(cpu_s() - started)
    return min(spent)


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
    options = {"`--model none`": ("--model", "none"), "No `--model`": (), "`--model`": model}
    options["`--model --rate 50`"] = (*model, *rate)
    makers, lines = long_logs(flights, telefill.load_config(config), args.hours), []
    with tempfile.TemporaryDirectory(dir=args.out) as folder:
        log = Path(folder, "log.csv")
        for shape in args.shapes or makers:
            makers[shape]().write_csv(log)
            for ending in args.formats:
                out = Path(folder, f"out.{ending}")
                lines.append([shape, ending, *(cost(log, "-o", out, *each) for each in options.values())])
    publish(args, "files-long", markdown([f"{args.hours:g} h", "Output", *options], lines))


def write_logs(flights, rows, whole, gappy):
    times = pd.Index(np.arange(rows) / 5, name="time")
    full = flights.iloc[np.arange(rows) % len(flights), 1:].set_axis(times)
    sparse = full.copy()
    sparse[np.arange(rows) % 5 != 0] = np.nan
    for frame, path in ((full, whole), (sparse, gappy)):
        pl.DataFrame({name: each.to_numpy() for name, each in frame.reset_index().items()}).fill_nan(
            None
        ).write_csv(path)
    return sparse


def rate(rows, spent_s):
    return f"{rows / spent_s:,.0f} ({'target' if rows / spent_s >= ROWS_PER_S else 'MISSED'} {ROWS_PER_S:,})"


def time_beside_pandas(args, flights, config):
    model, rates, others = telefill.Model(args.model), {}, {}
    fills = {"`--model`": ["--model", args.model], "No `--model`": [], "`--model none`": ["--model", "none"]}
    with tempfile.TemporaryDirectory(dir=args.out) as folder:
        whole, log, thinned, out = (Path(folder, f"{name}.csv") for name in ("whole", "gappy", "thin", "out"))
        for rows in SIZES:
            frame = write_logs(flights, rows, whole, log)
            for name, options in fills.items():
                spent_s = seconds(command(*TELEFILL, "fill", log, "-o", out, *options))
                rates.setdefault(name, []).append(rate(rows, spent_s))
            spent_s = seconds(command(sys.executable, "-c", PANDAS, log, out))
            rates.setdefault("pandas PCHIP", []).append(f"{rows / spent_s:,.0f}")
            actions = {
                "`telefill.fill`, trained model": partial(telefill.fill, frame.index, frame, model=model),
                "`telefill.fill`, interpolating": partial(telefill.fill, frame.index, frame, model=None),
                "pandas PCHIP, in memory": partial(frame.interpolate, "pchip"),
                "`telefill thin`": command(*TELEFILL, "thin", whole, "-o", thinned, "--config", config),
                "`telefill fill --model` of that": command(
                    *TELEFILL, "fill", thinned, "-o", out, "--model", args.model
                ),
            }
            for name, action in actions.items():
                others.setdefault(name, []).append(f"{seconds(action, tries=2):.3f}")

        (logs := Path(folder, "logs")).mkdir()
        write_logs(flights, SIZES[0], whole, log)
        for number in range(SMALL_LOGS):
            shutil.copy(log, logs / f"{number}.csv")
        for name, options in fills.items():
            spent_s = seconds(command(*TELEFILL, "fill", logs, "-o", Path(folder, "filled"), *options))
            rates[name].append(rate(SMALL_LOGS * SIZES[0], spent_s))
        rates["pandas PCHIP"].append("")

    sizes = [f"{rows:,} rows" for rows in SIZES]
    header = ["Rows a second", *sizes, f"{SMALL_LOGS} files of {SIZES[0]:,}"]
    publish(args, "files", markdown(header, [[name, *cells] for name, cells in rates.items()]))
    publish(
        args,
        "files-others",
        markdown(["CPU seconds", *sizes], [[name, *cells] for name, cells in others.items()]),
    )


def time_help(args):
    """By the clock, since a person waits for it."""
    lines = []
    for name, action in {
        "`telefill --help`": command(*TELEFILL, "--help"),
        "Python, doing nothing": command(sys.executable, "-c", "pass"),
    }.items():
        spent_s = statistics.median(timeit.repeat(action, number=1, repeat=9))
        lines.append([name, f"{spent_s:.3f}" if lines else against(spent_s, HELP_S)])
    publish(args, "help", markdown(["", "Seconds"], lines))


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
    args.out.mkdir(parents=True, exist_ok=True)
    for package in ("shared", "edge", "ground"):  # as installing them does
        compileall.compile_dir(ROOT / package, quiet=1)
    if args.hours:
        time_long_logs(args, flights, config)
    else:
        time_beside_pandas(args, flights, config)
        time_help(args)


if __name__ == "__main__":
    main()
