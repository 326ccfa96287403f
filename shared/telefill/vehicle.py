"""One vehicle's live samples, split into segments wherever its clock breaks."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from telefill.arrays import US_PER_S
from telefill.config import Config
from telefill.discovery import ChannelFinder
from telefill.filler import Filler
from telefill.pacing import LiveSegment
from telefill.sampling.bounded import Mark
from telefill.sampling.parcel import Header
from telefill.sampling.sequence import Sequences
from telefill.timeline import LATE_AFTER_S, Arrival, Timeline
from telefill.wire import Value

MAX_WAITING_SEGMENTS = 8
FEWEST_SAMPLES_TO_KNOW = 3


class Sample(msgspec.Struct, gc=False):
    time_us: int
    columns: list[int]
    values: list[Value]
    marks: Sequence[Mark] | None


@dataclass(slots=True)
class Counters:
    """What became of the input. Counts are of messages, unless named for values or rows."""

    messages: int = 0
    bad_payloads: int = 0
    bad_values: int = 0
    unknown_values: int = 0
    lost: int = 0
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
    config: Config
    counters: Counters
    channels: ChannelFinder
    max_rows: int


class Vehicle:
    def __init__(self, name: str, fleet: Fleet) -> None:
        self.name = name
        self.segments: deque[LiveSegment] = deque()  # all but the last are closed
        self.due_s = math.inf
        self.heard_s = -math.inf
        self.served_s = -math.inf
        self.behind = False  # its last turn did not make all the rows that were due
        self.samples = 0
        self.sends_unsampled = False
        self._fleet = fleet
        self._timeline: Timeline[Sample] = Timeline(round(fleet.filler.max_gap_s * US_PER_S))
        self._latest: dict[int, Value] = {}
        self._sequences = Sequences()
        self._senders_silence_us = 0

    @property
    def is_known(self) -> bool:
        """More than a name that was heard in passing."""
        return self.samples >= FEWEST_SAMPLES_TO_KNOW

    def add(self, header: Header | None, samples: Sequence[Sample], now_s: float) -> None:
        timeline, counters = self._timeline, self._fleet.counters
        self.heard_s, order = now_s, None
        self.samples += len(samples)
        if header:
            if header.sequence == 0 and len(samples) == 1 and self._is_stale(samples[0].time_us):
                self._sequences.forget(header)  # a thinned log that is played again
            order, lost = self._sequences.place(header)
            counters.lost += lost
            self._wait_for(header.max_silence_us)
            if order == "repeated" and len(samples) > 1:  # an old frame would look like a reboot
                counters.repeated += 1
                return
        else:
            self.sends_unsampled = True
        for sample in samples:
            if not header and not self._screen(sample):
                continue
            time_us = sample.time_us
            expected_us = (
                self.segments[-1].clock.stamp_us(now_s) if self.segments and not header else math.inf
            )
            arrival = Arrival(time_us, sample.columns, hash((time_us, *sample.values)), sample)
            if order in ("overtaken", "repeated"):
                # Its number says that it is old, so its stamp is no news of the clock.
                if self._is_stale(time_us):
                    counters.late += 1
                    continue
                if time_us <= self.segments[-1].clock.newest_us:
                    self._store([arrival], now_s)
                    continue
            starts, joined = timeline.place(arrival, expected_us, vetted=order == "next")
            counters.stray_stamps += len(timeline.take_strays())
            if starts:
                self._start_segment(min(arrival.time_us for arrival in joined), now_s)
            self._store(joined, now_s)
        if (
            header
            and header.age_us
            and samples
            and not (timeline.held or self._is_stale(samples[-1].time_us))
        ):
            self.segments[-1].clock.observe(samples[-1].time_us + header.age_us, now_s)
        self.reschedule()

    def release_late_samples(self, now_s: float) -> None:
        timeline = self._timeline
        if (timeline.held or timeline.leap) and (
            (timeline.holds_late_samples and now_s - self.heard_s > LATE_AFTER_S)
            or now_s >= self._leap_due_s()
        ):
            self._store(timeline.release(), now_s)
            self.reschedule()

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
        if self._timeline.leap and self.segments:
            self.due_s = min(self.due_s, self._leap_due_s())

    def _screen(self, sample: Sample) -> bool:
        """False if it held only markers for unknown."""
        count, unknowns = len(sample.columns), self._fleet.channels.unknowns
        sample.columns, sample.values = unknowns.screen(sample.columns, sample.values, self._latest)
        self._fleet.counters.unknown_values += count - len(sample.columns)
        return bool(sample.columns)

    def _leap_due_s(self) -> float:
        """A stamp that seemed too far ahead is believed once the clock gets there."""
        leap = self._timeline.leap
        return self.segments[-1].clock.local_s(leap[0].time_us) if leap else math.inf

    def _is_stale(self, time_us: int) -> bool:
        reach_us = self._timeline.max_gap_us + 4 * self._senders_silence_us
        return bool(self.segments) and abs(self.segments[-1].clock.newest_us - time_us) > reach_us

    def _delay_us(self) -> int:
        return round(self._fleet.config.stream_delay_s(self._senders_silence_us / US_PER_S) * US_PER_S)

    def _wait_for(self, max_silence_us: int) -> None:
        if max_silence_us > self._senders_silence_us:
            self._senders_silence_us = max_silence_us
            self._timeline.max_gap_us = max(self._timeline.max_gap_us, 3 * max_silence_us)
            if self.segments:
                self.segments[-1].dense.delay_us = self._delay_us()
                self.segments[-1].forget_rows()
                self.reschedule()

    def _start_segment(self, stamp_us: int, now_s: float) -> None:
        fleet = self._fleet
        if self.segments:
            self.segments[-1].close()
            fleet.counters.clock_steps += 1
        if len(self.segments) == MAX_WAITING_SEGMENTS:
            fleet.counters.over_limit += len(self.segments.popleft().buffer)
        self.segments.append(
            LiveSegment(fleet.filler.grid, len(fleet.filler.schema), self._delay_us(), stamp_us, now_s)
        )

    def _store(self, arrivals: list[Arrival[Sample]], now_s: float) -> None:
        fleet = self._fleet
        for arrival in arrivals:
            sample, segment = arrival.payload, self.segments[-1]
            if not segment.observe(sample.time_us, now_s):
                fleet.counters.late += 1
            if len(segment.buffer) >= fleet.max_rows:
                fleet.counters.over_limit += 1
            elif not segment.buffer.add(
                sample.time_us, sample.columns, sample.values, sample.marks, fleet.channels.discrete
            ):
                fleet.counters.repeated += 1
