"""The peak memory of `telefill train` on many hours of simulated logs."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from common import markdown, run
from files import MEASURED
from telefill_ground import simulator

FLIGHT_S, FLIGHTS = 600, 6


def write_logs(folder, flights, hours, rate_hz):
    """Ten minutes each, of 20 channels: the simulated flights over and over, each time in another wind."""
    rng, time_s = np.random.default_rng(0), np.arange(FLIGHT_S * rate_hz) / rate_hz
    frames = []
    for flight in flights:
        held = (time_s * simulator.RATE_HZ + 1e-6).astype(int)
        columns = {name: cells[held].tolist() for name, cells in flight.columns.items()}
        frames.append(pl.DataFrame({"time": time_s} | columns))
    for number in range(round(hours * 3600 / FLIGHT_S)):
        east, north = rng.normal(0, 0.1, (2, len(time_s))).cumsum(1).round(2)
        frame = frames[number % len(frames)].with_columns(wind_east=east, wind_north=north)
        frame.write_parquet(folder / f"{number:04}.parquet", compression="lz4", statistics=False)


def table(args):
    flights, rows = simulator.simulate(FLIGHTS, FLIGHT_S), []
    for hours, rate_hz in args.logs:
        with tempfile.TemporaryDirectory(dir=args.out) as scratch:
            folder = Path(scratch)
            write_logs(folder, flights, hours, rate_hz)
            started_s = time.monotonic()
            train = ["train", folder, "-o", folder / "model.tfm", "--steps", 32, "--device", "cpu"]
            peak_kb = int(run(sys.executable, "-c", MEASURED, *train).split()[-1])
            seconds = time.monotonic() - started_s
        cells = f"{hours * 3600 * rate_hz * 20 / 1e6:,.0f} million"
        rows.append([f"{hours} h at {rate_hz} Hz", cells, f"{peak_kb / 1000:,.0f}", f"{seconds:.0f}"])
    return markdown(["Logs", "Cells", "Peak memory, MB", "Seconds, with 32 steps"], rows)
