"""Telling reboots and clock steps from late and repeated samples, in files and live alike."""

from collections import deque
from collections.abc import Sequence
from typing import Generic, TypeVar

import msgspec

from telefill.arrays import US_PER_S

Payload = TypeVar("Payload")

# A clock that steps back only a little looks like late delivery, until this many samples follow it.
SAMPLES_TO_CONFIRM_SMALL_STEP = 5
MAX_HELD = 256
# The slowest pace that a sender is believed to have, and what is assumed until it shows its own.
LONGEST_USUAL_INTERVAL_US = 100 * US_PER_S


class Arrival(msgspec.Struct, Generic[Payload], gc=False):
    time_us: int
    channels: Sequence[int]
    fingerprint: int  # equal for a sample that was sent twice
    payload: Payload


class Timeline(Generic[Payload]):
    """Sorts one sender's samples, in order of arrival, into segments of unbroken time.

    A stamp that does not fit is held until the next ones show whether the clock moved or it alone
    was wrong.
    """

    def __init__(self, max_gap_us: int) -> None:
        self._max_gap_us = max_gap_us
        self._intervals: deque[int] = deque(maxlen=32)
        self._fingerprints: deque[int] = deque(maxlen=MAX_HELD)
        self._newest_us: int | None = None
        self._newest_by_channel: dict[int, int] = {}
        self.held: list[Arrival[Payload]] = []
        self.strays: list[Arrival[Payload]] = []

    def place(self, arrival: Arrival[Payload]) -> tuple[bool, list[Arrival[Payload]]]:
        """Whether a new segment starts, and the samples that now join the current one.

        Samples that fit no segment are left in `strays`, for the caller to take.
        """
        if self._newest_us is None:
            return True, self._accept([arrival])
        if self.held and self._continues_held(arrival):
            self.held.append(arrival)
            if not self._step_confirmed():
                return False, []
            moved, self.held = self.held, []
            self._newest_us, self._newest_by_channel = None, {}
            return True, self._accept(moved)

        late = self.release() if self.held else []
        if self._fits(arrival):
            return False, late + self._accept([arrival])
        if arrival.time_us > self._newest_us:
            # A sender that slowed down for good must not look like a row of clock steps.
            self._intervals.append(min(arrival.time_us - self._newest_us, LONGEST_USUAL_INTERVAL_US))
        self.held = [arrival]
        return False, late

    def release(self) -> list[Arrival[Payload]]:
        """Stop waiting for a step: held samples were either late, and are returned, or strays."""
        held, self.held = self.held, []
        if held and self._far(held[0]):
            self.strays += held
            return []
        return self._accept(held)

    @property
    def holds_late_samples(self) -> bool:
        return bool(self.held) and not self._far(self.held[0])

    def _reach_us(self) -> int:
        """No value could be filled from both sides of a longer silence."""
        return max(2 * self._max_gap_us, 6 * max(self._intervals, default=LONGEST_USUAL_INTERVAL_US))

    def _fits(self, arrival: Arrival[Payload]) -> bool:
        assert self._newest_us is not None
        ahead_us = arrival.time_us - self._newest_us
        if ahead_us >= 0:
            return ahead_us <= 2 * self._max_gap_us or ahead_us <= self._reach_us()
        # A sensor that merely lags behind the others still moves forward itself.
        newest = self._newest_by_channel
        rewinds = any(newest.get(channel, arrival.time_us) > arrival.time_us for channel in arrival.channels)
        return not rewinds or (not self._far(arrival) and arrival.fingerprint in self._fingerprints)

    def _far(self, arrival: Arrival[Payload]) -> bool:
        assert self._newest_us is not None
        return not -self._max_gap_us <= arrival.time_us - self._newest_us <= 0

    def _continues_held(self, arrival: Arrival[Payload]) -> bool:
        assert self._newest_us is not None
        ahead_us = arrival.time_us - self.held[-1].time_us
        if not self._far(self.held[0]):
            return ahead_us >= 0 and arrival.time_us < self._newest_us
        nearer_to_held = abs(ahead_us) < abs(arrival.time_us - self._newest_us)
        return nearer_to_held and -self._max_gap_us <= ahead_us <= self._reach_us()

    def _step_confirmed(self) -> bool:
        needed = 2 if self._far(self.held[0]) else SAMPLES_TO_CONFIRM_SMALL_STEP
        return len({arrival.time_us for arrival in self.held}) >= needed or len(self.held) >= MAX_HELD

    def _accept(self, arrivals: list[Arrival[Payload]]) -> list[Arrival[Payload]]:
        newest = self._newest_by_channel
        for arrival in arrivals:
            time_us, channels = arrival.time_us, arrival.channels
            self._fingerprints.append(arrival.fingerprint)
            if self._newest_us is None or time_us >= self._newest_us:
                if self._newest_us is not None and time_us > self._newest_us:
                    self._intervals.append(min(time_us - self._newest_us, LONGEST_USUAL_INTERVAL_US))
                self._newest_us = time_us
                newest.update(dict.fromkeys(channels, time_us))
            else:
                newest.update({channel: max(time_us, newest.get(channel, time_us)) for channel in channels})
        return arrivals
