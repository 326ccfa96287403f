"""Writing a table in the likeness of the log that it came from."""

from pathlib import Path

import numpy as np
import polars as pl

from telefill.errors import TelefillError
from telefill.files import replacing
from telefill.table import Column, Table
from telefill_ground.logs.log import Log
from telefill_ground.logs.spreadsheet import guard
from telefill_ground.logs.times import spell_times
from telefill_ground.logs.values import LARGEST_EXACT_INTEGER

SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": ","}


def check_log_output(path: Path) -> None:
    """Refuse an ending that cannot be written, before any work is spent on it."""
    if path.suffix.lower() not in SEPARATORS:
        raise TelefillError(f"cannot write {path}: end its name with one of {', '.join(SEPARATORS)}")


def write_log(path: Path, table: Table, like: Log, *, same_rows: bool) -> None:
    """Write `table` with the time column of `like`: its very cells if the rows are the same."""
    check_log_output(path)
    if like.time.name in table.columns:
        raise TelefillError(
            f"cannot write {path}: {like.time.name!r} names two columns; rename the time column"
        )
    names = list(table.columns)
    series = [_series(table.columns[name], name in like.integer_columns) for name in names]
    time = like.time.cells if same_rows else spell_times(table.time_s, like.time.unit)
    names.insert(like.time.position, like.time.name)
    series.insert(like.time.position, time)
    frame = pl.DataFrame(dict(zip(guard(pl.Series(names)), series, strict=True)))
    try:
        with replacing(path) as scratch, scratch.open("wb") as file:
            frame.write_csv(file, separator=SEPARATORS[path.suffix.lower()])
    except OSError as error:
        raise TelefillError(
            f"cannot write {path}: {error.strerror or error}; choose another output"
        ) from error


def _series(values: Column, was_integers: bool) -> pl.Series:
    if values.dtype == object:
        return guard(pl.Series([None if value is None else str(value) for value in values], dtype=pl.String))
    if values.dtype == np.int8:
        return pl.Series(values).replace(-1, None)
    finite = np.isfinite(values)
    series = pl.Series(np.where(finite, values, np.nan), nan_to_null=True)
    present = values[finite]
    if was_integers and ((present == np.rint(present)) & (np.abs(present) <= LARGEST_EXACT_INTEGER)).all():
        return series.cast(pl.Int64)
    return series
