"""A column as a file holds it, which can say where each cell came from."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from telefill.arrays import Bools, Floats, Ints
from telefill.errors import TelefillError

MISSING = r"(?i:na|n/a|n\.a\.|#n/a|<na>|null|nan|nat|\\N|-+(?:[.,:/]-+)*|\u2013|\u2014)"
SHOWN_CHARACTERS = 40


@dataclass(frozen=True)
class Cells:
    name: str
    # Text is stripped, and null where empty. An array holds numbers that a reader has parsed already.
    content: pl.Series | Floats
    lines: Ints
    unit: str | None = None  # from a row of units
    integers: bool = False  # whether the file wrote its parsed numbers without a fraction

    @property
    def series(self) -> pl.Series:
        content = self.content
        return content if isinstance(content, pl.Series) else pl.Series(content, nan_to_null=True)

    @property
    def is_text(self) -> bool:
        return isinstance(self.content, pl.Series) and self.content.dtype == pl.String

    def present(self) -> Bools:
        content = self.content
        return content.is_not_null().to_numpy() if isinstance(content, pl.Series) else ~np.isnan(content)

    def take(self, rows: Ints | slice) -> "Cells":
        return replace(self, content=self.content[rows], lines=self.lines[rows])

    def first(self, where: Bools) -> str:
        """The first of some cells, for a message."""
        row = int(np.argmax(where))
        cell = self.series[row]
        return (
            f"line {self.lines[row]}, column {shown(self.name)}: {shown('' if cell is None else str(cell))}"
        )

    def error(self, wrong: Bools, problem: str) -> TelefillError:
        return TelefillError(f"{self.first(wrong)} {problem}")


def matches(text: pl.Series, pattern: str) -> Bools:
    """Which cells are the pattern from start to end."""
    return text.str.contains(f"^(?:{pattern})$").fill_null(False).to_numpy()


def blanked(text: pl.Series, where: Bools) -> pl.Series:
    return text.clone().scatter(np.flatnonzero(where), None) if where.any() else text


def stripped(frame: pl.DataFrame) -> pl.DataFrame:
    text = pl.col(pl.String).str.strip_chars()
    return frame.with_columns(pl.when(text != "").then(text))


def unused(name: str, taken: Collection[str]) -> str:
    """The name, numbered if need be."""
    number, free = 1, name
    while free in taken:
        number += 1
        free = f"{name}_{number}"
    return free


def shown(text: str) -> str:
    """A cell as it can stand in a one-line message."""
    return repr(text if len(text) <= SHOWN_CHARACTERS else text[:SHOWN_CHARACTERS] + "...")


def listed(names: Iterable[str], most: int = 8) -> str:
    every = list(names)
    return ", ".join(map(shown, every[:most])) + (", ..." if len(every) > most else "")
