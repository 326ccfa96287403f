"""One vehicle's live samples, split into segments wherever its clock breaks."""

import math
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from telefill.arrays import US_PER_S
from telefill.filler import Filler
from telefill.pacing import LiveSegment
from telefill.timeline import Arrival, Timeline
from telefill.wire import Value

MAX_WAITING_SEGMENTS = 8
# Samples that went backward and were followed by no more of the kind were merely late.
LATE_AFTER_S = 0.5


@dataclass(slots=True)
class Counters:
    """What became of the input. Counts are of messages, unless named for values or rows."""

    messages: int = 0
    bad_payloads: int = 0
    bad_values: int = 0
    repeated: int = 0
    late: int = 0
    stray_stamps: int = 0
    clock_steps: int = 0
    over_limit: int = 0
    live_rows: int = 0
    dense_rows: int = 0


@dataclass
class Fleet:
    """What all vehicles of a stream share."""

    filler: Filler
    delay_us: int
    counters: Counters
    discrete: Collection[int]
    max_rows: int


class Vehicle:
    def __init__(self, name: str, fleet: Fleet) -> None:
        self.name = name
        self.segments: deque[LiveSegment] = deque()  # all but the last are closed
        self.due_s = math.inf
        self.heard_s = -math.inf
        self._fleet = fleet
        self._timeline: Timeline[Sequence[Value]] = Timeline(round(fleet.filler.max_gap_s * US_PER_S))

    def add(self, stamp_us: int, columns: Sequence[int], values: Sequence[Value], now_s: float) -> None:
        fleet, timeline = self._fleet, self._timeline
        self.heard_s = now_s
        starts, joined = timeline.place(Arrival(stamp_us, columns, hash((stamp_us, *values)), values))
        if timeline.strays:
            fleet.counters.stray_stamps += len(timeline.strays)
            timeline.strays.clear()
        if starts:
            self._start_segment(min(arrival.time_us for arrival in joined), now_s)
        self._store(joined, now_s)
        self.reschedule()

    def release_late_samples(self, now_s: float) -> None:
        if self._timeline.holds_late_samples and now_s - self.heard_s > LATE_AFTER_S:
            self._store(self._timeline.release(), now_s)

    def close(self) -> None:
        self._store(self._timeline.release(), self.heard_s)
        self.segments[-1].close()
        self.due_s = self.heard_s

    def drop_finished_segment(self) -> None:
        if self.segments[0].closed:
            self.segments.popleft()
        self.reschedule()

    def reschedule(self) -> None:
        self.due_s = self.segments[0].next_due_s() if self.segments else math.inf

    def _start_segment(self, stamp_us: int, now_s: float) -> None:
        fleet = self._fleet
        if self.segments:
            self.segments[-1].close()
            fleet.counters.clock_steps += 1
        if len(self.segments) == MAX_WAITING_SEGMENTS:
            fleet.counters.over_limit += len(self.segments.popleft().buffer)
        self.segments.append(
            LiveSegment(fleet.filler.grid, len(fleet.filler.schema), fleet.delay_us, stamp_us, now_s)
        )

    def _store(self, arrivals: list[Arrival[Sequence[Value]]], now_s: float) -> None:
        fleet, segment = self._fleet, self.segments[-1]
        for arrival in arrivals:
            if not segment.observe(arrival.time_us, now_s):
                fleet.counters.late += 1
            if len(segment.buffer) >= fleet.max_rows:
                fleet.counters.over_limit += 1
            elif not segment.buffer.add(arrival.time_us, arrival.channels, arrival.payload, fleet.discrete):
                fleet.counters.repeated += 1
