"""Finding the row of names, and any row of units, among a table's first rows."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import polars as pl

from telefill_ground.logs.cells import listed, unused
from telefill_ground.logs.limits import check_size
from telefill_ground.logs.names import known_unit, names_time
from telefill_ground.logs.spreadsheet import unguard

MAX_HEADER_LINE = 200
NO_HEADER = "found no header; put a row of column names above the rows of values"
_VALUE = re.compile(r"[+\-\u2212]?[.,]?\d(?![\d.]*-?[A-Za-z]{3})")  # 1RSS and 0-Pressure are names


@dataclass(frozen=True)
class Header:
    row: int
    names: list[str]
    units: list[str]  # empty without a row of units
    time: int | None  # the position of a name that suggests time
    score: tuple[bool, bool, bool, bool, int]

    @property
    def first_data_row(self) -> int:
        return self.row + 1 + bool(self.units)

    def unit(self, position: int) -> str | None:
        text = self.units[position] if position < len(self.units) else ""
        return known_unit(text) or text.strip("()[]- ") or None

    def notes(self, above: Iterable[str]) -> list[str]:
        notes = [f"skipped the text above the header on line {self.row + 1}"] if any(above) else []
        return notes + ([f"read units from line {self.row + 2}"] if self.units else [])


def is_value(cell: str) -> bool:
    return _VALUE.match(cell) is not None


def count_words(cells: Sequence[str]) -> int:
    return sum(bool(cell) and not is_value(cell) for cell in cells)


def find_header(rows: Iterable[list[str]], usual_width: int, time_column: str | None) -> Header | None:
    """Of the rows above the data, the one that is most like a row of names."""
    best: Header | None = None
    for number, row in enumerate(rows):
        check_size(1, len(row))
        if best and number == best.row + 1 and _is_units(row):
            best = replace(best, units=row)
            continue
        timed = best and best.time is not None and best.time < len(row) and is_value(row[best.time])
        if timed and len(row) >= usual_width:
            break
        header = _as_header(number, row, usual_width, time_column)
        if header is None:
            continue
        # Of equals the lower is nearer the data, but without a time it may be data itself.
        if (
            best is None
            or header.score > best.score
            or (header.score == best.score and header.time is not None)
        ):
            best = header
    return best


def own_names(names: Sequence[str], notes: list[str]) -> list[str]:
    """The names with each repeat numbered; an empty one stays empty."""
    taken, seen, own = set(names), set(), []
    for name in names:
        own.append(unused(name, taken) if name and name in seen else name)
        seen.add(name)
        taken.add(own[-1])
    if renamed := [new for new, old in zip(own, names, strict=True) if new != old]:
        notes.append(f"numbered the column names that repeat: {listed(renamed)}")
    return own


def _as_header(number: int, row: list[str], usual_width: int, time_column: str | None) -> Header | None:
    if len(row) < 2:
        return None
    names = [row[0].lstrip("# \ufeff"), *row[1:]]  # numpy and many loggers write the header as a comment
    words, values = count_words(names), sum(map(is_value, names))
    wanted = time_column and time_column.strip().casefold()
    timed = (place for place, name in enumerate(names) if name.casefold() == wanted or names_time(name))
    time = next(timed, None) if words else None
    if time is None and (words <= values or words < 2):
        return None
    if any(name.startswith("'") for name in names):
        names = unguard(pl.Series(names)).to_list()
    fits = abs(len(row) - usual_width) <= 1  # either may end in a separator
    score = (words > max(values, 1), time is not None, fits, not row[0].startswith("#"), words)
    return Header(number, names, [], time, score)


def _is_units(row: list[str]) -> bool:
    cells = [cell.lstrip("# ") for cell in row if cell.strip("#- ")]
    if len(row) < 2 or not cells or any(is_value(cell) and "/" not in cell[1:2] for cell in cells):
        return False
    return 3 * sum(bool(known_unit(cell)) or cell[0] in "([" for cell in cells) >= len(cells)
