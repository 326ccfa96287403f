"""ArduPilot's log as text: a message a line, in the units that its binary types are scaled to."""

import codecs
import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from telefill.table import Column
from telefill_ground.logs.recorders import ardupilot
from telefill_ground.logs.recorders.ardupilot import Layout, Messages
from telefill_ground.logs.recorders.recording import Bytes, Recording, Wanted

_TEXT_CODES, _INTEGER_CODES, _MODE_CODE, _ARRAY_CODE = "nNZ", "bBhHiIqQ", "M", "a"
_FORMAT = re.compile(rb"FMT, *(\d{1,3}), *\d+, *(\w+), *([A-Za-z]+),(.*)")
# Zeros end a line too: logging may resume right after them.
_LINE = re.compile(rb"(?:([A-Za-z0-9_]{1,4}),[^\n\0]*|[^\n\0]*)(?:\n|\0+|\Z)")


class _Lines:
    """The lines of one layout."""

    def __init__(self, layout: Layout, wanted: Wanted) -> None:
        self.layout = layout
        # An array is spelled differently by each converter.
        self.kept = _ARRAY_CODE not in layout.codes and (
            layout.kind in ardupilot.KINDS or wanted(layout.kind)
        )
        self.holds_commas = layout.codes[-1] in _TEXT_CODES or _ARRAY_CODE in layout.codes
        self.places: list[int] = []
        self.lines: list[bytes] = []

    def is_whole(self, line: bytes) -> bool:
        cells, expected = line.rstrip(b"\0\r\n, ").count(b","), len(self.layout.codes)
        if not self.holds_commas and cells not in (expected, len(self.layout.names)):
            return False
        # A last line without its end may have lost digits, which shows beside the line before it.
        return line.endswith(b"\n") or not self.lines or _last_digits(line) >= _last_digits(self.lines[-1])

    def decode(self) -> tuple[Messages, int]:
        """The messages, and the bytes of the lines that proved damaged."""
        _, _, codes, names = self.layout
        lines = pl.Series([line.decode(errors="replace") for line in self.lines], dtype=pl.String)
        cells = lines.str.splitn(",", len(codes) + 1).struct.unnest()
        cells = cells.select(pl.all().str.strip_chars("\0\r\n\t, "))
        columns = list(zip(names, map(_column, cells.get_columns()[1:], codes), codes, strict=False))
        # Only damage puts anything but a number where an integer belongs.
        integers = {name: column for name, column, code in columns if code in _INTEGER_CODES}
        sound = np.logical_and.reduce([np.ones(len(lines), bool), *map(np.isfinite, integers.values())])
        fields = {name: column[sound] for name, column, _ in columns}
        fields |= {name: fields[name].astype(np.int64) for name in integers if not (fields[name] % 1).any()}
        damaged_bytes = sum(len(self.lines[row]) for row in np.flatnonzero(~sound))
        return Messages(self.layout, np.array(self.places, np.int64)[sound], fields), damaged_bytes


def load(data: Bytes, wanted: Wanted) -> Recording:
    groups: dict[Layout, _Lines] = {}
    current: dict[bytes, _Lines] = {}
    skipped = 0
    for place, (kind, line) in enumerate(_lines(data)):
        if kind == b"FMT" and (found := _FORMAT.match(line)):
            names = tuple(name.strip() for name in found[4].decode(errors="replace").split(","))
            layout = Layout(int(found[1]), found[2].decode(), found[3].decode(), names)
            current[found[2]] = groups.setdefault(layout, _Lines(layout, wanted))
        elif (group := current.get(kind)) and group.is_whole(line):
            if group.kept:
                group.places.append(place)
                group.lines.append(line)
            skipped += line.count(0)
        elif current and line.strip():  # before the first format comes a banner
            skipped += len(line)
    decoded = [group.decode() for group in groups.values() if group.lines]
    return ardupilot.interpret([each for each, _ in decoded], skipped + sum(lost for _, lost in decoded))


def _lines(data: Bytes) -> Iterator[tuple[bytes, bytes]]:
    start = len(codecs.BOM_UTF8) if data[: len(codecs.BOM_UTF8)] == codecs.BOM_UTF8 else 0
    return ((line[1], line[0]) for line in _LINE.finditer(data, start))


def _last_digits(line: bytes) -> int:
    return len(line.rpartition(b",")[2].strip(b"\0\r\n -"))


def _column(cells: pl.Series, code: str) -> Column:
    numbers = cells.cast(pl.Float64, strict=False)
    if code in _TEXT_CODES or (code == _MODE_CODE and numbers.has_nulls()):
        return cells.to_numpy().astype(object)
    return numbers.to_numpy()
