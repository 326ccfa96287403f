"""Where `fill` and `thin` write each log."""

import argparse
import re
from collections.abc import Sequence
from pathlib import Path

from telefill.errors import TelefillError

FORMATS = ("csv", "tsv", "parquet", "mcap")
_ENDING = re.compile(r"\.[a-z][a-z0-9]*$", re.I)  # and not the tail of "flight 10.05.2024"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        required=True,
        metavar="OUT",
        help="a .csv, .parquet or .mcap file, or a folder for several logs",
    )
    parser.add_argument(
        "--format", choices=FORMATS, help="of the files in a folder (default: each log's own, or else csv)"
    )


def destinations(logs: Sequence[Path], args: argparse.Namespace, others: Sequence[Path | None]) -> list[Path]:
    """An output for each log, none of which is a log or one of the `others` that the command reads."""
    from telefill.files import check_output
    from telefill_ground.logs.writer import WRITERS, check_log_output

    output: Path = args.output
    names_a_file = output.is_file() or (output.suffix.lower() in WRITERS and not output.is_dir())
    if names_a_file and len(logs) > 1:
        raise TelefillError(f"there are {len(logs)} logs, so -o must name a folder, not {output}")
    if names_a_file and args.format and output.suffix.lower() != f".{args.format}":
        raise TelefillError(f"--format {args.format} disagrees with {output}; a file's ending is enough")
    if not names_a_file and (len(logs) > 1 or args.format or output.is_dir() or args.logs[0].is_dir()):
        keeping = () if args.format else WRITERS
        outputs = [
            output / (log.name if log.suffix.lower() in keeping else _renamed(log, args.format or "csv"))
            for log in logs
        ]
        _refuse_clashes(logs, outputs)
    else:
        outputs = [output]
    for path in outputs:
        check_output(path, [*logs, *others])
        check_log_output(path)
    return outputs


def _renamed(log: Path, ending: str) -> str:
    return f"{_ENDING.sub('', log.name)}.{ending}"


def _refuse_clashes(logs: Sequence[Path], outputs: Sequence[Path]) -> None:
    sources: dict[str, Path] = {}
    for log, output in zip(logs, outputs, strict=True):
        # Memory cards, macOS and Windows take names that differ in case for one file.
        if (first := sources.setdefault(output.name.casefold(), log)) != log:
            raise TelefillError(
                f"{first} and {log} would overwrite each other as {output}; take them separately"
            )
