"""From a column of text to numbers or labels."""

from collections.abc import Callable

import numpy as np
import polars as pl

from telefill.arrays import Floats
from telefill.table import Column
from telefill_ground.logs.cells import MISSING, Cells, blanked, matches, shown
from telefill_ground.logs.spreadsheet import unguard

LARGEST_EXACT_INTEGER = 2**53
# NONE is also a flight mode and a kind of fix, so these mean "missing" only among numbers.
_MISSING_NUMBER = r"(?i:none|nil|missing|\?|\.|-?nan\(ind\))"
_SPACES = "[ '\u00a0\u202f\u2019]"  # these group thousands whatever the decimal mark
_NUMBER = r"[+\-\u2212]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:(?:{group}|{spaces})[0-9]{{3}})+)(?:{mark}[0-9]*)?"
_NUMBER += r"|{mark}[0-9]+)(?:[eE][+-]?[0-9]+)?"
_SPELLINGS = {
    ".": _NUMBER.format(mark=r"\.", group=",", spaces=_SPACES),
    ",": _NUMBER.format(mark=",", group=r"\.", spaces=_SPACES),
}


def decimal_marks(text: pl.Series) -> set[str]:
    """The decimal marks that some cell proves: 1,25 proves a comma, and 1,250 proves nothing."""
    point, comma = matches(text, _SPELLINGS["."]), matches(text, _SPELLINGS[","])
    return {mark for mark, proof in ((".", point & ~comma), (",", comma & ~point)) if proof.any()}


def respell(cells: Cells, file_marks: Callable[[], set[str]], notes: list[str]) -> Cells:
    """The column with missing markers empty, and numbers spelled with a point and no grouping."""
    text = cells.text
    if not text.str.contains(r"[^0-9.eE+-]|^-+$").any() and "," not in file_marks():
        return cells
    text = blanked(text, matches(text, MISSING))
    point, comma = matches(text, _SPELLINGS["."]), matches(text, _SPELLINGS[","])
    numeric = point | comma
    if not numeric.any() or 2 * numeric.sum() < text.count() - matches(text, _MISSING_NUMBER).sum():
        return Cells(cells.name, text, cells.lines)  # labels keep their spelling
    marks = decimal_marks(text) or file_marks()
    if len(marks) == 1:
        (mark,) = marks
    elif (unclear := numeric & matches(text, ".*,.*")).any():
        raise cells.error(unclear, "may have a decimal or a thousands comma; write it like 1234.5")
    else:
        mark = "."
    group = "," if mark == "." else "."
    numeric = point if mark == "." else comma
    if (numeric & matches(text, f".*[{group}].*")).any():
        notes.append(f"read {group!r} in {shown(cells.name)} as a thousands separator")
    if mark == ",":
        notes.append("read commas in numbers as decimal marks")
    plain = text.str.replace_all(f"[{group}]|{_SPACES}", "").str.replace_many([",", "\u2212"], [".", "-"])
    text = plain.zip_with(pl.Series(numeric), text)
    return Cells(cells.name, blanked(text, matches(text, _MISSING_NUMBER)), cells.lines)


def numbers(cells: Cells) -> Floats | None:
    """The cells as numbers, or None if most of them are not."""
    values = cells.text.cast(pl.Float64, strict=False)
    if values.count() == cells.text.count():
        return values.to_numpy(writable=True)
    if 2 * values.count() < cells.text.count():
        return None
    wrong = (values.is_null() & cells.text.is_not_null()).to_numpy()
    raise cells.error(wrong, "is not a number like the rest of the column; correct or remove it")


def channel(cells: Cells, notes: list[str]) -> tuple[Column, bool]:
    """A channel's values, and whether they are numbers that were all written as integers."""
    values = numbers(cells)
    if values is None:
        if 2 * matches(cells.text, r"\W?[+-]?\d+(?:[.,]\d+)?(?: \D+|[^\dA-Z]+)?").sum() > cells.text.count():
            notes.append(f"read {shown(cells.name)} as text; take the units out of its cells to get numbers")
        return unguard(cells.text).to_numpy(writable=True), False
    present = values[~np.isnan(values)]
    whole = len(present) > 0 and bool((present == np.rint(present)).all())
    integers = whole and not cells.text.str.contains("[^0-9+-]").any()
    if integers and np.abs(present).max() >= LARGEST_EXACT_INTEGER:
        exact = cells.text.cast(pl.Int64, strict=False)
        if exact.is_between(-LARGEST_EXACT_INTEGER, LARGEST_EXACT_INTEGER).sum() < len(present):
            notes.append(f"read {shown(cells.name)} as text, since its integers are too large to stay exact")
            return cells.text.to_numpy(writable=True), False
    values[np.isinf(values)] = np.nan
    return values, integers
