"""The recent samples of one live segment."""

import math
from array import array
from bisect import bisect_left
from collections.abc import Collection, Sequence

import numpy as np

from telefill.channels import Schema
from telefill.samples import BEFORE, MARK_SIZE, Track
from telefill.sampling.bounded import Mark
from telefill.wire import Value


class Buffer:
    """A table of one row per instant. Python's arrays take single samples faster than numpy's."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.times_us = array("q")
        self.labels: dict[float, Value] = {}  # what the numbers in discrete cells stand for
        self._cells = array("d")
        self._blank = array("d", [math.nan] * width)
        self._marks = array("d")  # empty until a sampler's sample comes
        self._labels_made = 0
        self._rows_after_trim = 0

    def __len__(self) -> int:
        return len(self.times_us)

    def add(
        self,
        time_us: int,
        columns: Sequence[int],
        values: Sequence[Value],
        marks: Sequence[Mark] | None,
        discrete: Collection[int],
    ) -> bool:
        """Store a sample. False if it repeats a time that a channel already has: the first one stays."""
        times, cells = self.times_us, self._cells
        row = bisect_left(times, time_us)
        start = row * self.width
        if row == len(times) or times[row] != time_us:
            times.insert(row, time_us)
            cells[start:start] = self._blank
            if self._marks:
                self._marks[start * MARK_SIZE : start * MARK_SIZE] = array("d", [0.0]) * (
                    self.width * MARK_SIZE
                )
        if marks:
            if not self._marks:
                self._marks = array("d", bytes(len(cells) * MARK_SIZE * cells.itemsize))
            for column, mark in zip(columns, marks, strict=True):
                if math.isnan(cells[start + column]):
                    self._marks[(start + column) * MARK_SIZE : (start + column + 1) * MARK_SIZE] = array(
                        "d", mark
                    )
        fresh = True
        for column, value in zip(columns, values, strict=True):
            if cells[start + column] == cells[start + column]:
                fresh = False
            elif column in discrete:
                cells[start + column] = self._label(value)
            elif not isinstance(value, str):  # text may have waited while its channel turned out numeric
                cells[start + column] = value
        return fresh

    def newest_row_is_complete(self) -> bool:
        return not math.isnan(sum(self._cells[-self.width :]))

    def whole_row_at(self, time_us: int) -> "array[float] | None":
        """Every channel's sample of that very time, unless one is missing or a sampler has marked any."""
        row = bisect_left(self.times_us, time_us)
        if self._marks or row == len(self.times_us) or self.times_us[row] != time_us:
            return None
        cells = self._cells[row * self.width : (row + 1) * self.width]
        return None if math.isnan(sum(cells)) else cells

    def track(self) -> Track:
        marks = np.array(self._marks).reshape(-1, self.width, MARK_SIZE) if self._marks else None
        return Track(np.array(self.times_us), np.array(self._cells).reshape(-1, self.width), marks)

    def adapt(self, before: Schema, schema: Schema) -> None:
        """Make room for channels that were added, and convert those whose guessed kind was wrong."""
        times_us, values, marks = self.track()
        for column in np.flatnonzero(before.discrete != schema.discrete[: self.width]):
            convert = self._label if schema.discrete[column] else self._number
            values[:, column] = [
                cell if math.isnan(cell) else convert(cell) for cell in values[:, column].tolist()
            ]
        padding = [(0, 0), (0, len(schema) - self.width)]
        marks = None if marks is None else np.pad(marks, [*padding, (0, 0)])
        self._set(Track(times_us, np.pad(values, padding, constant_values=np.nan), marks))
        self.width, self._blank = len(schema), array("d", [math.nan] * len(schema))

    def has_grown(self) -> bool:
        return len(self.times_us) > 1.3 * self._rows_after_trim + 8

    def trim(self, before_us: int, schema: Schema) -> None:
        """Forget older rows, except each channel's last few samples: later rows still use those."""
        times_us, values, marks = self.track()
        old = bisect_left(self.times_us, before_us)
        sampled = schema.sampled(values[:old])[:, ::-1]
        kept = np.ones(len(times_us), bool)
        kept[:old] = np.flip((sampled & (sampled.cumsum(1) <= BEFORE)).any(0))
        kept[-1] = True
        self._set(Track(times_us[kept], values[kept], None if marks is None else marks[kept]))
        self._rows_after_trim = len(self.times_us)
        if self.labels:
            in_use = set(values[kept][:, schema.discrete].ravel().tolist())
            self.labels = {number: label for number, label in self.labels.items() if number in in_use}

    def _set(self, track: Track) -> None:
        self.times_us, self._cells = array("q", track.time_us.tobytes()), array("d", track.values.tobytes())
        self._marks = array("d", b"" if track.marks is None else track.marks.tobytes())

    def _number(self, label: float) -> float:
        value = self.labels[label]
        return math.nan if isinstance(value, str) else value

    def _label(self, value: Value) -> int:
        self._labels_made += 1
        self.labels[self._labels_made] = value
        return self._labels_made
