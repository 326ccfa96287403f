"""A bound on the memory that training takes, however many hours of logs it is given."""

import logging
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from telefill.table import has_value
from telefill_ground.logs import Log
from telefill_ground.training.sharing import GOLDEN_RATIO

# Of 20 channels, that is about as many rows as ten minutes on two cores can draw.
MOST_CELLS = 40_000_000
# An autopilot's log is mostly empty cells, which teach nothing but take as much room.
MOST_CELLS_WITH_EMPTY = 120_000_000
FEWEST_SAMPLES = 1000  # of a log's median column; a stretch any shorter would be mostly edges
LARGEST_LOAD = 0.25  # that those may claim, so that several logs always fit
_SHRINKING = 0.85

log = logging.getLogger(__name__)


class _Excerpt:
    """One unbroken stretch of a log."""

    def __init__(self, whole: Log) -> None:
        self.log = replace(whole, time=replace(whole.time, cells=whole.time.cells.clear()))
        self.rows = self.whole_rows = len(whole.table.time_s)
        shares = np.array([has_value(column).mean() for column in whole.table.columns.values()])
        self._row_load = max(shares.sum() / MOST_CELLS, max(len(shares), 1) / MOST_CELLS_WITH_EMPTY)
        usual = np.median(shares[shares > 0]) if shares.any() else 1
        self.fewest_rows = int(min(FEWEST_SAMPLES / usual, LARGEST_LOAD / self._row_load))

    @property
    def load(self) -> float:
        """Its share of all that may be held."""
        return float(self.rows * self._row_load)

    def shrink(self, share: float) -> None:
        """Where it lies follows from the log's length, so that two copies of a flight stay copies."""
        if (rows := max(int(self.whole_rows * share), self.fewest_rows)) < self.rows:
            place = self.whole_rows * GOLDEN_RATIO % 1
            start = int(place * (self.whole_rows - rows)) - int(place * (self.whole_rows - self.rows))
            self.log = replace(self.log, table=self.log.table.take(np.arange(start, start + rows)))
            self.rows = rows


def within_bounds(logs: Iterable[Log]) -> list[Log]:
    """Reads one log at a time. Past the limits, each keeps a stretch, the same share of all.

    Where even the shortest stretches are too much, only every so many logs are kept. They lose their
    time columns' spelling, so they are for training alone.
    """
    kept: dict[int, _Excerpt] = {}
    share, stride, rows_read, load = 1.0, 1, 0, 0.0
    for number, new in enumerate(map(_Excerpt, logs)):
        rows_read += new.rows
        if number % stride:
            continue
        new.shrink(share)
        kept[number], load = new, load + new.load
        while load > 1:
            if _can_shrink(kept.values()):
                share *= _SHRINKING
            else:
                stride *= 2
            kept = {place: each for place, each in kept.items() if place % stride == 0}
            for each in kept.values():
                each.shrink(share)
            load = sum(each.load for each in kept.values())
    if (rows := sum(each.rows for each in kept.values())) < rows_read:
        log.info(
            "the logs have %s rows, more than training holds; keeping %s, as a stretch of %s",
            *(f"{rows_read:,}", f"{rows:,}", "each log" if stride == 1 else f"one log in {stride}"),
        )
    return [each.log for each in kept.values()]


def _can_shrink(excerpts: Iterable[_Excerpt]) -> bool:
    return any(each.rows > each.fewest_rows for each in excerpts)
