"""Choosing evenly spread parts of long logs, so that measuring them takes a bounded time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from telefill.arrays import US_PER_S
from telefill.samples import Track

MOST_READINGS, BRIEF_READINGS = 400_000, 70_000
# Where each sensor has its own rows, the empty cells cost time too: this many as much as a reading.
CELLS_IN_A_READING = 3
# Many excerpts see more of the flights, but each costs a sampler a fresh start.
MOST_EXCERPTS, FEWEST_EXCERPTS, SILENCES_IN_AN_EXCERPT = 24, 2, 30


class Stretch(NamedTuple):
    """Part of a flight on one unbroken clock. A discrete cell holds a place in its channel's labels."""

    flight: str
    track: Track
    labels: dict[int, list[object]]

    @property
    def readings(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.track.values)))

    @property
    def duration_s(self) -> float:
        """Its last row lasts as long as the others do."""
        rows = len(self.track.time_us)
        return float(np.ptp(self.track.time_us)) / US_PER_S * rows / max(rows - 1, 1)


def choose(stretches: Sequence[Stretch], max_silence_s: float, *, brief: bool = False) -> list[Stretch]:
    """A `brief` choice is for a measurement that is repeated several times."""
    sizes = [max(each.readings, each.track.values.size // CELLS_IN_A_READING) for each in stretches]
    size_per_s = sum(sizes) / sum(stretch.duration_s for stretch in stretches)
    wanted = size_per_s * SILENCES_IN_AN_EXCERPT * max_silence_s
    most = max(BRIEF_READINGS, wanted) if brief else MOST_READINGS
    if sum(sizes) <= most:
        return list(stretches)
    longest = np.clip(wanted, most / MOST_EXCERPTS, MOST_READINGS / FEWEST_EXCERPTS)
    pieces = []
    for stretch, size in zip(stretches, sizes, strict=True):
        count = int(np.ceil(size / longest))
        parts = np.array_split(stretch.track.time_us, count), np.array_split(stretch.track.values, count)
        pieces += [stretch._replace(track=Track(*part)) for part in zip(*parts, strict=True)]
    count = max(round(len(pieces) * most / sum(sizes)), 1)
    return [pieces[int((number + 0.5) * len(pieces) / count)] for number in range(count)]


def joined(stretches: Sequence[Stretch]) -> Track:
    """All of them end to end, on a clock of their own."""
    steps_us = [np.diff(each.track.time_us, prepend=each.track.time_us[0] - US_PER_S) for each in stretches]
    return Track(np.concatenate(steps_us).cumsum(), np.concatenate([each.track.values for each in stretches]))
