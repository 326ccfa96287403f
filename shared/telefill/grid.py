"""The dense grid: ticks at whole multiples of the period, on the vehicle's own clock."""

import math

import numpy as np

from telefill.arrays import US_PER_S, Floats, Ints

MEASURED_WITHIN_PERIODS = 0.1


class Grid:
    def __init__(self, rate_hz: float) -> None:
        self.rate_hz = rate_hz
        self.period_us = US_PER_S / rate_hz
        self.measured_within_us = round(MEASURED_WITHIN_PERIODS * self.period_us)

    def time_us(self, tick: int) -> int:
        return round(tick * self.period_us)

    def times_us(self, ticks: Ints) -> Ints:
        times: Ints = np.rint(ticks * self.period_us).astype(np.int64)
        return times

    def times_s(self, ticks: Ints) -> Floats:
        return ticks / self.rate_hz

    def last_until(self, time_us: float) -> int:
        """The last tick at or before `time_us`."""
        tick = math.floor(time_us / self.period_us)
        return tick + (self.time_us(tick + 1) <= time_us) - (self.time_us(tick) > time_us)

    def covering(self, first_us: int, last_us: int) -> range:
        """The ticks from one sample to another, with those that the two stand for."""
        before = self.last_until(first_us - self.measured_within_us - 1)
        return range(before + 1, self.last_until(last_us + self.measured_within_us) + 1)
