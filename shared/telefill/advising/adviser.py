"""From forecasts to advice that is quick to speed up, steady otherwise, and within its limits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from telefill.advising.advice import Advice
from telefill.advising.forecast import Forecaster
from telefill.arrays import US_PER_S
from telefill.clock import VehicleClock
from telefill.config import MAX_WAIT_S, MIN_RATE_HZ, Config, Limits
from telefill.filler import Filler
from telefill.samples import Samples

# A forecast this many times the running level is a manoeuvre, and is followed at once.
JUMP, SMOOTHING = 2.5, 0.3
# Surprise alone is a noisier forecast.
JUMP_WITHOUT_MODEL, SMOOTHING_WITHOUT_MODEL = 2.0, 0.1
# The advice changes only when the level has moved this far from it.
HYSTERESIS = 1.5
REFRESHES_PER_VALIDITY = 3
# What bounds the cost: in a larger fleet, a forecast waits for a new sample or for the advice to go stale.
VEHICLES_FORECAST_EVERY_STEP = 32
SCALE_ON_EMPTY_BATTERY, SCALE_AT_WORST_BACKLOG = 0.4, 0.25
# A delay that stays is the link's own, or two clocks' drift, so it is forgiven at this pace.
FORGIVEN_S_PER_S = 0.02


@dataclass(slots=True)
class Course:
    """The advice to one vehicle on one unbroken clock."""

    levels_hz: dict[str, float] = field(default_factory=dict)
    rates_hz: dict[str, float] = field(default_factory=dict)
    considered_us: float = -math.inf
    newest_us: float = -math.inf  # of its samples, when it was last considered
    said_us: float = -math.inf
    least_offset_s: float = math.inf
    unsent: Advice | None = None
    regime: str | None = None  # of the latest live row


class Adviser:
    def __init__(self, filler: Filler, config: Config) -> None:
        """A guessed rate may be that of sensors which earlier advice slowed, so it gets no advice."""
        self._forecaster = Forecaster(filler)
        self._settings = settings = config.advice
        self._max_silence_s = config.max_silence_s
        self._battery = filler.schema.index.get(settings.battery)
        self._valid_s = settings.valid_s or min(filler.max_gap_s, MAX_WAIT_S)
        self._jump = JUMP if filler.model else JUMP_WITHOUT_MODEL
        self._smoothing = SMOOTHING if filler.model else SMOOTHING_WITHOUT_MODEL
        advised = settings.enabled and (config.rate_hz or filler.model)
        self.sensors = self._forecaster.sensors if advised else []
        self._limits_hz = {
            regime: {
                sensor: _limits_hz(config, sensor, regime, filler.grid.rate_hz) for sensor in self.sensors
            }
            for regime in (None, *settings.regimes)
        }

    def is_due(self, course: Course, time_us: int, clock: VehicleClock, vehicles: int) -> bool:
        return time_us - course.considered_us > 0.7 * self._forecaster.step_s * US_PER_S and (
            vehicles <= VEHICLES_FORECAST_EVERY_STEP
            or clock.newest_us > course.newest_us
            or self._is_stale(course, time_us)
        )

    def consider(
        self, samples: Samples, due: Sequence[tuple[int, int, Course, VehicleClock]], backlog_s: float
    ) -> None:
        """Each of `due` is a track of `samples`, its vehicle's time, its course and its clock."""
        tracks, times_us = np.array([each[:2] for each in due]).T
        wanted_hz, latest = self._forecaster.at(samples, tracks, times_us)
        for row, (_, time_us, course, clock) in enumerate(due):
            battery = math.nan if self._battery is None else latest[row, self._battery]
            scale = self._scale(battery, backlog_s + _uplink_delay_s(course, clock, time_us))
            rates_hz = {
                sensor: self._follow(course, sensor, wanted, scale)
                for sensor, wanted in zip(self.sensors, wanted_hz[row].tolist(), strict=True)
                if not math.isnan(wanted)
            }
            if rates_hz != course.rates_hz or (rates_hz and self._is_stale(course, time_us)):
                course.rates_hz, course.said_us = rates_hz, time_us
                course.unsent = Advice(timestamp=time_us / US_PER_S, valid_s=self._valid_s, rates_hz=rates_hz)
            course.considered_us, course.newest_us = time_us, clock.newest_us

    def _is_stale(self, course: Course, time_us: int) -> bool:
        return time_us - course.said_us >= self._valid_s / REFRESHES_PER_VALIDITY * US_PER_S

    def _scale(self, battery: float, backlog_s: float) -> float:
        settings = self._settings
        left = (battery - settings.battery_empty) / (settings.battery_low - settings.battery_empty)
        for_battery = SCALE_ON_EMPTY_BATTERY ** (1 - max(left, 0)) if left < 1 else 1.0
        return float(for_battery * max(1 / (1 + backlog_s / self._max_silence_s), SCALE_AT_WORST_BACKLOG))

    def _follow(self, course: Course, sensor: str, wanted_hz: float, scale: float) -> float:
        lowest_hz, highest_hz = self._limits_hz.get(course.regime, self._limits_hz[None])[sensor]
        wanted_hz = min(wanted_hz, HYSTERESIS * highest_hz)
        level_hz = course.levels_hz.get(sensor, wanted_hz)
        level_hz += (wanted_hz - level_hz) * (1 if wanted_hz > self._jump * level_hz else self._smoothing)
        course.levels_hz[sensor] = level_hz

        scaled_hz = scale * min(level_hz, highest_hz)
        advised_hz = course.rates_hz.get(sensor, math.inf)
        is_close = advised_hz / HYSTERESIS <= scaled_hz <= advised_hz * HYSTERESIS
        if is_close and scaled_hz < highest_hz and lowest_hz <= advised_hz <= highest_hz:
            return advised_hz
        return min(max(float(f"{scaled_hz:.3g}"), lowest_hz), highest_hz)


def _limits_hz(config: Config, sensor: str, regime: str | None, grid_hz: float) -> tuple[float, float]:
    """A regime's limits replace the general ones, and a sensor's own hold in every regime."""
    settings = config.advice
    own = settings.sensors.get(sensor, Limits())
    now = Limits() if regime is None else settings.regimes[regime]
    lowest_hz = own.min_rate_hz or settings.min_rate_hz
    highest_hz = own.max_rate_hz or settings.max_rate_hz or max(grid_hz, lowest_hz or 0)
    lowest_hz = min(lowest_hz or max(1 / config.max_silence_s, MIN_RATE_HZ), highest_hz)
    floor_hz, ceiling_hz = lowest_hz if own.min_rate_hz else 0.0, own.max_rate_hz or math.inf
    if now.min_rate_hz:
        lowest_hz, highest_hz = now.min_rate_hz, max(highest_hz, now.min_rate_hz)
    if now.max_rate_hz:
        lowest_hz, highest_hz = min(lowest_hz, now.max_rate_hz), now.max_rate_hz
    return min(max(lowest_hz, floor_hz), ceiling_hz), min(max(highest_hz, floor_hz), ceiling_hz)


def _uplink_delay_s(course: Course, clock: VehicleClock, time_us: int) -> float:
    """How much later than at best the vehicle's samples now arrive."""
    offset_s = clock.heard_s - clock.newest_us / US_PER_S
    forgiven_s = FORGIVEN_S_PER_S * (time_us - course.considered_us) / US_PER_S
    course.least_offset_s = min(course.least_offset_s + forgiven_s, offset_s)
    return offset_s - course.least_offset_s
