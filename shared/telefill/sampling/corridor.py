"""Choosing which readings of one quantity to keep.

From the last kept sample (the anchor), a corridor keeps the furthest reading whose straight line
passes within the tolerance of every reading between. The line is the one that the receiver will
draw, through rounded values if a frame carries them, so the guarantee owes nothing to a model.

This is `kinds.py`'s geometry again for single readings, on which numpy is ten times too slow.
"""

import math
from abc import ABC, abstractmethod
from bisect import bisect_left
from itertools import repeat
from operator import gt, itemgetter, mul
from typing import Any, Generic, TypeVar

from telefill.kinds import METRES_PER_DEGREE
from telefill.sampling.parcel import CORRIDOR_SHARE, FULL_TURNS, Bound, Kept
from telefill.wire import Value

Reading = TypeVar("Reading")
Vector = tuple[float, ...]

# A silence is a hole, and no line is promised across it, beyond both of these.
HOLE_INTERVALS, HOLE_SHARE_OF_MAX_SILENCE = 3, 0.25
# How many readings past the best so far are tried. A limit keeps the cost of a reading constant.
PATIENCE = 16
MAX_PENDING = 10_000
# Near a half turn, rounding could change which way round is the short one.
LONGEST_TURN = 0.45
LONGEST_MOVE_DEG = 0.1


class Corridor(ABC, Generic[Reading]):
    """Kept readings are appended to `out`, at most `max_silence_us` apart."""

    def __init__(self, bound: Bound, max_silence_us: int, out: list[Kept], *, rounded: bool) -> None:
        self.pending: list[tuple[int, Reading]] = []  # the readings after the anchor
        self.newest_us: float = -math.inf
        self.spacing_us: float = max_silence_us  # the shortest interval so far
        self._out = out
        self._rounded = rounded
        self._max_silence_us = max_silence_us
        self._never_a_hole_us = max_silence_us * HOLE_SHARE_OF_MAX_SILENCE
        self._interval_us: float = 0
        self._anchor: Reading | None = None
        self._anchor_us = 0
        self._set_bound(bound)

    def add(self, time_us: int, reading: Reading) -> bool:
        """False if the reading repeats a time, or lies before a sample that was already kept."""
        interval_us = time_us - self.newest_us
        if interval_us <= 0:
            return self._insert(time_us, reading)
        usual_us, self._interval_us, self.newest_us = self._interval_us, interval_us, time_us
        if interval_us < self.spacing_us:
            self.spacing_us = interval_us
        if self._anchor is None or (
            interval_us > self._never_a_hole_us
            and interval_us > min(HOLE_INTERVALS * usual_us, self._max_silence_us)
        ):
            self.cut()
            self._keep(time_us, reading, bounded=False)
            return True
        pending = self.pending
        pending.append((time_us, reading))
        if not self._try(time_us - self._anchor_us, reading, len(pending) - 1):
            self._keep_best()
        return True

    def cut(self) -> None:
        """Keep the newest reading, and whichever others that takes."""
        while self.pending:
            self._keep_best()

    def interrupt(self) -> None:
        """Cut, and promise nothing between the newest reading and the next."""
        self.cut()
        self._anchor = None

    def change_bound(self, bound: Bound) -> None:
        """Another tolerance from here on. The anchor stays as it was sent."""
        self.cut()
        self._set_bound(bound)

    def _set_bound(self, bound: Bound) -> None:
        self.bound = bound
        self._radius = CORRIDOR_SHARE * bound.radius
        self._step = bound.step if self._rounded and bound.tolerance else 0.0

    def _insert(self, time_us: int, reading: Reading) -> bool:
        place = bisect_left(self.pending, time_us, key=itemgetter(0))
        if time_us <= self._anchor_us or place == len(self.pending) or self.pending[place][0] == time_us:
            return False
        before_us = self.pending[place - 1][0] if place else self._anchor_us
        self.spacing_us = min(self.spacing_us, time_us - before_us, self.pending[place][0] - time_us)
        self.pending.insert(place, (time_us, reading))
        self._restart()
        if not self._try_pending():
            self._keep_best()
        return True

    def _keep_best(self) -> None:
        while True:
            best = self._best()
            time_us, reading = self.pending[best]
            self._keep(time_us, reading, bounded=self._radius > 0 or reading == self._anchor)
            del self.pending[: best + 1]
            if self._try_pending():
                return

    def _try_pending(self) -> bool:
        anchor_us = self._anchor_us
        for place, (time_us, reading) in enumerate(self.pending):
            if not self._try(time_us - anchor_us, reading, place):
                return False
        return True

    def _keep(self, time_us: int, reading: Reading, *, bounded: bool) -> None:
        values: Any = reading if isinstance(reading, tuple) else (reading,)
        self._send(time_us, values, time_us - self._anchor_us if bounded else 0)
        self._anchor, self._anchor_us = reading, time_us
        self._move_to(reading)
        self._restart()

    def _send(self, time_us: int, values: tuple[Value, ...], span_us: int) -> None:
        self._out.append(Kept(self.bound, time_us, values, span_us))

    @abstractmethod
    def _move_to(self, reading: Reading) -> None:
        """Start lines from this reading, as the receiver will have it."""

    @abstractmethod
    def _restart(self) -> None:
        """Forget what was tried."""

    @abstractmethod
    def _try(self, elapsed_us: int, reading: Reading, place: int) -> bool:
        """Consider the next pending reading. False if no later one is worth considering."""

    @abstractmethod
    def _best(self) -> int:
        """The place of the furthest reading tried that may be kept. The first always may."""


class ExactCorridor(Corridor[Value | Vector]):
    """Keeps both ends of each run of equal readings, which is exact whether they are held or blended."""

    def _set_bound(self, bound: Bound) -> None:
        super()._set_bound(bound)
        self._parts = [Bound((name,), "exact", 0.0) for name in bound.names]

    def _send(self, time_us: int, values: tuple[Value, ...], span_us: int) -> None:
        for part, value in zip(self._parts, values, strict=True):
            self._out.append(Kept(part, time_us, (value,), span_us))

    def _move_to(self, reading: Value | Vector) -> None:
        pass

    def _restart(self) -> None:
        self._furthest = 0

    def _try(self, elapsed_us: int, reading: Value | Vector, place: int) -> bool:
        if reading != self._anchor or elapsed_us > self._max_silence_us or place >= MAX_PENDING:
            return False
        self._furthest = place
        return True

    def _best(self) -> int:
        return self._furthest


class ScalarCorridor(Corridor[float]):
    """Each reading narrows the range of slopes that a line from the anchor may have."""

    def _set_bound(self, bound: Bound) -> None:
        super()._set_bound(bound)
        self._turn = FULL_TURNS.get(bound.geometry, 0.0)

    def _move_to(self, reading: float) -> None:
        self._origin = round(reading / self._step) * self._step if self._step else reading

    def _restart(self) -> None:
        self._lowest, self._highest, self._furthest = -math.inf, math.inf, 0

    def _try(self, elapsed_us: int, reading: float, place: int) -> bool:
        if elapsed_us > self._max_silence_us or place >= MAX_PENDING:
            return False
        offset = reading - self._origin
        if turn := self._turn:
            offset = math.remainder(offset, turn)
            if abs(offset) > LONGEST_TURN * turn - self._step:
                return False
        rounding = round(reading / step) * step - reading if (step := self._step) else 0.0
        lowest, highest = self._lowest, self._highest
        if lowest <= (offset + rounding) / elapsed_us <= highest:
            self._furthest = place
        elif place > 2 * self._furthest + PATIENCE:
            return False
        if (slope := (offset - self._radius) / elapsed_us) > lowest:
            self._lowest = lowest = slope
        if (slope := (offset + self._radius) / elapsed_us) < highest:
            self._highest = highest = slope
        return lowest <= highest

    def _best(self) -> int:
        return self._furthest


class VectorCorridor(Corridor[Vector]):
    """Each reading allows a ball of slopes. Lines are checked against them only when one must be chosen."""

    @abstractmethod
    def _slope(self, reading: Vector, elapsed_us: int) -> Vector | None:
        """Of the line from the anchor, or None if the reading is too far for lines to be trusted."""

    def _as_sent(self, reading: Vector) -> Vector:
        step = self._step
        return tuple([round(part / step) * step for part in reading]) if step else reading

    def _restart(self) -> None:
        self._slopes: list[Vector] = []
        self._radii: list[float] = []

    def _try(self, elapsed_us: int, reading: Vector, place: int) -> bool:
        if elapsed_us > self._max_silence_us or place >= MAX_PENDING:
            return False
        if (slope := self._slope(reading, elapsed_us)) is None:
            return False
        slopes, radii, radius = self._slopes, self._radii, self._radius / elapsed_us
        slopes.append(slope)
        radii.append(radius)
        # No line passes two balls that lie apart. A bend shows most against the middle one.
        return math.dist(slope, slopes[place // 2]) <= radius + radii[place // 2]

    def _best(self) -> int:
        slopes, radii = self._slopes, self._radii
        place = last = len(slopes) - 1
        while place > 0:
            time_us, reading = self.pending[place]
            slope = self._slope(self._as_sent(reading), time_us - self._anchor_us)
            if slope and not any(map(gt, map(math.dist, repeat(slope, place), slopes), radii)):
                return place
            place -= 1 + (last - place) // PATIENCE
        return 0


class PositionCorridor(VectorCorridor):
    def _move_to(self, reading: Vector) -> None:
        self._origin = self._as_sent(reading)
        # The widest that a degree of longitude is anywhere that a line may reach.
        nearest_equator = math.radians(max(abs(self._origin[0]) - LONGEST_MOVE_DEG, 0))
        self._metres_east = METRES_PER_DEGREE * (math.cos(nearest_equator) if nearest_equator < 1.57 else 1)

    def _slope(self, reading: Vector, elapsed_us: int) -> Vector | None:
        north, east = reading[0] - self._origin[0], math.remainder(reading[1] - self._origin[1], 360)
        if abs(north) > LONGEST_MOVE_DEG or abs(east) > 10 * LONGEST_MOVE_DEG:
            return None
        return north * METRES_PER_DEGREE / elapsed_us, east * self._metres_east / elapsed_us


class AttitudeCorridor(VectorCorridor):
    """Works on unit quaternions: within `radius` of a point, a rotation is within the tolerance of it."""

    def _as_sent(self, reading: Vector) -> Vector:
        return super()._as_sent(unit(reading))

    def _move_to(self, reading: Vector) -> None:
        self._origin = unit(self._as_sent(reading))

    def _slope(self, reading: Vector, elapsed_us: int) -> Vector | None:
        origin, length = self._origin, math.hypot(*reading)
        agreement = sum(map(mul, reading, origin)) / length
        if abs(agreement) < math.cos(LONGEST_TURN * math.pi):
            return None
        (w, x, y, z), (w0, x0, y0, z0), to_unit = reading, origin, math.copysign(1 / length, agreement)
        return (
            (w * to_unit - w0) / elapsed_us,
            (x * to_unit - x0) / elapsed_us,
            (y * to_unit - y0) / elapsed_us,
            (z * to_unit - z0) / elapsed_us,
        )


def unit(quaternion: Vector) -> Vector:
    length = math.hypot(*quaternion)
    return tuple([part / length for part in quaternion])


def corridor_for(bound: Bound, max_silence_us: int, out: list[Kept], *, rounded: bool) -> Corridor[Any]:
    special: dict[str, type[Corridor[Any]]] = {
        "exact": ExactCorridor,
        "position": PositionCorridor,
        "quaternion": AttitudeCorridor,
    }
    return special.get(bound.geometry, ScalarCorridor)(bound, max_silence_us, out, rounded=rounded)
