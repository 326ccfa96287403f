"""Benching the default model in a file as a stream would."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from telefill.arrays import Bools, Ints, microseconds
from telefill.filler import Filler
from telefill.samples import Queries, Samples, Track
from telefill.tally import Tally, judged_rows, stretch_bounds
from telefill.trials import MODES, default_scores

# What bounds the cost in a long file: every second stretch is judged after this many, then every third.
FULLY_JUDGED_STRETCHES = 200


class Guard:
    """The verdicts that a stream would reach on a file's tracks, taken as one vehicle's."""

    def __init__(
        self, filler: Filler, samples: Samples, tracks: Sequence[Track], modes: Sequence[int] = MODES
    ) -> None:
        self._filler, self._samples, self._modes = filler, samples, modes
        # A stream never hears of an empty row.
        judged = tracks if filler.default else ()
        self._times_us = [track.time_us[~np.isnan(track.values).all(1)] for track in judged]

    def benched(self, queries: Queries, delay_s: float) -> Bools | None:
        """[rows, live or bridged, channels] where the model is not to be used, as known that much later."""
        if not (changes := self._changes):
            return None
        benched = np.zeros((len(queries.track), *changes[0][2].shape), bool)
        latest = np.full(len(queries.track), -1)
        for number, (track, time_us, _) in enumerate(changes):
            later = (queries.track == track) & (queries.time_us > time_us - microseconds(delay_s))
            latest[later | (queries.track > track)] = number
        for number in np.unique(latest[latest >= 0]).tolist():
            benched[latest == number] = changes[number][2]
        return benched

    @cached_property
    def _changes(self) -> list[tuple[int, int, Bools]]:
        """Each new verdict, after the track and the time at which it is reached."""
        stretches = [
            (track, times_us[judged_rows(bounds)], int(times_us[bounds[1]]))
            for track, times_us, bounds in self._judged()
        ]
        if not stretches:
            return []
        sizes = [len(times_us) for _, times_us, _ in stretches]
        stretch = np.arange(len(sizes)).repeat(sizes)
        track = np.array([track for track, _, _ in stretches])[stretch]
        time_us = np.concatenate([times_us for _, times_us, _ in stretches])
        sums = np.zeros((len(sizes), 3, 2, len(self._filler.schema)))
        failed_rows = self._filler.health.failed_rows  # a trial is none of the file's rows
        for rows in self._filler.batches(len(track)):
            scores = default_scores(self._filler, self._samples, track[rows], time_us[rows], self._modes)
            numbers, starts = np.unique(stretch[rows], return_index=True)
            sums[numbers] += np.add.reduceat(scores, starts, axis=1).swapaxes(0, 1)
        self._filler.health.failed_rows = failed_rows

        tally, grid, changes = Tally(self._filler), self._filler.grid, []
        for (number, _, end_us), scores in zip(stretches, sums, strict=True):
            before = tally.losing
            tally.add(*scores)
            if (tally.losing != before).any():
                # A stream judges a stretch just after the first tick that knows it to be whole.
                changes.append((number, grid.time_us(grid.last_until(end_us - 1) + 1), tally.losing))
        return changes

    def _judged(self) -> list[tuple[int, Ints, tuple[int, int]]]:
        every = [
            (track, times_us, bounds)
            for track, times_us in enumerate(self._times_us)
            if len(times_us)
            for bounds in pairwise(stretch_bounds(times_us.data, int(times_us[0]), len(times_us) - 1))
        ]
        return [
            each
            for count, each in enumerate(every, 1)
            if count % math.ceil(count / FULLY_JUDGED_STRETCHES) == 0
        ]
