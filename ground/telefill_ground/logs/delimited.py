"""The reader for CSV and its relatives. Polars parses each block, repaired first only if it must be."""

import warnings
from pathlib import Path

import numpy as np
import polars as pl

from telefill.arrays import Floats, Ints
from telefill.errors import TelefillError
from telefill_ground.logs.blocks import blocks, count, count_lines
from telefill_ground.logs.cells import Cells, stripped
from telefill_ground.logs.layout import Layout, read_layout
from telefill_ground.logs.limits import check_size
from telefill_ground.logs.log import Choices, Log
from telefill_ground.logs.repair import Repairer
from telefill_ground.logs.tabulate import tabulate
from telefill_ground.logs.values import DECIMAL_COMMA_NOTE


class _Column:
    """Gathers numbers outside polars, in one buffer that grows in place, until a cell is no number."""

    def __init__(self, layout: Layout, position: int) -> None:
        self._mark = "," if layout.decimal_comma else "."
        self._numbers = bytearray()
        self._text: list[pl.Series] = []
        self._numeric = position in layout.numeric

    def add(self, piece: pl.Series) -> None:
        if self._numeric and piece.dtype == pl.String:
            swapped = piece.str.replace_many([",", "."], [".", ","]) if self._mark == "," else piece
            numbers = swapped.cast(pl.Float64, strict=False)
            if numbers.null_count() == piece.null_count():
                piece = numbers
            else:
                self._text.append(self._spelled(pl.Series(np.frombuffer(self._numbers), nan_to_null=True)))
                self._numbers, self._numeric = bytearray(), False
        if self._numeric:
            for chunk in piece.get_chunks():
                self._numbers += chunk.to_numpy().data
        else:
            self._text.append(piece if piece.dtype == pl.String else self._spelled(piece))

    def content(self) -> pl.Series | Floats:
        if self._numeric:
            return np.frombuffer(self._numbers)
        return self._text[0] if len(self._text) == 1 else pl.concat(self._text)

    def _spelled(self, numbers: pl.Series) -> pl.Series:
        return numbers.cast(pl.String).str.strip_suffix(".0").str.replace(".", self._mark, literal=True)


def read_delimited(path: Path, choices: Choices) -> Log:
    layout = read_layout(path, choices.time_column)
    header, repairer = layout.header, Repairer(layout)
    columns = [_Column(layout, position) for position in range(layout.width)]
    numbering, line, ended = [], header.first_data_row + 1, True
    for block in blocks(path, layout.start):
        frame, lines, line_count = _read_block(block, line, layout, repairer)
        for column, piece in zip(columns, stripped(frame).get_columns(), strict=True):
            column.add(piece)
        numbering.append(lines)
        check_size(line + line_count, layout.width)
        line, ended = line + line_count, block.endswith((b"\n", b"\r"))
    lines = np.concatenate([np.empty(0, np.int64), *numbering])
    notes = layout.notes + repairer.skipped.notes(len(lines) - repairer.blanked_rows)
    if not len(lines):
        raise TelefillError(f"no rows below the header on line {header.row + 1}; choose a log with data")
    cells = [
        Cells(name, column.content(), lines, header.unit(position), layout.numeric.get(position, False))
        for position, (name, column) in enumerate(zip(header.names, columns, strict=False))
    ]
    if not ended and any(column.take(slice(-1, None)).present()[0] for column in cells):
        notes.append(f"line {lines[-1]} has no line ending; check that its last value is whole")
    if layout.ragged:
        notes.append("read rows that are short of cells as ending in empty ones")
    if layout.decimal_comma:
        notes.append(DECIMAL_COMMA_NOTE)
    mark = "," if layout.decimal_comma else "." if not all(layout.numeric.values()) else None
    return tabulate(path, cells, choices, notes, decimal_mark=mark)


def _read_block(
    block: bytes, line: int, layout: Layout, repairer: Repairer
) -> tuple[pl.DataFrame, Ints, int]:
    """The block's rows, the line of each, and its number of lines."""
    frame = _parse(block, layout, typed=True) if _may_be_plain(block, layout) else None
    if frame is not None and _is_whole(frame, block, layout):
        return frame, np.arange(line, line + frame.height), frame.height
    check_size(line + count_lines(block), layout.width)  # short rows grow when they are padded
    repaired, lines = repairer.repair(block, line)
    if not len(lines):
        return pl.DataFrame(schema=_schema(layout, typed=True)), lines, count_lines(block)
    for typed in (True, False):
        if (frame := _parse(repaired, layout, typed=typed)) is not None and frame.height == len(lines):
            return frame, lines, count_lines(block)
    raise TelefillError(f"the rows from line {line} on cannot be parsed; save the file as CSV UTF-8")


def _schema(layout: Layout, *, typed: bool) -> dict[str, pl.DataType]:
    number, text = pl.Float64(), pl.String()
    return {str(at): number if typed and at in layout.numeric else text for at in range(layout.width)}


def _parse(block: bytes, layout: Layout, *, typed: bool) -> pl.DataFrame | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of stray quotes, which the count of rows shows too
            return pl.read_csv(
                block,
                has_header=False,
                schema=_schema(layout, typed=typed),
                separator=layout.separator,
                quote_char='"' if b'"' in block else None,
                null_values=layout.markers or None,
                decimal_comma=layout.decimal_comma,
            )
    except pl.exceptions.PolarsError:
        return None


def _may_be_plain(block: bytes, layout: Layout) -> bool:
    """False where polars would not fail, but misread."""
    padded_quote = b'"' in block and f'{layout.separator} "'.encode() in block
    return layout.separator != " " and b"\0" not in block and not padded_quote


def _is_whole(frame: pl.DataFrame, block: bytes, layout: Layout) -> bool:
    """Polars pads a short row and lets a stray quote swallow lines, without a word."""
    quoted = b'"' in block
    if quoted and frame.height != count_lines(block):
        return False
    if not frame.to_series(-1).has_nulls():
        return True
    separators = count(block, layout.separator)
    if quoted:
        content = np.frombuffer(block, np.uint8)
        quotes = np.flatnonzero(content == ord('"'))
        before = np.flatnonzero(content == ord(layout.separator)).searchsorted(quotes)
        separators -= int(before[1::2].sum() - before[:-1:2].sum())
    return separators == frame.height * (layout.width - 1)
