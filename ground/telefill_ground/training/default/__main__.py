"""Train the model that ships in the package, on simulated signals and matrice's training flights."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import torch

from telefill import cli, load_config
from telefill.channels import Schema
from telefill.default import PATH
from telefill.segments import split
from telefill_ground.logs import find_logs, read_log
from telefill_ground.training.default.lessons import Series, series_of
from telefill_ground.training.default.recipe import train

STEPS = 22_000


def recorded_series(fleet: Path) -> list[Series]:
    config = load_config(fleet / "fleet.toml")
    schema, max_gap_s = Schema(config.channels), config.gap_limit_s(config.rate_hz or 1)
    tables = (read_log(path).table for path in find_logs([fleet / "train"]))
    tracks = [track for table in tables for track in split(table, schema, max_gap_s).tracks]
    return [each for track in tracks if len(track.time_us) > 300 for each in series_of(schema, track)]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m telefill_ground.training.default", description=__doc__)
    parser.add_argument("fleet", type=Path, help="the matrice folder, with fleet.toml and train/")
    parser.add_argument("-o", "--output", type=Path, default=PATH, help="(default: the package's own)")
    parser.add_argument("--steps", type=cli.count, default=STEPS, help=f"(default: {STEPS})")
    parser.add_argument("--seed", type=cli.seed, default=0, help="(default: 0)")
    args = parser.parse_args(argv)
    torch.set_num_threads(1)  # more would change the order of sums, and with it the result
    checkpoint = args.output.with_suffix(".checkpoint")
    bundle = train(recorded_series(args.fleet), args.steps, args.seed, checkpoint)
    bundle.save(args.output)
    checkpoint.unlink()
    print(f"Wrote {args.output}: {bundle.checksum}, {args.output.stat().st_size / 1000:.0f} kB")


if __name__ == "__main__":
    main()
