"""How fast each sensor would have to be read, from what the filler expects of its next reading."""

from typing import NamedTuple

import numpy as np

from telefill.arrays import US_PER_S, Floats, Ints
from telefill.filler import Filler
from telefill.samples import BEFORE, LAST, TOLERANCE, Neighbours, Queries, Samples

# Chosen on training flights (see docs/advice.md). An error of one tolerance asks for GAIN samples a step.
GAIN = 0.42
TURN_WEIGHT, SURPRISE_WEIGHT = 1.0, 0.6
# One sensor's manoeuvre is likely to reach the others, so each is read at least this much as fast.
SYMPATHY = 0.2
# Without a model, surprise is all there is.
GAIN_OF_SURPRISE_ALONE = 0.7
FEWEST_SAMPLES = 3


class Forecast(NamedTuple):
    wanted_hz: Floats  # [rows, sensors], before any limit; NaN where a sensor is not to be advised
    latest: Floats  # [rows, channels], NaN where a channel has not been heard


class Forecaster:
    """Only sensors that have a tolerance are forecast."""

    def __init__(self, filler: Filler) -> None:
        self._filler, schema = filler, filler.schema
        self.step_s = filler.model.manifest.step_s if filler.model else 1 / filler.grid.rate_hz
        columns: dict[str, list[int]] = {}
        for column, channel in enumerate(schema.channels.values()):
            if channel.tolerance is not None and channel.kind != "discrete":
                columns.setdefault(str(channel.sensor), []).append(column)
        self.sensors = list(columns)
        self._columns = [column for members in columns.values() for column in members]
        self._starts = np.cumsum([0, *map(len, columns.values())])[:-1]
        self._tolerances = np.array([channel.tolerance or 1e-30 for channel in schema.channels.values()])

    def at(self, samples: Samples, track: Ints, time_us: Ints) -> Forecast:
        """From the samples up to `time_us`."""
        ahead_us = time_us + round(self.step_s * US_PER_S)
        near = samples.around(Queries(track, ahead_us, time_us), self._filler.context_us)
        wanted_hz = self._expected_error(near, ahead_us) / self._tolerances / self.step_s
        ready = near.present[BEFORE - FEWEST_SAMPLES]
        if near.marks is not None:
            ready = ready & (near.marks[TOLERANCE, 0] == 0)  # a sampler needs every reading
        wanted_hz = np.where(ready, wanted_hz, np.nan)[:, self._columns]
        latest = np.where(near.present[LAST], near.origin, np.nan)
        wanted_hz = np.fmax.reduceat(wanted_hz, self._starts, axis=1)
        fastest_hz = np.minimum(np.fmax.reduce(wanted_hz, axis=1, keepdims=True), 1 / self.step_s)
        return Forecast(np.hypot(wanted_hz, SYMPATHY * fastest_hz), latest)

    def _expected_error(self, near: Neighbours, time_us: Ints) -> Floats:
        """[rows, channels] over one step, times the gain."""
        length = self._filler.schema.length
        steps = near.offset_s[:BEFORE] / self.step_s
        widths = np.diff(steps, axis=0)
        slopes = np.diff(near.local[:BEFORE], axis=0) / np.maximum(widths, 1e-9)
        # How far each sample lay from the line between its neighbours. Errors grow with the root of time.
        reach = widths[1:] * widths[:-1] / np.maximum(widths[1:] + widths[:-1], 1e-9)
        surprise = length(np.diff(slopes, axis=0)) * reach / np.sqrt(np.maximum(reach, 0.5))

        # The model sees every sensor, so a stick or a tilt raises its doubt about what follows from them.
        prediction = self._filler.candidates(near, time_us)[1]
        age = np.maximum(-steps[LAST], 1.0)
        turn = length(prediction.estimate + slopes[-1] * steps[LAST])
        squares = (
            length(prediction.std) ** 2 + (TURN_WEIGHT * turn) ** 2 + (SURPRISE_WEIGHT * surprise[-1]) ** 2
        )
        alone = GAIN_OF_SURPRISE_ALONE * np.sqrt(np.square(surprise).mean(0))
        error: Floats = np.where(np.isnan(squares), alone, GAIN * np.sqrt(squares / age))
        return error
