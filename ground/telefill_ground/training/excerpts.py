"""A bound on the memory that training takes, however many hours of logs it is given."""

import logging
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from telefill_ground.logs import Log

# Ten minutes on two cores draw about as many rows as this holds, of 20 channels.
MOST_CELLS = 40_000_000
FEWEST_ROWS = 1000  # of a log; a stretch any shorter would be mostly edges
_SHRINKING = 0.85
_GOLDEN_RATIO = 0.618034

log = logging.getLogger(__name__)


def within_bounds(logs: Iterable[Log]) -> list[Log]:
    """Reads one log at a time. Past MOST_CELLS, each keeps one unbroken stretch, the same share of all.

    Where even the shortest stretches are too much, the logs are thinned out too. They lose their time
    columns' spelling, so they are for training alone.
    """
    kept: dict[int, tuple[Log, int]] = {}  # by number, with the rows that each had
    share, stride, read, held = 1.0, 1, 0, 0
    for number, whole in enumerate(logs):
        read += _cells(whole)
        if number % stride == 0:
            rows = len(whole.table.time_s)
            kept[number] = replace(whole, time=replace(whole.time, cells=whole.time.cells.clear())), rows
            kept[number] = _stretch(*kept[number], share), rows
            held += _cells(kept[number][0])
        del whole
        while held > MOST_CELLS:
            if any(len(each.table.time_s) > FEWEST_ROWS for each, _ in kept.values()):
                share *= _SHRINKING
            else:
                stride *= 2
            for place in list(kept):
                each, rows = kept.pop(place)
                if place % stride == 0:
                    kept[place] = _stretch(each, rows, share), rows
            held = sum(_cells(each) for each, _ in kept.values())
    if held < read:
        log.info(
            "the logs have %s cells, more than training can use; keeping %.3g%%, as a stretch of %s",
            *(f"{read:,}", 100 * held / read, "each log" if stride == 1 else f"one log in {stride}"),
        )
    return [each for each, _ in kept.values()]


def _cells(flight: Log) -> int:
    return len(flight.table.time_s) * len(flight.table.columns)


def _stretch(flight: Log, whole_rows: int, share: float) -> Log:
    """Where it lies follows from the log's length, so that two copies of a flight stay copies."""
    rows, wanted = len(flight.table.time_s), max(int(whole_rows * share), FEWEST_ROWS)
    if wanted >= rows:
        return flight
    place = whole_rows * _GOLDEN_RATIO % 1
    start = int(place * (whole_rows - wanted)) - int(place * (whole_rows - rows))
    return replace(flight, table=flight.table.take(np.arange(start, start + wanted)))
