"""Rewriting a block of delimited text as plain CSV, with a damaged row costing only itself."""

import csv
import re

import numpy as np

from telefill.arrays import Ints
from telefill.errors import TelefillError
from telefill_ground.logs.blocks import MAX_LINES_IN_A_CELL, NOT_UTF8, decoded, is_unreadable
from telefill_ground.logs.header import is_value
from telefill_ground.logs.layout import Layout, fields
from telefill_ground.logs.skipped import Skipped

_COMMENT = re.compile(r"\s*(?:#(?![A-Z0/]+[!?]|N/A|##)|//)")  # #REF! is a spreadsheet's cell


class Repairer:
    def __init__(self, layout: Layout) -> None:
        self.skipped = Skipped()
        self.blanked_rows = 0
        self._layout = layout
        self._names = _trimmed(layout.header.names)
        self._landmark = self._names[-1 if layout.header.time is None else layout.header.time]

    def repair(self, block: bytes, first_line: int) -> tuple[bytes, Ints]:
        """Rows of equal width, and the line of each. A damaged row stays, empty, to hold its place."""
        separator, width = self._layout.separator, self._layout.width
        lines = decoded(block).replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a").split("\n")
        rows, numbers, at = [], [], 0
        while at < len(lines):
            line, number, used = lines[at], first_line + at, 1
            plain = separator != " " and line.count(separator) == width - 1 and line[0] not in "#/"
            row: str | None = line
            if not plain or '"' in line or self._landmark in line or is_unreadable(line):
                cells, used = self._cells(lines[at : at + MAX_LINES_IN_A_CELL], number)
                row = None if cells is None else separator.join(map(self._quoted, _padded(cells, width)))
            if row is not None:
                rows.append(row)
                numbers.append(number)
            at += used
        return "\n".join([*rows, ""]).encode(), np.array(numbers, np.int64)

    def _cells(self, lines: list[str], number: int) -> tuple[list[str] | None, int]:
        """The row that starts at the first of these lines, if it is one, and how many lines it takes."""
        line, layout = lines[0], self._layout
        if not line.strip(" ") or (not line.strip() and layout.separator != "\t"):
            return None, 1
        cells, used = self._split(lines)
        time = layout.header.time
        # Text in the first column may start with # too; such a row has a time, and a comment has none.
        timed = cells and time and len(cells) == layout.width and is_value(cells[time])
        if _COMMENT.match(line) and not (timed and 0 not in layout.numeric):
            self.skipped.add("comments", number)
            return None, 1
        if cells and self._landmark in cells and not any(map(is_value, set(cells) - set(self._names))):
            if _trimmed([cells[0].lstrip("\ufeff"), *cells[1:]]) != self._names:
                raise TelefillError(f"line {number} starts a different header; split the file there")
            self.skipped.add("repeats of the header", number)
            return None, 1
        if fault := self._fault(line, cells):
            self.skipped.add_damaged(number, fault)
            self.blanked_rows += 1
            return [], 1
        return cells, used

    def _split(self, lines: list[str]) -> tuple[list[str] | None, int]:
        separator = self._layout.separator
        if '"' not in lines[0]:
            return fields(lines[0], separator), 1
        padding = re.compile(f'" +(?={re.escape(separator)}|$)')
        tidy = (padding.sub('"', line) if lines[0].count('"') % 2 == 0 else line for line in lines)
        reader = csv.reader(
            (line + "\n" for line in tidy), delimiter=separator, skipinitialspace=True, strict=True
        )
        try:
            cells = [cell.strip() for cell in next(reader)]
        except csv.Error:
            return None, 1
        # Two stray quotes must not swallow the good rows between them.
        for inner in lines[1 : reader.line_num - 1]:
            if inner.count(separator) == self._layout.width - 1 and is_value(inner):
                return None, 1
        return cells, reader.line_num

    def _fault(self, line: str, cells: list[str] | None) -> str | None:
        layout = self._layout
        if is_unreadable(line):
            return "holds zero bytes; delete it" if "\0" in line else NOT_UTF8
        if cells is None:
            return "has a stray quote; fix or delete it"
        named, extra = len(self._names), cells[len(layout.header.names) :]
        # An unquoted decimal comma may have pushed only empty cells out.
        pushed = layout.separator == "," and len(cells) > max(layout.width, len(layout.header.names))
        if any(cells) and (any(extra) or pushed or (len(cells) < named and not layout.ragged)):
            return (
                f"has {len(cells)} cells but the header has {named}; "
                f"give it one for each column, and quote any that holds {layout.separator!r}"
            )
        return None

    def _quoted(self, cell: str) -> str:
        risky = self._layout.separator in cell or '"' in cell or "\n" in cell
        return '"' + cell.replace('"', '""') + '"' if risky else cell


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((position for position, cell in enumerate(cells, 1) if cell), default=0)]


def _padded(cells: list[str], width: int) -> list[str]:
    return cells[:width] + [""] * (width - len(cells))
