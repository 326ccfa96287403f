"""What the benchmarks share: where the data is, how the command is run, and how results are shown."""

import argparse
import re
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
    arguments.add_argument("--write-docs", action="store_true", help="put the tables into the docs")
    return arguments


def fleet_folder(args, fleet):
    folder = args.reference / "data" / "fleets" / fleet
    if not folder.is_dir():
        raise SystemExit(f"{folder} is missing; point --reference at the flights (see docs/accuracy.md)")
    return folder


def fleet_flights(args, fleet, split):
    folder = fleet_folder(args, fleet)
    return load_config(folder / "fleet.toml"), [read_log(path).table for path in find_logs([folder / split])]


def run(*command, env=None):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, env=env)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def against(value, target, digits=3):
    """A figure beside the most that it may be."""
    return f"{value:.{digits}f} ({'target' if value <= target else 'MISSED'} {target:g})"


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def publish(args, name, text):
    """Print a table, and with --write-docs make it the block of that name in the docs."""
    print(f"\n{text}\n", flush=True)
    if args.write_docs:
        replace_block([ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], name, text)


def replace_block(pages, name, text):
    opening, closing = f"<!-- bench:{name} -->", "<!-- /bench -->"
    # A block ends before the next one opens, so a lost closing line cannot swallow the prose between.
    block = re.compile(f"{re.escape(opening)}((?!<!-- bench:).)*?{closing}", re.DOTALL)
    holders = [page for page in pages if block.search(page.read_text("utf-8"))]
    if not holders:
        raise SystemExit(f"no page of the docs has a block from {opening} to {closing}")
    for page in holders:
        filled = block.sub(lambda _: f"{opening}\n{text.strip()}\n{closing}", page.read_text("utf-8"))
        page.write_text(filled, "utf-8")
