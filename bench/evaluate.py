"""CPU time, memory and report size of `telefill evaluate`, as logs grow tenfold in length and in width.

Long logs are matrice test flights end to end (20 channels), with the fleet's model and tolerances. Wide
ones are shifted copies of their channels, with neither. Run bench/accuracy.py first, or give --model.
"""

import os
import subprocess
from pathlib import Path

import numpy as np
import polars as pl

from common import ROOT, TELEFILL, fleet_folder, markdown, parser

ROWS, WIDTHS, ROWS_IF_WIDE = (1500, 15_000, 150_000, 1_500_000), (50, 500), 15_000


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
        cases.append((pl.DataFrame(columns), ROWS_IF_WIDE, []))
    lines = []
    for frame, rows, options in cases:
        write(log, frame, rows)
        table_s, _ = cost(log, *options)
        report_s, memory_mb = cost(log, *options, "-o", page)
        lines.append([f"{rows:,}", frame.width, table_s, report_s, memory_mb, page.stat().st_size // 1000])
    log.unlink()
    print(markdown(["Rows", "Channels", "Table, s", "With the report, s", "Memory, MB", "Page, kB"], lines))


if __name__ == "__main__":
    main()
