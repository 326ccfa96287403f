"""A delimited file's layout, from its first lines: separator, header, and which columns are numbers."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from telefill.errors import TelefillError
from telefill_ground.logs.blocks import NOT_UTF8, decoded, is_unreadable, top_lines
from telefill_ground.logs.cells import MISSING
from telefill_ground.logs.header import MAX_HEADER_LINE, NO_HEADER, Header, find_header, is_value
from telefill_ground.logs.names import time_rank

SEPARATORS = ",;\t|"
SAMPLE_ROWS = 24
# Integers of sixteen digits may not fit a float.
_NUMBER = r"[+-]?(?:\d{{1,15}}|\d*{mark}\d+|\d+{mark})(?:[eE][+-]?\d+)?"
_IS_NUMBER = {mark: re.compile(_NUMBER.format(mark=re.escape(mark)), re.A).fullmatch for mark in ".,"}
_PROVES_COMMA = re.compile(r"[+-]?(?:0,\d+|\d+,(?:\d\d?|\d{4,}))").fullmatch
_IS_MISSING = re.compile(MISSING).fullmatch


@dataclass(frozen=True)
class Layout:
    separator: str  # a space stands for any run of spaces
    header: Header
    start: int  # the byte at which the rows begin
    width: int  # of a usual row, with any trailing separator
    ragged: bool  # whether rows leave their last empty cells off
    decimal_comma: bool
    numeric: dict[int, bool]  # the columns that began with numbers, and whether those were integers
    markers: list[str]  # of missing values
    fitting_share: float  # of the first rows, those that look like data under this header
    notes: list[str]


def read_layout(path: Path, time_column: str | None) -> Layout:
    raw = top_lines(path, MAX_HEADER_LINE + SAMPLE_ROWS)
    top = [decoded(line).rstrip("\r\n") for line in raw]
    separator, header = _separator_and_header(top, time_column)
    below = [line for line in top[header.first_data_row :] if line.strip() and not line.startswith("#")]
    rows = [fields(line, separator) for line in below[:: max(1, len(below) // SAMPLE_ROWS)]]
    width = _usual_width(rows, header)
    whole = [row for row in rows if len(row) == width and any(map(is_value, row))]
    short = [row for row in rows[:-1] if 1 < len(row) < width and any(map(is_value, row))]
    columns = [set(cells) - {""} for cells in zip(*whole, strict=True)]
    every = set().union(*columns)
    markers = set(filter(_IS_MISSING, every))
    comma = any(map(_PROVES_COMMA, every)) and not any(
        "." in cell and _IS_NUMBER["."](cell) for cell in every
    )
    mark = "," if comma else "."
    wanted = time_column and time_column.strip().casefold()
    numeric = {
        position: not any(mark in cell or "e" in cell.lower() for cell in cells - markers)
        for position, (name, cells) in enumerate(zip(header.names, columns, strict=False))
        # A time stays text, so that an output can repeat its cells.
        if cells and time_rank(name) is None and name.casefold() != wanted
        if all(map(_IS_NUMBER[mark], cells - markers))
    }
    return Layout(
        separator=separator,
        header=header,
        start=sum(map(len, raw[: header.first_data_row])),
        width=width,
        ragged=bool(whole) and len(short) >= max(3, len(rows) / 4),
        decimal_comma=comma,
        numeric=numeric,
        markers=sorted(markers),
        fitting_share=len(whole) / max(len(rows), 1),
        notes=header.notes(line.strip() for line in top[: header.row]),
    )


def fields(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split() if separator == " " else [cell.strip() for cell in line.split(separator)]
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return []


def _separator_and_header(top: list[str], time_column: str | None) -> tuple[str, Header]:
    last = [line for line in top if line.strip() and not line.startswith("#")][-5:]
    found: dict[str, Header] = {}
    for separator in SEPARATORS:
        if widths := [len(fields(line, separator)) for line in last if separator in line]:
            rows = (fields(line, separator) for line in top[:MAX_HEADER_LINE])
            if header := find_header(rows, sorted(widths)[len(widths) // 2], time_column):
                found[separator] = header
    if not any(header.time is not None for header in found.values()):
        # Every title has spaces, so only lines as wide as the data count, and only for want of better.
        widths = [len(row) for line in last if any(map(is_value, row := fields(line, " ")))]
        spaced = (fields(line.lstrip("# "), " ") for line in top[:MAX_HEADER_LINE])
        header = find_header(
            (row if len(row) in widths else [] for row in spaced), min(widths, default=2), time_column
        )
        if header and not any(separator in top[header.row] for separator in SEPARATORS):
            found[" "] = header
    best = max(found.items(), key=lambda item: item[1].score, default=None)
    for at in [best[1].row] if best else range(len(top)):
        if is_unreadable(top[at]):
            raise TelefillError(f"line {at + 1} {NOT_UTF8}")
    if best is None:
        raise TelefillError(NO_HEADER)
    return best


def _usual_width(rows: list[list[str]], header: Header) -> int:
    named = max(position for position, name in enumerate(header.names, 1) if name)
    widths = Counter(len(row) for row in rows if len(row) >= named and not any(row[len(header.names) :]))
    return max(widths, key=lambda width: (widths[width], -width), default=named)
