"""Run telefill beside its peers, and with --write-docs put the figures into the docs.

python bench [PART ...] [options]   with no part, those marked *; `all` for every one
python bench PART --help            one part alone takes options of its own
"""

import argparse
import runpy
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE))  # for `python -m bench`

from parts import PARTS  # noqa: E402


def parse(words):
    listing = (
        f"{'*' * part.usual:1} {name:16}{part.minutes:>4} min  {part.about}" for name, part in PARTS.items()
    )
    arguments = argparse.ArgumentParser(
        prog="python bench",
        description=__doc__,
        epilog="parts, with a rough time on two cores and --jobs 2:\n" + "\n".join(listing),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    arguments.add_argument("parts", nargs="*", metavar="PART")
    arguments.add_argument("--write-docs", action="store_true", help="put the tables into the docs")
    arguments.add_argument("--resume", action="store_true", help="skip the parts that the last run finished")
    arguments.add_argument("--jobs", help="train this many of the fleets' models at once, on one thread each")
    arguments.add_argument("--peers-python", help="with PyPOTS and paho (default: one is made under --out)")
    arguments.add_argument("--reference", help="the folder with data/ and tools/referee.py")
    arguments.add_argument("--out", type=Path, default=HERE / "out", help="for models and results")
    args = arguments.parse_args(words)
    if unknown := [name for name in args.parts if name not in (*PARTS, "all")]:
        arguments.error(f"no part is called {unknown[0]}; choose from all, {', '.join(PARTS)}")
    return args


def command(args, name):
    words = [sys.executable, HERE, name, *["--write-docs"] * args.write_docs]
    for option in ("reference", "out", *PARTS[name].takes):
        if value := getattr(args, option):
            words += [f"--{option.replace('_', '-')}", value]
    return words


def run_several(args):
    """In the order of PARTS, each in a process of its own. One that fails does not stop the rest."""
    names = [
        name
        for name, part in PARTS.items()
        if {name, "all"} & {*args.parts} or (part.usual and not args.parts)
    ]
    record, failed = args.out / "finished.txt", []
    finished = record.read_text().split() if args.resume and record.exists() else []
    args.out.mkdir(parents=True, exist_ok=True)
    record.write_text("\n".join(finished))
    for name in (name for name in names if name not in finished):
        print(f"## {name}: about {PARTS[name].minutes} min", flush=True)
        (failed if subprocess.run(command(args, name), check=False).returncode else finished).append(name)
        record.write_text("\n".join(finished))
    if failed:
        raise SystemExit(f"{', '.join(failed)} failed; --resume runs only what is left")


def main(words):
    names = list(takewhile(lambda word: word in (*PARTS, "all"), words))
    if len(names) == 1 and names != ["all"]:
        part = PARTS[names[0]]
        sys.argv[1:] = [*part.options, *words[1:]]
        runpy.run_module(part.module, run_name="__main__", alter_sys=True)
    else:
        run_several(parse(words))


if __name__ == "__main__":
    main(sys.argv[1:])
