"""How each kind of quantity is unwrapped, compared and restored.

All filling happens on local offsets: differences from a nearby sample (the origin), taken in
float64 and expressed in the quantity's unit of error. Arrays hold every channel on their last
axis, and each quantity changes its own columns in place.
"""

import math
from collections.abc import Sequence

import numpy as np

from telefill.arrays import Bools, Floats, clip
from telefill.errors import TelefillError

METRES_PER_DEGREE = 111_320.0
# Larger readings pass through unchanged, but would overflow the arithmetic as neighbours.
LARGEST_VALUE = 1e30
SMALLEST_QUATERNION = 1e-6

_FULL_TURNS = {
    **dict.fromkeys(["deg", "degree", "degrees", "°"], 360.0),
    **dict.fromkeys(["rad", "radian", "radians"], math.tau),
}
# A small rotation by x radians moves a unit quaternion by x / 2.
_DEGREES_PER_QUATERNION_UNIT = 2 * math.degrees(1)
# Multiplying by the conjugate of (w, x, y, z), as a matrix of these components with these signs.
_CONJUGATE_PARTS = np.array([[0, 1, 2, 3], [1, 0, 3, 2], [2, 3, 0, 1], [3, 2, 1, 0]])
_CONJUGATE_SIGNS = np.array([[1, 1, 1, 1], [-1, 1, 1, -1], [-1, -1, 1, 1], [-1, 1, -1, 1]], float)


def full_turn(name: str, unit: str | None) -> float:
    turn = _FULL_TURNS.get((unit or "deg").lower())
    if turn is None:
        raise TelefillError(f"angle '{name}' has unit '{unit}'; use 'deg' or 'rad'")
    return turn


class Quantity:
    """A linear channel, and the verbs that the other kinds override."""

    error_unit: str | None = None  # where it is not the channel's own

    def __init__(self, name: str, columns: list[int]) -> None:
        self.name = name
        self.columns = columns
        # For indexing: a slice costs a fraction of what a list does.
        adjacent = columns == list(range(columns[0], columns[-1] + 1))
        self.own: slice | list[int] = slice(columns[0], columns[-1] + 1) if adjacent else columns

    def discard_unusable(self, usable: Bools, sizes: Floats) -> None:
        """Clear the readings [channels, rows] that describe nothing real, given their absolute values."""

    def unwrap(self, series: Sequence[Floats]) -> None:
        """Make each channel's series of samples continuous."""

    def shorten(self, offsets: Floats, origin: Floats) -> None:
        """Replace plain differences from `origin` by the shortest equivalent ones."""

    def to_local(self, offsets: Floats, origin: Floats) -> None:
        """Turn differences from `origin` into units of error."""

    def restore(self, values: Floats, offsets: Floats, origin: Floats, nearby: Floats) -> None:
        """Write the values at local `offsets`, spelled like the received samples `nearby`."""


class Discrete(Quantity):
    """A mode, flag, count or text. Its numbers stand for labels, so the filler only ever holds it."""


class Angle(Quantity):
    def __init__(self, name: str, column: int, turn: float) -> None:
        super().__init__(name, [column])
        self.column = column
        self.turn = turn

    def unwrap(self, series: Sequence[Floats]) -> None:
        angles = series[self.column]
        turns = np.rint((angles[1:] - angles[:-1]) / self.turn)
        if np.count_nonzero(turns):
            # One absurd reading must not cost every later sample its precision.
            angles[1:] -= self.turn * clip(turns, -1e3, 1e3).cumsum()

    def shorten(self, offsets: Floats, origin: Floats) -> None:
        offsets[..., self.column] -= self.turn * np.rint(offsets[..., self.column] / self.turn)

    def restore(self, values: Floats, offsets: Floats, origin: Floats, nearby: Floats) -> None:
        values[:, self.column] = self.in_range(values[:, self.column], nearby[..., self.column])

    def in_range(self, angles: Floats, nearby: Floats) -> Floats:
        half = self.turn / 2
        slack = self.turn * 1e-3  # pi is often written as 3.142
        lowest, highest = nearby.min(0), nearby.max(0)
        # The usual case: among samples on one side of zero, no convention would move it.
        low, high = np.minimum(lowest, angles), np.maximum(highest, angles)
        if not np.count_nonzero((low * high <= 0) | (np.maximum(high, -low) >= half)):
            return angles
        signed, unsigned = lowest < 0, highest > half + slack
        start = np.where(signed, -half, 0.0)
        wrapped = (angles - start) % self.turn + start
        # Samples between 0 and a half turn fit either convention, and so must what lies among them.
        wrapped = np.where(signed | unsigned, wrapped, clip(angles, 0, half))
        never_wraps = (signed & unsigned) | (lowest < -half - slack) | (highest > self.turn + slack)
        return np.where(never_wraps, angles, wrapped)


class Position(Quantity):
    """A latitude and its longitude, or one of them alone, compared in metres."""

    error_unit = "m"

    def __init__(self, name: str, latitude: int | None, longitude: int | None) -> None:
        super().__init__(name, [column for column in (latitude, longitude) if column is not None])
        self.latitude = latitude
        self.longitude = None if longitude is None else Angle(name, longitude, 360.0)

    def discard_unusable(self, usable: Bools, sizes: Floats) -> None:
        if self.latitude is not None and self.longitude is not None:
            # Receivers report (0, 0) until they have a fix.
            usable[self.own] &= np.logical_or(sizes[self.latitude], sizes[self.longitude.column])

    def unwrap(self, series: Sequence[Floats]) -> None:
        if self.longitude:
            self.longitude.unwrap(series)

    def shorten(self, offsets: Floats, origin: Floats) -> None:
        if self.longitude:
            self.longitude.shorten(offsets, origin)

    def to_local(self, offsets: Floats, origin: Floats) -> None:
        if self.latitude is not None:
            offsets[..., self.latitude] *= METRES_PER_DEGREE
        if self.longitude:
            offsets[..., self.longitude.column] *= self._metres_per_degree_east(origin)

    def restore(self, values: Floats, offsets: Floats, origin: Floats, nearby: Floats) -> None:
        if self.latitude is not None:
            north = origin[:, self.latitude] + offsets[:, self.latitude] / METRES_PER_DEGREE
            pole = np.maximum(90, np.abs(nearby[..., self.latitude]).max(0))
            values[:, self.latitude] = clip(north, -pole, pole)
        if self.longitude:
            column = self.longitude.column
            east = origin[:, column] + offsets[:, column] / self._metres_per_degree_east(origin)
            values[:, column] = self.longitude.in_range(east, nearby[..., column])

    def _metres_per_degree_east(self, origin: Floats) -> Floats | float:
        if self.latitude is None:
            return METRES_PER_DEGREE
        narrowing: Floats = np.fmax(np.abs(np.cos(np.radians(origin[:, self.latitude]))), 1e-6)
        return METRES_PER_DEGREE * narrowing


class Attitude(Quantity):
    """A quaternion (w, x, y, z). Its offsets are rotations about the body's own axes, in degrees.

    They are the same for q and -q and for any heading, and they are what a gyro integrates to.
    """

    error_unit = "deg"

    def discard_unusable(self, usable: Bools, sizes: Floats) -> None:
        largest = sizes[self.own].max(0)
        usable[self.own] = (largest > SMALLEST_QUATERNION) & (largest < LARGEST_VALUE)

    def unwrap(self, series: Sequence[Floats]) -> None:
        parts = np.array([series[column] for column in self.columns])
        # A sampler's lines run between unit quaternions, so these must too.
        scale = 1 / np.sqrt(np.square(parts).sum(0))
        if np.count_nonzero(flips := (parts[:, 1:] * parts[:, :-1]).sum(0) < 0):
            scale[1:] *= np.where(flips, -1.0, 1.0).cumprod()
        for column in self.columns:
            np.multiply(series[column], scale, out=series[column])

    def shorten(self, offsets: Floats, origin: Floats) -> None:
        start = origin[:, self.columns]
        end = _normalised(start + offsets[..., self.columns]) * np.linalg.norm(start, axis=-1, keepdims=True)
        end *= np.where((end * start).sum(-1, keepdims=True) < 0, -1, 1)
        offsets[..., self.columns] = end - start

    def to_local(self, offsets: Floats, origin: Floats) -> None:
        start = origin[:, self.own]
        to_body = _conjugate_matrix(start * (_DEGREES_PER_QUATERNION_UNIT / _squared(start)))
        moves = offsets[..., self.own]
        rotated = to_body @ moves.reshape(-1, len(start), 4).transpose(1, 2, 0)
        offsets[..., self.own] = rotated.transpose(2, 0, 1).reshape(moves.shape)

    def restore(self, values: Floats, offsets: Floats, origin: Floats, nearby: Floats) -> None:
        start = origin[:, self.own]
        moved = (offsets[:, None, self.own] @ _conjugate_matrix(start))[:, 0]
        values[:, self.own] = _normalised(start + moved / _DEGREES_PER_QUATERNION_UNIT)


def _squared(quaternions: Floats) -> Floats:
    squared: Floats = np.maximum(np.square(quaternions).sum(-1, keepdims=True), 1e-24)
    return squared


def _normalised(quaternions: Floats) -> Floats:
    return quaternions / np.sqrt(_squared(quaternions))


def _conjugate_matrix(quaternions: Floats) -> Floats:
    """[rows, 4, 4]"""
    matrix: Floats = quaternions.take(_CONJUGATE_PARTS, 1) * _CONJUGATE_SIGNS
    return matrix
