"""From a delimited file to named columns of text: the separator, the header, and which rows are data."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from telefill.arrays import Bools, Ints
from telefill.errors import TelefillError, suggestion
from telefill_ground.logs.cells import Cells, blanked, matches, shown
from telefill_ground.logs.spreadsheet import unguard
from telefill_ground.logs.times import time_position

MAX_BYTES = 512_000_000
MAX_CELLS = 100_000_000
MAX_COLUMNS = 5_000
MAX_HEADER_LINE = 200
MAX_HEADER_CHARACTERS = 1_000_000
SEPARATORS = ",;\t|"
_SPREADSHEET_ERROR = r"#[A-Z0/]+[!?]|#N/A|#+"
_SUMMARY = r"(?i:(?:grand )?totals?|sum|average|mean):?"
_VALUE = re.compile(r"[+-]?[.,]?\d")


@dataclass(frozen=True)
class _Header:
    line: int
    separator: str
    names: list[str]
    time: int  # the time column's position


@dataclass(frozen=True)
class _Rows:
    """All cells in one series, so that the work is a few calls however many columns there are."""

    cells: pl.Series
    starts: Ints
    widths: Ints
    lines: Ints

    def column(self, position: int) -> pl.Series:
        short = self.widths <= position
        return blanked(self.cells.gather(np.where(short, 0, self.starts + position)), short)

    def values_from(self, position: int) -> Bools:
        """Which rows hold anything at or after a position."""
        seen = np.concatenate([[0], np.cumsum(self.cells.is_not_null().to_numpy(), dtype=np.int32)])
        ends = self.starts + self.widths
        return np.asarray(seen[ends] > seen[np.minimum(self.starts + position, ends)])

    def only(self, keep: Bools) -> "_Rows":
        return _Rows(self.cells, self.starts[keep], self.widths[keep], self.lines[keep])


def read_cells(path: Path, time_column: str | None, notes: list[str]) -> tuple[list[Cells], str]:
    """The file's columns in order, and the name of the one that holds time."""
    text = _read_text(path, notes)
    top = text[:MAX_HEADER_CHARACTERS].split("\n", MAX_HEADER_LINE)[:MAX_HEADER_LINE]
    header = _find_header(top, time_column)
    if any(line.strip() for line in top[: header.line - 1]):
        notes.append(f"skipped the text above the header on line {header.line}")
    body = text[sum(len(line) + 1 for line in top[: header.line]) :]
    rows = _data_rows(_split(body, header), header, notes)
    if body and not body.endswith("\n") and rows.lines[-1] == text.count("\n") + 1:
        notes.append(f"line {rows.lines[-1]} has no line ending; check that its last value is whole")
    columns = [Cells(name, rows.column(position), rows.lines) for position, name in enumerate(header.names)]
    return _named(columns, notes), header.names[header.time]


def _read_text(path: Path, notes: list[str]) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise TelefillError(f"larger than {MAX_BYTES // 10**6} MB; split it into shorter logs")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise TelefillError(f"line {line} is not UTF-8 text; save the file as CSV UTF-8") from error
    if text.endswith("\0"):  # a card that lost power: the line being written cannot be trusted
        text = text[: text.rfind("\n") + 1]
        notes.append("skipped the zero bytes at the end, and any line that they cut off")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise TelefillError(f"line {line} holds zero bytes; delete it, or save the file as CSV UTF-8")
    text = text.removesuffix("\x1a")  # the DOS end-of-file mark
    if not text or text.isspace():
        raise TelefillError("the file is empty; a log needs a header and a row per time")
    return text


def _fields(line: str, separator: str) -> list[str]:
    if line.count(separator) > MAX_COLUMNS:
        raise TelefillError(f"more than {MAX_COLUMNS} columns; keep only the channels that you need")
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return []


def _words(cells: list[str]) -> int:
    return sum(bool(cell) and not _VALUE.match(cell) for cell in cells)


def _find_header(top: list[str], time_column: str | None) -> _Header:
    """Of the lines above the data that name a time column, the one with the most names."""
    best: _Header | None = None
    best_score = (False, 0)
    widest: list[str] = []
    for number, line in enumerate(top, 1):
        if best and len(row := _fields(line, best.separator)) > best.time and _VALUE.match(row[best.time]):
            break
        for separator in (separator for separator in SEPARATORS if separator in line):
            # numpy and many loggers write the header as a comment.
            fields = _fields(line.lstrip("# \ufeff"), separator)
            names = unguard(pl.Series(fields, dtype=pl.String)).to_list() if "'" in line else fields
            widest = max(widest, names, key=_words)
            time = time_position(names, time_column)
            score = (not line.startswith("#"), _words(names))
            if time is not None and score > best_score:
                best, best_score = _Header(number, separator, names, time), score
    if best:
        return best
    if not _words(widest):
        raise TelefillError("found no header; start with column names between commas, semicolons or tabs")
    if time_column is not None:
        hint = suggestion(time_column, filter(str.isprintable, widest))
        raise TelefillError(f"--time-column {shown(time_column)} is not in the header; {hint}")
    listed = ", ".join(map(shown, widest[:8])) + (", ..." if len(widest) > 8 else "")
    raise TelefillError(f"no time column among {listed}; name it with --time-column")


def _split(body: str, header: _Header) -> _Rows:
    if body.count(header.separator) + body.count("\n") > MAX_CELLS:
        raise TelefillError(f"more than {MAX_CELLS:,} cells; split it into shorter logs")
    if '"' in body:
        cells, widths, lines = _split_quoted(body, header)
    else:
        # read_csv would pad short rows and lose line numbers; splitting is as fast and keeps both.
        split = pl.Series(body.split("\n"), dtype=pl.String).str.split(header.separator)
        cells = split.explode()
        widths = split.list.len().to_numpy().astype(np.int64)
        lines = np.arange(len(split))
    cells = cells.str.strip_chars().replace("", None)
    return _Rows(cells, np.cumsum(widths) - widths, widths, lines + header.line + 1)


def _split_quoted(body: str, header: _Header) -> tuple[pl.Series, Ints, Ints]:
    reader = csv.reader(io.StringIO(body), delimiter=header.separator, skipinitialspace=True, strict=True)
    cells: list[str] = []
    widths, lines = [], [0]
    try:
        for row in reader:
            cells += row or [""]
            widths.append(len(row) or 1)
            lines.append(reader.line_num)
    except csv.Error as error:
        line = header.line + 1 + lines[-1]
        raise TelefillError(f"line {line} has a stray quote ({error}); fix or delete the line") from error
    return pl.Series(cells, dtype=pl.String), np.array(widths), np.array(lines[:-1])


def _data_rows(rows: _Rows, header: _Header, notes: list[str]) -> _Rows:
    width = max(position for position, name in enumerate(header.names, 1) if name)
    rows = rows.only(rows.values_from(0))
    time = rows.column(header.time)
    # Text in the first column may start with # too; such a row has a time, and a comment has none.
    comment = matches(rows.column(0), "(?s)#.*") & ~matches(time, r"[+-]?\.?\d.*")
    comment &= ~(matches(time, _SPREADSHEET_ERROR) & (rows.widths >= width))
    repeat = (time == header.names[header.time]).fill_null(False).to_numpy()
    for row in np.flatnonzero(repeat):
        cells = rows.cells.slice(int(rows.starts[row]), width).fill_null("")
        if unguard(cells).to_list() != header.names[:width]:
            raise TelefillError(f"line {rows.lines[row]} starts a different header; split the file there")
    for skipped, what in ((comment, "comments"), (repeat, "repeats of the header")):
        if skipped.any():
            notes.append(f"skipped {what} ({skipped.sum()}, first on line {rows.lines[skipped][0]})")
    rows = _without_footer(rows.only(~comment & ~repeat), width, notes)
    if not len(rows.lines):
        raise TelefillError(f"no rows below the header on line {header.line}; choose a log with data")
    _check_widths(rows, header, width)
    return rows


def _without_footer(rows: _Rows, width: int, notes: list[str]) -> _Rows:
    if len(rows.lines) < 2:
        return rows
    summary = re.fullmatch(_SUMMARY, rows.cells[int(rows.starts[-1])] or "")
    if not summary and rows.widths[-1] >= width:
        return rows
    notes.append(f"skipped line {rows.lines[-1]}, which is {'a summary' if summary else 'cut off'}")
    return rows.only(rows.lines < rows.lines[-1])


def _check_widths(rows: _Rows, header: _Header, width: int) -> None:
    wrong = rows.widths < width
    if rows.widths.max() > len(header.names):
        wrong |= rows.values_from(len(header.names))
        if header.separator == ",":  # an unquoted decimal comma may have pushed only empty cells out
            wrong |= rows.widths > max(len(header.names), int(np.bincount(rows.widths).argmax()))
    if wrong.any():
        raise TelefillError(
            f"line {rows.lines[wrong][0]} has {rows.widths[wrong][0]} cells but the header has {width}; "
            f"give it one for each column, and quote any that holds {header.separator!r}"
        )


def _named(columns: list[Cells], notes: list[str]) -> list[Cells]:
    for position, cells in enumerate(columns):
        if cells.name or not (present := cells.text.is_not_null().to_numpy()).any():
            continue
        if position > 0 or not matches(cells.text, r"\d+").all():
            raise cells.error(present, f"has no header; name or delete column {position + 1}")
        notes.append("skipped the unnamed first column of row numbers")  # as pandas and R write it
    named = [cells for cells in columns if cells.name]
    name, count = Counter(cells.name for cells in named).most_common(1)[0]
    if count > 1:
        raise TelefillError(f"the header has {shown(name)} {count} times; give each column its own name")
    if len(named) == 1:
        raise TelefillError(f"{shown(name)} is the only column; a log needs a column per channel too")
    return named
