"""From a typed, perhaps nested, data frame to plain columns."""

from collections.abc import Iterator

import polars as pl

from telefill.arrays import Ints
from telefill_ground.logs.cells import Cells

MAX_LIST_LENGTH = 64  # a longer list is a scan or an image, not a few channels
_LAST_SPREADSHEET_CLOCK_YEAR = 1904  # a time of day is saved as a time on the calendar's first day


def flattened(series: pl.Series, name: str, notes: list[str]) -> Iterator[pl.Series]:
    """A column for each leaf, named like pose.p[0]."""
    if isinstance(series.dtype, pl.Struct):
        for field in series.struct.unnest().get_columns() if series.dtype.fields else []:
            yield from flattened(field, f"{name}.{field.name}", notes)
    elif isinstance(series.dtype, pl.List | pl.Array):
        lists = series.arr.to_list() if isinstance(series.dtype, pl.Array) else series
        length = int(lists.list.len().fill_null(0).to_numpy().max(initial=0))
        if length > MAX_LIST_LENGTH:
            notes.append(long_list_note(name))
            return
        for index in range(length):
            yield from flattened(lists.list.get(index, null_on_oob=True), f"{name}[{index}]", notes)
    elif series.dtype in (pl.Binary, pl.Object):
        notes.append(f"skipped {name!r}, which holds bytes")
    elif series.dtype != pl.Null:
        yield series.alias(name)


def long_list_note(name: str) -> str:
    return f"skipped {name!r}, a list of more than {MAX_LIST_LENGTH} values"


def as_cells(name: str, series: pl.Series, lines: Ints, unit: str | None = None) -> Cells:
    """Leaves numbers and moments typed, and makes text of the rest."""
    if series.dtype == pl.Duration:
        series, unit = series.dt.total_microseconds() / 1e6, "s"
    elif series.dtype == pl.Time:
        series = series.dt.to_string("%H:%M:%S%.f")
    elif series.dtype == pl.Datetime:
        if (series.dt.year().head(100) <= _LAST_SPREADSHEET_CLOCK_YEAR).all() and series.head(100).count():
            series = series.dt.to_string("%H:%M:%S%.f")
        elif (series.dt.time().to_physical() == 0).all():
            series = series.dt.to_string("%Y-%m-%d")
    elif not series.dtype.is_numeric():
        series = series.cast(pl.String).str.strip_chars().replace("", None)
    return Cells(name.strip(), series, lines, unit)
