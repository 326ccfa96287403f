"""Which ticks of a live segment are due, and when the next one will be."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

from telefill.advising.adviser import Course
from telefill.buffer import Buffer
from telefill.clock import VehicleClock
from telefill.grid import Grid
from telefill.wire import Fields

StreamName = Literal["live", "dense"]


@dataclass(slots=True, eq=False)
class Cursor:
    """How far one output stream has got."""

    stream: StreamName
    delay_us: int
    tick: int  # the next to publish
    started: bool = False
    parked: bool = False  # every channel is beyond its gap limit, so only a new sample can move it
    due_tick: int | None = None  # the next tick, as of its segment's last `next_due_s`
    due_s: float = math.inf  # of that tick
    made: dict[int, Fields] = field(default_factory=dict)  # by tick, until they are published
    memory: dict[object, Any] = field(default_factory=dict)  # see `derived.Subject`


class LiveSegment:
    """One vehicle's samples on one unbroken clock, and the two streams that follow them."""

    def __init__(self, grid: Grid, width: int, delay_us: int, stamp_us: int, now_s: float) -> None:
        self.grid = grid
        self.buffer = Buffer(width)
        self.clock = VehicleClock(stamp_us, now_s, 1 / grid.rate_hz)
        first = grid.covering(stamp_us, stamp_us).start
        self.live, self.dense = Cursor("live", 0, first), Cursor("dense", delay_us, first)
        self.course = Course()
        self.watched_us = stamp_us  # samples up to here have been set against the model's predictions
        self.closed = False
        self._arrived_s = now_s

    def observe(self, stamp_us: int, now_s: float) -> bool:
        """Note a sample's arrival. False if the dense stream is already past it."""
        self.clock.observe(stamp_us, now_s)
        self._arrived_s = now_s
        self.live.parked = self.dense.parked = False
        self.forget_rows(stamp_us)
        if self.dense.started:
            return stamp_us > self.grid.time_us(self.dense.tick - 1)
        if self.clock.newest_us - stamp_us <= self.dense.delay_us:
            self.dense.tick = min(self.dense.tick, self.grid.covering(stamp_us, stamp_us).start)
        return True

    def forget_rows(self, from_us: float = -math.inf) -> None:
        """Those that were made ahead, and would have used a sample of this time."""
        for cursor in (self.live, self.dense):
            for tick in list(cursor.made):
                if self.grid.time_us(tick) + cursor.delay_us >= from_us:
                    del cursor.made[tick]

    def close(self) -> None:
        """No more samples will come, so the rows up to the last one are due now."""
        self.closed = True
        self.live.due_tick = self.dense.due_tick = None
        self.live.parked = self.dense.parked = False

    def due_s(self, cursor: Cursor, tick: int) -> float:
        """The local time at which `tick` falls due."""
        horizon_us = self.grid.time_us(tick) + cursor.delay_us
        if (
            self.closed
            or horizon_us < self.clock.newest_us
            or (horizon_us == self.clock.newest_us and self._complete())
        ):
            return self._arrived_s
        # With no sample to wait for, both streams fall due together and share one inference.
        waits = cursor.delay_us and self.clock.may_bring(horizon_us)
        return self.clock.local_s(horizon_us) + (self.clock.longest_grace_s if waits else self.clock.grace_s)

    def next_due_s(self) -> float:
        """Call it after every change: `due_ticks` goes by what it finds."""
        if self.closed:
            return -math.inf
        for cursor in (self.live, self.dense):
            cursor.due_tick = cursor.tick
            cursor.due_s = math.inf if cursor.parked else self.due_s(cursor, cursor.tick)
        return min(self.live.due_s, self.dense.due_s)

    def due_ticks(self, cursor: Cursor, now_s: float) -> range:
        newest_us = self.clock.newest_us
        if self.closed:
            last_us = self.buffer.times_us[-1]
            return range(cursor.tick, self.grid.covering(last_us, last_us).stop)
        if cursor.parked or cursor.due_s > now_s:
            return range(0)
        grace_s = self.clock.longest_grace_s if cursor.delay_us else self.clock.grace_s
        passed_us = max(newest_us - (not self._complete()), self.clock.stamp_us(now_s - grace_s))
        return range(cursor.tick, max(self.grid.last_until(passed_us - cursor.delay_us), cursor.tick) + 1)

    def foreseeable(self, cursor: Cursor) -> range:
        """The next ticks that will fall due before, at the sender's recent pace, another sample comes."""
        quiet_us = self.clock.newest_us + self.clock.shortest_interval_us - self.grid.period_us / 4
        if self.closed or cursor.parked or quiet_us < self.clock.newest_us:
            return range(0)
        return range(cursor.tick, math.floor((quiet_us - cursor.delay_us) / self.grid.period_us) + 1)

    def can_foresee(self) -> bool:
        live, dense = self.live, self.dense
        return bool(
            (not live.made and self.foreseeable(live)) or (not dense.made and self.foreseeable(dense))
        )

    def needs_filling_by(self, until_s: float) -> bool:
        """Whether a row falls due by then that is neither made nor wholly measured."""
        return any(
            cursor.due_s <= until_s
            and cursor.tick not in cursor.made
            and not self.buffer.whole_row_at(self.grid.time_us(cursor.tick))
            for cursor in (self.live, self.dense)
        )

    def advance(self, cursor: Cursor, tick: int, *, empty: bool) -> None:
        """Move past `tick`, unless it is empty and samples yet to come could still fill it."""
        if empty and not self.closed and self.grid.time_us(tick) > self.clock.newest_us:
            cursor.parked = True
        elif not cursor.parked:
            cursor.tick, cursor.started = tick + 1, True

    def _complete(self) -> bool:
        # In a first row, the channels known so far may be only some of them.
        return len(self.buffer) > 1 and self.buffer.newest_row_is_complete()
