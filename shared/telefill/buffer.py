"""The recent samples of one live segment."""

import math
from array import array
from bisect import bisect_left
from collections.abc import Collection, Sequence

import numpy as np

from telefill.channels import Schema
from telefill.samples import BEFORE, Track
from telefill.wire import Value


class Buffer:
    """A table of one row per instant. Python's arrays take single samples faster than numpy's."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.times_us = array("q")
        self.labels: dict[float, Value] = {}  # what the numbers in discrete cells stand for
        self._cells = array("d")
        self._blank = array("d", [math.nan] * width)
        self._labels_made = 0
        self._rows_after_trim = 0

    def __len__(self) -> int:
        return len(self.times_us)

    def add(
        self, time_us: int, columns: Sequence[int], values: Sequence[Value], discrete: Collection[int]
    ) -> bool:
        """Store a sample. False if it repeats a time that a channel already has: the first one stays."""
        times, cells = self.times_us, self._cells
        row = bisect_left(times, time_us)
        start = row * self.width
        if row == len(times) or times[row] != time_us:
            times.insert(row, time_us)
            cells[start:start] = self._blank
        fresh = True
        for column, value in zip(columns, values, strict=True):
            if cells[start + column] == cells[start + column]:
                fresh = False
            elif column in discrete:
                self._labels_made += 1
                self.labels[self._labels_made] = value
                cells[start + column] = self._labels_made
            else:
                cells[start + column] = value  # type: ignore[assignment]  # only discrete values are text
        return fresh

    def newest_row_is_complete(self) -> bool:
        return not math.isnan(sum(self._cells[-self.width :]))

    def track(self) -> Track:
        return Track(np.array(self.times_us), np.array(self._cells).reshape(-1, self.width))

    def widen(self, width: int) -> None:
        """Make room for channels that were added to the schema."""
        cells = np.pad(self.track().values, ((0, 0), (0, width - self.width)), constant_values=np.nan)
        self.width, self._cells = width, array("d", cells.tobytes())
        self._blank = array("d", [math.nan] * width)

    def has_grown(self) -> bool:
        return len(self.times_us) > 1.3 * self._rows_after_trim + 8

    def trim(self, before_us: int, schema: Schema) -> None:
        """Forget older rows, except each channel's last few samples: later rows still use those."""
        times_us, values = self.track()
        old = bisect_left(self.times_us, before_us)
        sampled = ~np.isnan(schema.usable(values[:old]))[::-1]
        kept = np.ones(len(times_us), bool)
        kept[:old] = np.flip((sampled & (sampled.cumsum(0) <= BEFORE)).any(1))
        kept[-1] = True
        self.times_us, self._cells = array("q", times_us[kept].tobytes()), array("d", values[kept].tobytes())
        self._rows_after_trim = len(self.times_us)
        if self.labels:
            in_use = set(values[kept][:, schema.discrete].ravel().tolist())
            self.labels = {number: label for number, label in self.labels.items() if number in in_use}
