"""A look at the logs themselves: time plots, histograms and the correlation matrix."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from telefill.arrays import US_PER_S, Floats
from telefill_ground.evaluation import excerpts
from telefill_ground.evaluation.charts import Chart, Series, chart
from telefill_ground.evaluation.study import Study
from telefill_ground.evaluation.wording import with_unit

SPANS_IN_A_TIME_PLOT, BINS, CORRELATED_ROWS = 200, 40, 5000


class Exploration(NamedTuple):
    pairs: list[tuple[Chart, Chart]]  # each channel's time plot and histogram
    names: list[str]
    correlations: list[list[float | None]]


def explore(study: Study, columns: Sequence[int], most_correlated: int) -> Exploration:
    schema, joined = study.schema, excerpts.joined(study.stretches)
    usable = schema.usable(joined.values)
    time_us, values, _ = study.longest.track
    time_s, whole = (time_us - time_us[0]) / US_PER_S, schema.usable(values)
    pairs = []
    for column in columns:
        name = with_unit(schema.names[column], schema.channels[schema.names[column]].unit)
        pairs.append((_time_plot(name, time_s, whole[:, column]), _histogram(name, usable[:, column])))

    # A wrapped angle or a quaternion's part has no linear correlation to speak of.
    linear = [
        each for each in columns if schema.channels[schema.names[each]].kind not in ("angle", "quaternion")
    ]
    linear = linear[:most_correlated]
    # Sensors with their own times meet by holding each one's last reading.
    rows = np.where(np.isnan(usable[:, linear]), 0, np.arange(len(usable))[:, None])
    held = usable[np.maximum.accumulate(rows)[:: len(rows) // CORRELATED_ROWS + 1], linear]
    return Exploration(pairs, [schema.names[each] for each in linear], _correlations(held))


def _time_plot(name: str, time_s: Floats, values: Floats) -> Chart:
    rows = np.flatnonzero(~np.isnan(values))
    if len(rows) > 2 * SPANS_IN_A_TIME_PLOT:
        # Each span's extremes, so that no spike is lost.
        spans = np.array_split(rows, SPANS_IN_A_TIME_PLOT)
        rows = np.unique([span[[values[span].argmin(), values[span].argmax()]] for span in spans])
    unit, size_s = ("min", 60) if time_s[-1] > 600 else ("s", 1)
    return chart(name, f"time ({unit})", [Series("data", "line", time_s[rows] / size_s, values[rows])])


def _histogram(name: str, values: Floats) -> Chart:
    values = values[~np.isnan(values)]
    low, high = (values.min(), values.max()) if len(values) else (0.0, 0.0)
    width = max(high - low, 1e-6 * max(abs(low), 1e-6)) / BINS
    counts = np.bincount(((values - low) / width).astype(int).clip(0, BINS - 1), minlength=BINS)
    heights = np.pad((100 * counts / max(len(values), 1)).repeat(2), 1)
    outline = Series("data", "area", (low + width * np.arange(BINS + 1)).repeat(2), heights)
    return chart(name, "value", [outline], from_zero=True)


def _correlations(values: Floats) -> list[list[float | None]]:
    """Pearson's, over the rows that each pair shares. None where one of the two stands still."""

    def of_pair(first: Floats, second: Floats) -> float | None:
        pair = np.stack([first, second])[:, ~np.isnan(first + second)]
        return float(np.corrcoef(pair)[0, 1]) if pair.size and (np.ptp(pair, axis=1) > 1e-100).all() else None

    return [[of_pair(first, second) for second in values.T] for first in values.T]
