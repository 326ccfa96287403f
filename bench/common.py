"""What the benchmarks share: where the data is, how the command is run, and how results are shown."""

import argparse
import subprocess
import sys
from pathlib import Path

from telefill import load_config
from telefill_ground.logs import find_logs, read_log

ROOT = Path(__file__).resolve().parent.parent
FLEETS = ("matrice", "amovfly", "dji", "ecomapper")
TELEFILL = [sys.executable, "-m", "telefill"]


def parser(description):
    arguments = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    arguments.add_argument(
        "--reference",
        type=Path,
        default=ROOT.parent / "shared",
        help="the folder with data/fleets and tools/referee.py",
    )
    arguments.add_argument(
        "--out", type=Path, default=ROOT / "bench" / "out", help="for models and scratch files"
    )
    return arguments


def fleet_folder(args, fleet):
    folder = args.reference / "data" / "fleets" / fleet
    if not folder.is_dir():
        raise SystemExit(f"{folder} is missing; point --reference at the flights (see docs/accuracy.md)")
    return folder


def fleet_flights(args, fleet, split):
    folder = fleet_folder(args, fleet)
    return load_config(folder / "fleet.toml"), [read_log(path).table for path in find_logs([folder / split])]


def run(*command):
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def against(value, target, digits=3):
    """A figure beside the most that it may be."""
    return f"{value:.{digits}f} ({'target' if value <= target else 'MISSED'} {target:g})"


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
