"""The charts of results: errors by gap and delay, traces, and bytes against error."""

from collections.abc import Sequence

import numpy as np

from telefill import plain
from telefill.arrays import US_PER_S, Floats
from telefill.filler import Rows
from telefill.graph import BAND_STDS
from telefill_ground.evaluation.charts import Chart, Series, band, chart
from telefill_ground.evaluation.gaps import METHODS, MIDDLE_STRIDE, Gaps
from telefill_ground.evaluation.results import LinkResult, QuantityResult, Trial
from telefill_ground.evaluation.study import Study, Subject
from telefill_ground.evaluation.summary import middle_trials
from telefill_ground.evaluation.wording import duration, with_unit

READINGS_IN_A_TRACE = 8 * MIDDLE_STRIDE + 1


def bytes_against_error(curve: Sequence[LinkResult]) -> Chart:
    size = np.array([point.mb_per_hour for point in curve])
    worst, mean = np.array([[point.worst_error, point.mean_error] for point in curve]).T
    chosen = np.array([point.scale == 1 for point in curve])
    series = [
        Series("chosen", "dots", size[chosen], worst[chosen]),
        Series("linear", "joined dots", size, worst),
        Series("telefill", "joined dots", size, mean),
    ]
    return chart("Error, in tolerances", "MB an hour", series, from_zero=True)


def error_charts(quantity: QuantityResult) -> list[Chart]:
    title = "Share of wrong values" if quantity.kind == "discrete" else with_unit("Mean error", quantity.unit)
    charts = []
    if dense := [each for each in quantity.trials if each.situation == "dense"]:
        charts.append(_errors(f"{title} by gap", "gap (s)", [each.gap_s for each in dense], dense))
    if delayed := middle_trials(quantity):
        x_label = f"delay (s), with gaps of {duration(delayed[0].gap_s)}"
        charts.append(_errors(f"{title} by delay", x_label, [each.delay_s for each in delayed], delayed))
    return charts


def _errors(title: str, x_label: str, x: list[float], trials: Sequence[Trial]) -> Chart:
    series = [
        Series(method, "joined dots", np.array(x), np.array([each.errors[method].mean for each in trials]))
        for method in reversed(METHODS)
    ]
    return chart(title, x_label, series, from_zero=True)


class Traces:
    """Each is from the middle of the stretch with most readings, and so not picked for its looks."""

    def __init__(self, study: Study) -> None:
        self._study, self._gaps = study, Gaps(study)
        self._hiding = self._gaps.keeping_every(MIDDLE_STRIDE)
        self._filled: dict[bytes, tuple[Rows, Floats]] = {}  # the channels of one sensor share their rows

    def of(self, subject: Subject) -> Chart:
        gaps, column = self._gaps, subject.column
        rows = np.flatnonzero(~np.isnan(gaps.truth[:, column]))
        rows = rows[gaps.track_of_row[rows] == np.bincount(gaps.track_of_row[rows]).argmax()]
        start = max(len(rows) - READINGS_IN_A_TRACE, 0) // 2 // MIDDLE_STRIDE * MIDDLE_STRIDE
        rows = rows[start : start + READINGS_IN_A_TRACE]
        if (key := rows.tobytes()) not in self._filled:
            self._filled[key] = gaps.fill(self._hiding, rows, self._study.config.stream_delay_s())
        filled, rivals = self._filled[key]

        truth, ours, linear = (
            self._drawn(subject, each, gaps.truth[rows])
            for each in (gaps.truth[rows], filled.values, rivals[plain.LINEAR])
        )
        time_s = (gaps.time_us[rows] - gaps.time_us[rows[0]]) / US_PER_S
        reach, kept = BAND_STDS * filled.std[:, column], ~self._hiding.hidden[rows, column]
        series = [
            band("band", time_s, ours - reach, ours + reach),
            *([] if subject.kind == "discrete" else [Series("linear", "line", time_s, linear)]),
            Series("truth", "line", time_s, truth),
            Series("telefill", "line", time_s, ours),
            Series("kept", "dots", time_s[kept], truth[kept]),
        ]
        titles = {
            "position": "Distance from the start",
            "quaternion": "Turn from the start",
            "discrete": "State",
        }
        return chart(with_unit(titles.get(subject.kind, "Value"), subject.unit), "time (s)", series)

    def _drawn(self, subject: Subject, values: Floats, truth: Floats) -> Floats:
        """One number a row, in the unit that the band is in."""
        schema, column = self._study.schema, subject.column
        truth = np.nan_to_num(truth)
        if subject.kind in ("position", "quaternion"):
            start = np.broadcast_to(truth[0], truth.shape)
            moved = schema.error(np.where(np.isnan(values), start, values), start)[:, column]
            return np.where(np.isnan(values[:, column]), np.nan, moved)
        # Adding up the shortest steps keeps an angle continuous through north.
        steps = schema.offset_of(truth, np.vstack([truth[:1], truth[:-1]]))[:, column]
        drawn: Floats = truth[0, column] + steps.cumsum() + schema.offset_of(values, truth)[:, column]
        return drawn
