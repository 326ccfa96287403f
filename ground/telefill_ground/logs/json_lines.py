"""The reader for JSON Lines, with or without text before each object, and for one JSON array of rows."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from telefill.arrays import Ints
from telefill.errors import TelefillError
from telefill_ground.logs.blocks import NOT_UTF8, blocks, count_lines, decoded, is_unreadable
from telefill_ground.logs.cells import unused
from telefill_ground.logs.frames import MAX_LIST_LENGTH, as_cells, flattened, long_list_note
from telefill_ground.logs.limits import check_size
from telefill_ground.logs.log import Choices, Log
from telefill_ground.logs.skipped import Skipped
from telefill_ground.logs.tabulate import tabulate

_OBJECT_LINE = re.compile(rb'[^{"]*\{\s*"[^"]*"\s*:.*\}\s*,?\s*')
_ARRAY = re.compile(rb'(?:\xef\xbb\xbf)?\s*\[\s*\{\s*"')
_STAMP = r"^\W*?(?P<prefix_time>[0-9][0-9:./T+Z-]*(?: [0-9]+:[0-9:.,+Z-]*[0-9Z])?)(?:[^\w.]|$)"
_TOPIC = r"(?:^|\s)([A-Za-z$/][^\s/]*/\S+)"


def holds_objects(top: list[bytes]) -> bool:
    lines = [line for line in top if line.strip()]
    objects = sum(b"{" in line and _OBJECT_LINE.fullmatch(line) is not None for line in lines[:20])
    return 2 * objects >= len(lines[:20]) or _is_array(top)


def read_json_lines(path: Path, choices: Choices) -> Log:
    notes: list[str] = []
    skipped, frames, numbering, line = Skipped(), [], [], 1
    for block in _blocks(path):
        frame, lines = _read_block(block, line, skipped, notes)
        if frame.width:
            frames.append(frame)
            numbering.append(lines)
        line += count_lines(block)
    notes += skipped.notes(sum(map(len, numbering)))
    if not frames:
        raise TelefillError('found no rows; write one JSON object a line, like {"time": 0, "alt": 1.5}')
    check_size(line, len({name for frame in frames for name in frame.columns}))
    frame, lines = pl.concat(frames, how="diagonal_relaxed"), np.concatenate(numbering)
    return tabulate(path, [as_cells(series.name, series, lines) for series in frame], choices, notes, ".")


def _is_array(top: list[bytes]) -> bool:
    return _ARRAY.match(b"".join(top[:4])) is not None


def _blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        is_array = _is_array([file.read(1000)])
    if not is_array:
        yield from blocks(path)
        return
    # Row by row, so that an array which was never closed still gives its whole rows.
    text, decoder, rows, at = decoded(path.read_bytes()), json.JSONDecoder(), [], 0
    while (start := text.find("{", at)) >= 0:
        try:
            at = decoder.raw_decode(text, start)[1]
        except (ValueError, RecursionError):
            at = len(text)
        rows.append(text[start:at].replace("\n", " ").replace("\r", " "))
    yield "\n".join(rows).encode()


def _read_block(block: bytes, first: int, skipped: Skipped, notes: list[str]) -> tuple[pl.DataFrame, Ints]:
    count = count_lines(block)
    if block.startswith(b"{") and (frame := _parse(block, count, notes)) is not None:
        return frame, np.arange(first, first + count)
    texts = pl.Series(decoded(block).split("\n"))
    (rows,) = texts.str.contains(r"^\s*[^#\s]").to_numpy().nonzero()
    prefixes, rests = texts.gather(rows).str.splitn("{", 2).struct.unnest().get_columns()
    objects = ("{" + rests.fill_null("")).str.strip_chars_end(", \r")
    frame = _parse(objects.str.join("\n").item().encode(), len(rows), notes) if len(rows) else None
    if frame is None:
        frame, good = _parse_each(objects.to_list(), rows + first, skipped, notes)
        prefixes, rows = prefixes.gather(good), rows[good]
    return _with_prefixes(frame, prefixes), rows + first


def _parse(block: bytes, count: int, notes: list[str]) -> pl.DataFrame | None:
    """None unless polars reads each line as it stands."""
    try:
        frame = pl.read_ndjson(block, infer_schema_length=None)
        check_size(count, frame.width)
        flat = pl.DataFrame([leaf for series in frame for leaf in flattened(series, series.name, notes)])
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return None
    # Where a key holds an object in one line and a number in another, polars makes text of both.
    mixed = any(
        series.str.contains(r'^\{"|^\[[^ ]*\]$').any() for series in flat if series.dtype == pl.String
    )
    return flat if flat.height == count and not mixed else None


def _parse_each(
    objects: list[str], lines: Ints, skipped: Skipped, notes: list[str]
) -> tuple[pl.DataFrame, Ints]:
    """Python's parser also takes a bare NaN."""
    columns: dict[str, dict[int, object]] = defaultdict(dict)
    good: list[int] = []
    for at, text in enumerate(objects):
        try:
            leaves = None if is_unreadable(text) else list(_leaves(json.loads(text), "", notes))
        except (ValueError, RecursionError):
            skipped.add_damaged(int(lines[at]), "is not a whole JSON object; write one object a line")
            continue
        if leaves is None:
            skipped.add_damaged(int(lines[at]), NOT_UTF8.replace("CSV ", ""))
            continue
        for name, value in leaves:
            columns[name][len(good)] = value
        check_size(len(objects), len(columns))
        good.append(at)
    frame = pl.DataFrame({name: _series(cells, len(good)) for name, cells in columns.items()})
    return frame, np.array(good, np.int64)


def _leaves(value: object, name: str, notes: list[str]) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, f"{name}.{key}" if name else key, notes)
    elif isinstance(value, list) and len(value) > MAX_LIST_LENGTH:
        notes.append(long_list_note(name))
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            yield from _leaves(inner, f"{name}[{index}]", notes)
    elif value is not None:
        f"{name}{value}".encode()  # half a surrogate pair is valid JSON but no text
        yield name, value


def _series(cells: dict[int, object], rows: int) -> pl.Series:
    texts = {row: str(cell).lower() if isinstance(cell, bool) else str(cell) for row, cell in cells.items()}
    return pl.Series([texts.get(row) for row in range(rows)], dtype=pl.String)


def _with_prefixes(frame: pl.DataFrame, prefixes: pl.Series) -> pl.DataFrame:
    """Of the text before each object, a stamp and an MQTT topic matter; a log level does not."""
    found = {"prefix_time": prefixes.str.extract(_STAMP), "topic": prefixes.str.extract(_TOPIC)}
    named = [series.alias(unused(name, frame.columns)) for name, series in found.items() if series.count()]
    return pl.DataFrame([*named, *frame.get_columns()])
