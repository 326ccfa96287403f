"""Numbers that sensors send when they know nothing, in files and live alike."""

import math
from collections.abc import Sequence

import numpy as np

from telefill.arrays import Bools, Floats
from telefill.channels import Schema
from telefill.wire import Value

# The ends of integer types, also as scaled to volts or degrees, and what instruments are known to use.
USUAL_MARKERS = frozenset(
    [2**16 - 1, 655.35, 65.535, 2**15 - 1, -(2**15), 2**31 - 1, -(2**31), 2**32 - 1, 9999.99, -9999.99, -9999]
)
# A channel that was this near to a marker, as a share of it, has really got there.
NEAR = 0.1


class Unknowns:
    """A channel's `missing` lists its markers. Without one, the usual ones count where they are a jump."""

    def __init__(self, schema: Schema) -> None:
        self._stated = [channel.missing for channel in schema.channels.values()]
        self._discrete = schema.discrete.tolist()
        self._suspects = USUAL_MARKERS.union(*(markers for markers in self._stated if markers))

    def among(self, column: int, numbers: Floats) -> Bools:
        """Which of one channel's readings, in order of arrival, are markers."""
        found = np.isin(numbers, list(self._suspects))
        if found.any():
            plain = np.where(~found & np.isfinite(numbers), np.arange(len(numbers)), -1)
            before = np.append(numbers, np.nan)[np.maximum.accumulate(plain)[found]]
            pairs = zip(numbers[found].tolist(), before.tolist(), strict=True)
            found[found] = [self._is_marker(column, *pair) for pair in pairs]
        return found

    def screen(
        self, columns: list[int], values: list[Value], latest: dict[int, Value]
    ) -> tuple[list[int], list[Value]]:
        """One message without its markers. `latest` is kept for the sender between calls."""
        if self._suspects.isdisjoint(values):
            latest.update(zip(columns, values, strict=True))
            return columns, values
        known = {}
        for column, value in zip(columns, values, strict=True):
            if value not in self._suspects:
                known[column] = latest[column] = value
            elif not self._is_marker(column, value, latest.get(column, math.nan)):
                known[column] = value
        return list(known), list(known.values())

    def _is_marker(self, column: int, value: Value, before: Value) -> bool:
        stated: Sequence[float] | None = self._stated[column]
        if stated is not None:
            return value in stated
        if self._discrete[column] or value not in USUAL_MARKERS:
            return False
        return isinstance(before, str) or not math.isclose(float(value), before, rel_tol=NEAR)
