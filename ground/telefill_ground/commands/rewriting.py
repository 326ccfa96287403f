"""What `fill` and `thin` share: each log in, one like it out, all or none."""

import argparse
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from telefill.errors import TelefillError
from telefill_ground.commands import inputs

if TYPE_CHECKING:
    from telefill.table import Table


class _NamingTheLog(logging.Filter):
    """Says which file a note is about, and says each note only once for a whole folder."""

    def __init__(self) -> None:
        super().__init__()
        self.path = Path()
        self._said: set[str] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        note = record.getMessage()
        record.msg, record.args = "%s: %s", (self.path, note)
        is_new = note not in self._said or not note.startswith(("guessed", "no tolerance"))
        self._said.add(note)
        return is_new


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_log_arguments(parser)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="OUT", help="a file, or a folder for several logs"
    )


def rewrite(
    args: argparse.Namespace,
    change: Callable[["Table"], "Table"],
    notes: logging.Logger,
    *,
    other_inputs: Sequence[Path | None],
    same_rows: bool = True,
) -> None:
    from telefill.files import all_or_none, check_output
    from telefill_ground.logs import check_log_output, find_logs, write_log

    paths = find_logs(args.logs)
    outputs = _outputs(paths, args)
    for output in outputs:
        check_output(output, [*paths, *other_inputs] if output.exists() else [])
        check_log_output(output)
    naming, rows = _NamingTheLog(), 0
    notes.addFilter(naming)
    try:
        with all_or_none(outputs) as scratches:
            for path, scratch in zip(paths, scratches, strict=True):
                naming.path, flight = path, inputs.read(path, args)
                try:
                    table = change(flight.table)
                except TelefillError as error:
                    raise TelefillError(f"{path}: {error}") from error
                write_log(scratch, table, flight, same_rows=same_rows)
                rows += len(table.time_s)
    finally:
        notes.removeFilter(naming)
    print(f"Wrote {rows:,} rows to {outputs[0] if len(outputs) == 1 else args.output}")


def _outputs(paths: list[Path], args: argparse.Namespace) -> list[Path]:
    output: Path = args.output
    names_a_file = output.suffix.lower() in (".csv", ".tsv", ".txt") and not output.is_dir()
    if len(paths) == 1 and (names_a_file or not (output.is_dir() or args.logs[0].is_dir())):
        return [output]
    if names_a_file or output.is_file():
        raise TelefillError(f"there are {len(paths)} logs, so -o must name a folder, not {output}")
    name, count = Counter(path.name for path in paths).most_common(1)[0]
    if count > 1:
        raise TelefillError(
            f"{count} logs are named {name} and would overwrite each other; take them separately"
        )
    return [output / path.name for path in paths]
