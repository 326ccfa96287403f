"""Names for array types, and the integer clock that all times are compared on."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

US_PER_S = 1_000_000
# Whole microseconds stay exact in float64 up to 2**53, which is the year 2255 in epoch seconds.
LARGEST_TIME_S = 9e9
EARLIEST_EPOCH_S = 6e8  # 1989: smaller numbers count from power-on or take-off


def clip(values: Floats, lowest: Floats | float, highest: Floats | float) -> Floats:
    """As numpy's, whose checks take several times as long as a few rows do."""
    clipped: Floats = np.minimum(np.maximum(values, lowest), highest)
    return clipped


def microseconds(time_s: ArrayLike) -> Ints:
    """Whole microseconds, so that 0.1 + 0.2 and 0.3 are one instant."""
    return np.asarray(np.rint(np.asarray(time_s, np.float64) * US_PER_S), np.int64)
