"""A column of text cells that can say where each came from."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from telefill.arrays import Bools, Ints
from telefill.errors import TelefillError

MISSING = r"(?i:na|n/a|n\.a\.|#n/a|<na>|null|nan|nat|\\N|-+|\u2013|\u2014)"
SHOWN_CHARACTERS = 40


@dataclass(frozen=True)
class Cells:
    name: str
    text: pl.Series  # stripped, and null where empty
    lines: Ints

    def error(self, wrong: Bools, problem: str) -> TelefillError:
        """An error about the first of the wrong cells."""
        row = int(np.argmax(wrong))
        cell = shown(self.text[row] or "")
        return TelefillError(f"line {self.lines[row]}, column {shown(self.name)}: {cell} {problem}")


def matches(text: pl.Series, pattern: str) -> Bools:
    """Which cells are the pattern from start to end."""
    return text.str.contains(f"^(?:{pattern})$").fill_null(False).to_numpy()


def blanked(text: pl.Series, where: Bools) -> pl.Series:
    return text.clone().scatter(np.flatnonzero(where), None) if where.any() else text


def shown(text: str) -> str:
    """A cell as it can stand in a one-line message."""
    return repr(text if len(text) <= SHOWN_CHARACTERS else text[:SHOWN_CHARACTERS] + "...")
