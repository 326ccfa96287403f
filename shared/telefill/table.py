"""Telemetry in memory: what a reader returns and the offline filler takes."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from numpy.typing import NDArray

from telefill.arrays import Floats

# Numbers are float64 with NaN where missing. Anything else is an object array with None there.
Column: TypeAlias = NDArray[Any]


@dataclass(frozen=True)
class Table:
    """Rows in the order they were recorded. Times may repeat, go backward or jump."""

    time_s: Floats
    columns: dict[str, Column]
