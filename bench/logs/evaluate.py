"""CPU time, memory and report size of `telefill evaluate`, as logs grow tenfold in length and in width.

Long logs are matrice test flights end to end (20 channels), with the fleet's model and tolerances. Wide
ones are shifted copies of their channels, with neither. Run `accuracy` first, or give --model.

It also counts how many of the fleets' training flights their fingerprints recognise, after each change.
"""

import os
import subprocess
from pathlib import Path

import numpy as np
import polars as pl

from common import FLEETS, ROOT, TELEFILL, fleet_flights, fleet_folder, markdown, parser, publish
from telefill import guess
from telefill.samples import Track
from telefill.segments import split
from telefill_ground.evaluation.fingerprints import Memory, fingerprint

ROWS, WIDTHS, ROWS_IF_WIDE = (1500, 15_000, 150_000, 1_500_000), (50, 500), 15_000
CHANGES = {
    "Shifted in time, as float32": lambda time_us, values: (
        time_us + 10**9,
        np.float32(values).astype(float),
    ),
    "Rounded to two decimals": lambda time_us, values: (time_us, values.round(2)),
    "Trimmed to a third": lambda *arrays: (np.array_split(each, 3)[1] for each in arrays),
    "Trimmed to a tenth": lambda *arrays: (np.array_split(each, 10)[4] for each in arrays),
}


def recognition(args, fleet):
    """For each change and then for strangers, how many flights were recognised and how many tried."""
    config, training = fleet_flights(args, fleet, "train")
    schema = guess.complete(config.channels, {})
    flights = [split(each, schema, 3600).tracks for each in training + fleet_flights(args, fleet, "test")[1]]
    prints = [fingerprint(schema, tracks, "training", len(training)) for tracks in flights[: len(training)]]
    memory = Memory(prints)
    uses = [
        [
            memory.use_of(schema, [Track(*change(*each[:2])) for each in tracks])
            for tracks in flights[: len(prints)]
        ]
        for change in CHANGES.values()
    ]
    uses.append([Memory(prints[:n] + prints[n + 1 :]).use_of(schema, each) for n, each in enumerate(flights)])
    return [(sum(map(bool, each)), len(each)) for each in uses]


def cost(*arguments):
    """Seconds of CPU, and the most MB in memory."""
    command = [*TELEFILL, "evaluate", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    return f"{usage.ru_utime + usage.ru_stime:.1f}", f"{usage.ru_maxrss / 1000:.0f}"


def write(path, flights, rows):
    with path.open("wb") as file:
        for start in range(0, rows, len(flights)):
            part = flights.head(rows - start)
            time_s = pl.Series("time", (start + np.arange(len(part))) / 5)
            part.with_columns(time_s).write_csv(file, include_header=not start)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--model", type=Path, default=ROOT / "bench/out/test/matrice/model.tfm")
    args = arguments.parse_args()
    folder, log, page = fleet_folder(args, "matrice"), args.out / "evaluated.csv", args.out / "report.html"
    flights = pl.concat(
        pl.read_csv(path, infer_schema_length=None).cast(pl.Float64)[:, 1:]
        for path in sorted((folder / "test").glob("*.csv"))
    )
    given = ["--model", args.model, "--config", folder / "fleet.toml"]
    cases = [(flights, rows, given) for rows in ROWS]
    for width in WIDTHS:
        columns = {f"c{n}": np.roll(flights[:, n % flights.width].to_numpy(), n) for n in range(width)}
        cases.append((pl.DataFrame(columns), ROWS_IF_WIDE, ["--model", "none"]))
    lines = []
    for frame, rows, options in cases:
        write(log, frame, rows)
        table_s, _ = cost(log, *options)
        report_s, memory_mb = cost(log, *options, "-o", page)
        lines.append([f"{rows:,}", frame.width, table_s, report_s, memory_mb, page.stat().st_size // 1000])
    log.unlink()
    publish(
        args,
        "evaluate",
        markdown(["Rows", "Channels", "Table, s", "With the report, s", "Memory, MB", "Page, kB"], lines),
    )

    counts = [
        f"{found} of {tried}" for found, tried in np.sum([recognition(args, each) for each in FLEETS], 0)
    ]
    labels = [*CHANGES, "Other flights of the same fleet"]
    publish(args, "fingerprints", markdown(["Flights", "Recognised"], zip(labels, counts, strict=True)))


if __name__ == "__main__":
    main()
