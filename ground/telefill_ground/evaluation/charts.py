"""Laying out a chart for the page's inline SVG.

The browser draws the text, so names in any script stay readable, searchable text, and a hundred charts
cost milliseconds where a plotting library's would cost seconds.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from telefill.arrays import Floats
from telefill_ground.evaluation.wording import number

WIDTH, HEIGHT = 360, 200
TOP, RIGHT, BOTTOM = 10, 16, 38
DIGIT_WIDTH = 6.6
MOST_DIGITS = 12

Shape = Literal["line", "dots", "joined dots", "area"]


class Series(NamedTuple):
    style: str  # a class of the page's
    shape: Shape
    x: Floats
    y: Floats  # NaN breaks a line


class Tick(NamedTuple):
    place: float
    label: str


class Chart(NamedTuple):
    title: str
    x_label: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    paths: list[tuple[str, str]]  # classes, and SVG's path data
    left: float
    right: float = WIDTH - RIGHT
    bottom: float = HEIGHT - BOTTOM
    width: float = WIDTH
    height: float = HEIGHT


def chart(title: str, x_label: str, series: Sequence[Series], *, from_zero: bool = False) -> Chart:
    xs, ys = (np.concatenate([getattr(each, axis) for each in series]) for axis in "xy")
    y_low, y_high = _range(np.append(ys, 0.0) if from_zero else ys)
    y_marks = np.asarray(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(y_low, y_high))
    y_labels = _labels(y_marks)
    left = round(max(12 + DIGIT_WIDTH * max(map(len, y_labels)), 34), 1)
    x_low, x_high = _range(xs)
    x_marks = np.asarray(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(x_low, x_high))
    x_marks = x_marks[(x_marks >= x_low) & (x_marks <= x_high)]
    if max(map(len, _labels(x_marks)), default=0) > 5:
        x_marks = x_marks[::2]

    def across(x: Floats) -> Floats:
        return np.asarray(np.interp(x, [x_low, x_high], [left, WIDTH - RIGHT])).round(1)

    def up(y: Floats) -> Floats:
        return np.asarray(np.interp(y, y_marks[[0, -1]], [HEIGHT - BOTTOM, TOP])).round(1)

    paths = [
        (f"{each.style} {shape}", _path(shape, across(each.x), up(each.y)))
        for each in series
        for shape in (("line", "dots") if each.shape == "joined dots" else (each.shape,))
    ]
    x_ticks = list(map(Tick, across(x_marks).tolist(), _labels(x_marks)))
    return Chart(title, x_label, x_ticks, list(map(Tick, up(y_marks).tolist(), y_labels)), paths, left)


def band(style: str, x: Floats, low: Floats, high: Floats) -> Series:
    known = ~np.isnan(low + high)
    return Series(
        style, "area", np.append(x[known], x[known][::-1]), np.append(low[known], high[known][::-1])
    )


def _range(values: Floats) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
    if high - low > 1e-10 * max(abs(low), abs(high), 1e-20):
        return low, high
    return (low - abs(low) / 10, high + abs(high) / 10) if abs(low) > 1e-20 else (0.0, 1.0)


def _labels(marks: Floats) -> list[str]:
    """With as few digits as spell them exactly; a latitude needs many."""
    step = float(np.ptp(marks)) / (len(marks) - 1) if len(marks) > 1 else 0.0
    if not step:
        return [number(mark, 7) for mark in marks.tolist()]
    digits = min(int(np.log10(np.abs(marks).max() / step)) + 3, MOST_DIGITS)
    return [number(mark if abs(mark) > step / 100 else 0.0, digits) for mark in marks.tolist()]


def _path(shape: str, x: Floats, y: Floats) -> str:
    steps, drawing = [], False
    for across, up in zip(x.tolist(), y.tolist(), strict=True):
        if up == up:
            # A line of no length shows as its round cap.
            steps.append(
                f"M{across:g} {up:g}h0" if shape == "dots" else f"{'L' if drawing else 'M'}{across:g} {up:g}"
            )
        drawing = up == up
    return "".join(steps)
