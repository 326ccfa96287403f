"""Telemetry in memory: what a reader returns and the offline filler takes."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from telefill.arrays import LARGEST_TIME_S, Bools, Floats, Ints
from telefill.errors import TelefillError

# Numbers are float64 with NaN where missing. Anything else is an object array with None there.
Column: TypeAlias = NDArray[Any]


@dataclass(frozen=True)
class Table:
    """Rows in the order they were recorded. Times may repeat, go backward or jump."""

    time_s: Floats
    columns: dict[str, Column]

    def take(self, rows: Ints) -> "Table":
        return Table(self.time_s[rows], {name: column[rows] for name, column in self.columns.items()})

    def spelled_as(self, names: Collection[str]) -> "Table":
        """This table, with each column that differs from one of `names` only in case renamed to it."""
        wanted = {name.casefold(): name for name in names if name not in self.columns}
        exact = set(names)
        columns = {
            name if name in exact else wanted.pop(name.casefold(), name): column
            for name, column in self.columns.items()
        }
        return Table(self.time_s, columns)


def has_value(column: Column) -> Bools:
    found: Bools = np.isfinite(column) if column.dtype.kind == "f" else np.not_equal(column, np.array(None))
    return found


def count_values(columns: Iterable[Column]) -> int:
    return sum(int(has_value(column).sum()) for column in columns)


def keep_only(column: Column, kept: Bools) -> Column:
    """The column, with every other cell missing."""
    return np.where(kept, column, np.array(None if column.dtype == object else np.nan))


def as_table(time_s: ArrayLike, columns: Mapping[str, ArrayLike]) -> Table:
    """A checked table from any sequences, such as lists or the columns of a data frame."""
    time = _as_column(time_s)
    if time.dtype == object or time.ndim != 1 or not (np.abs(time) <= LARGEST_TIME_S).all():
        raise TelefillError(f"times must be one sequence of seconds, each at most {LARGEST_TIME_S:g} in size")
    table = Table(time, {str(name): _as_column(column) for name, column in columns.items()})
    for name, column in table.columns.items():
        if column.shape != time.shape:
            raise TelefillError(f"column '{name}' has shape {column.shape}, but there are {len(time)} times")
    if not any(has_value(column).any() for column in table.columns.values()):
        raise TelefillError("there are no samples to fill from")
    return table


def _as_column(cells: ArrayLike) -> Column:
    array = np.asarray(cells)
    if array.dtype.kind in "fiu":
        return array.astype(np.float64, copy=False)
    if array.ndim != 1:
        return array
    # A list of text and NaN must not turn its NaN into the text "nan".
    items = (array if array.dtype.kind in "mM" else np.asarray(cells, object)).tolist()
    known = [
        item if isinstance(item, str | int | float | np.generic) and item == item else None for item in items
    ]
    numeric = all(
        item is None or (isinstance(item, int | float | np.number) and not isinstance(item, bool))
        for item in known
    )
    return np.array(known, np.float64 if numeric and array.dtype.kind not in "mM" else object)
