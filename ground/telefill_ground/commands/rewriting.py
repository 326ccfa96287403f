"""What `fill` and `thin` share: each log in, one like it out, all or none."""

import argparse
import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from telefill.errors import TelefillError
from telefill_ground.commands import destinations, inputs

if TYPE_CHECKING:
    from telefill.offline import Block
    from telefill_ground.logs import Log
    from telefill_ground.logs.output import Output

PROGRESS_AFTER_S = 2.0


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


class _Progress:
    """One bar for all the logs, on a terminal only. Each log's share of it is its size."""

    def __init__(self, paths: Sequence[Path]) -> None:
        from tqdm import tqdm

        tqdm.set_lock(threading.RLock())  # its own loads multiprocessing, which takes as long as 500 rows
        self.rows = 0
        self._sizes = {path: path.stat().st_size + 1 for path in paths}
        self.bar = tqdm(
            total=sum(self._sizes.values()),
            delay=PROGRESS_AFTER_S,
            disable=None,
            leave=False,
            bar_format="{percentage:3.0f}%|{bar}| {elapsed}, {remaining} to go",
        )

    def following(self, path: Path, blocks: Iterable["Block"], rows: int) -> Iterator["Block"]:
        shown = 0
        for block in blocks:
            yield block
            self.rows += len(block.rows)
            reached = self._sizes[path] * (int(block.rows.max(initial=-1)) + 1) // rows
            self.bar.update(max(reached - shown, 0))
            shown = max(reached, shown)
        self.bar.clear()  # the next log's notes start on a clean line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_log_arguments(parser)
    destinations.add_arguments(parser)


def rewrite(
    args: argparse.Namespace,
    change: Callable[["Log"], "Output"],
    notes: logging.Logger,
    *,
    other_inputs: Sequence[Path | None],
) -> None:
    from telefill import segments
    from telefill.files import all_or_none
    from telefill_ground.logs import find_logs
    from telefill_ground.logs.writer import write_for

    paths = find_logs(args.logs)
    outputs = destinations.destinations(paths, args, other_inputs)
    naming, progress = _NamingTheLog(), _Progress(paths)

    def rewrite_one(path: Path, destination: Path, scratch: Path) -> None:
        naming.path, flight = path, inputs.read(path, args)
        try:
            output = change(flight)
        except TelefillError as error:
            raise TelefillError(f"{path}: {error}") from error
        blocks = progress.following(path, output.blocks, len(output.time_s))
        write_for(destination, scratch, replace(output, blocks=blocks))

    for logger in (notes, segments.log):
        logger.addFilter(naming)
    try:
        with progress.bar, all_or_none(outputs) as scratches:
            for places in zip(paths, outputs, scratches, strict=True):
                rewrite_one(*places)
    finally:
        for logger in (notes, segments.log):
            logger.removeFilter(naming)
    print(f"Wrote {progress.rows:,} rows to {outputs[0] if len(outputs) == 1 else args.output}")
