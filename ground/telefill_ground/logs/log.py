"""What every reader returns."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from telefill.table import Table


@dataclass(frozen=True)
class TimeColumn:
    """How a file spelled its times, so that an output can spell them the same way."""

    name: str
    position: int
    cells: pl.Series
    unit: str  # a key of times.UNIT_S, "utc" for dates with a zone, or "local" for dates without


@dataclass(frozen=True)
class Log:
    """A file's table, and what it takes to write one like it."""

    path: Path
    table: Table
    time: TimeColumn
    integer_columns: frozenset[str] = frozenset()
    notes: tuple[str, ...] = ()  # what was chosen or skipped; none for a clean file
