"""Single channels, simulated or recorded, with samples hidden: what the default model learns from."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator

from telefill import plain
from telefill.arrays import US_PER_S, Bools, Floats, Ints
from telefill.channels import Channel, Schema
from telefill.default import Cells, gather
from telefill.samples import LAST, NEXT, Neighbours, Queries, Samples, Track
from telefill.trials import BRIDGED, trial
from telefill_ground.training.default.signals import sensed, simulated, spanning

Series: TypeAlias = tuple[Floats, Floats]  # times in steps, and values

LENGTH, CELLS_PER_SERIES = 800, 200
RECORDED_SHARE, TRIAL_SHARE = 0.25, 0.18
# Of the usual move. Where the plain method errs by less, a miss is weighed as if it erred by this.
SMALLEST_PLAIN_ERROR = 0.02
_ONE_CHANNEL = Schema({"value": Channel(kind="linear")})


class Lesson(NamedTuple):
    """Values are in each cell's own scale, as the model is given them."""

    cells: Cells
    truth: Floats
    weight: Floats  # makes the plain method's mean error 1, for each series, live and bridged


def series_of(schema: Schema, track: Track) -> list[Series]:
    """A flight's channels in their units of error, with angles unwrapped."""
    values = schema.usable(track.values)
    whole = ~np.isnan(values).any(1)
    time_us, values = track.time_us[whole], values[whole]
    unwrapped = schema.offset_of(values[1:], values[:-1]).cumsum(0)
    # Summing moves must not make a value differ from an earlier one that it repeats.
    linear = [channel.kind == "linear" for channel in schema.channels.values()]
    steps = (time_us[1:] - time_us[0]) / np.median(np.diff(time_us))
    return [(steps, column) for column in np.where(linear, values[1:], unwrapped).T[~schema.discrete]]


def draw(rng: Generator, recorded: Sequence[Series], count: int) -> Lesson:
    tracks, asked, whole = [], [], []
    for number in range(count):
        real = rng.random() < RECORDED_SHARE
        time, values = _excerpt(rng, recorded) if real else simulated(rng, LENGTH)
        values = (values - values[0]) * rng.choice([-1, 1]) / (np.abs(np.diff(values)).mean() + 1e-300)
        values = values.round(5)  # as no sensor reports the last of a decay
        kept = _kept(rng, len(time))
        kept[0], kept[1], kept[-1] = True, False, True
        time_us = np.rint(time * US_PER_S).astype(np.int64)
        tracks.append(Track(time_us[kept], values[kept, None]))
        rows = rng.choice(np.flatnonzero(~kept), CELLS_PER_SERIES)
        asked.append([np.full(len(rows), number), time_us[rows], values[rows]])
        whole.append(np.pad(values, (0, LENGTH - len(values)), "symmetric"))
    track, time_us, truth = (np.concatenate(each) for each in zip(*asked, strict=True))

    # Live rows, rows that see every later sample, and rows that see a few.
    ahead = rng.choice([0, 1e4, np.nan], len(track), p=[0.4, 0.47, 0.13])
    ahead = np.where(np.isnan(ahead), 60 ** rng.random(len(track)), ahead)
    queries = Queries(track, time_us, time_us + np.rint(ahead * US_PER_S).astype(np.int64))
    near = Samples(_ONE_CHANNEL, tracks).around(queries, np.empty(0))
    # The guard's trials have a shape of their own, and say nothing of a model that never met it.
    tried = near.bridged & near.present[0] & (rng.random((len(track), 1)) < TRIAL_SHARE)
    other, withheld = trial(near, BRIDGED)
    truth = np.where(tried[:, 0], withheld[:, 0], truth - near.origin[:, 0])
    near = replace(
        near,
        present=np.where(tried, other.present, near.present),
        offset_s=np.where(tried, other.offset_s, near.offset_s),
        local=np.where(tried, other.local, near.local),
    )
    anchor = plain.estimates(near)[plain.PCHIP]

    group = 3 * track + near.bridged[:, 0] + tried[:, 0]
    sums = np.bincount(group, _errors_elsewhere(rng, np.stack(whole), track, near))
    plain_error = sums / np.maximum(np.bincount(group), 1)
    cells = gather(near, anchor, np.ones(anchor.shape, bool))
    weight = cells.scale / np.maximum(plain_error, SMALLEST_PLAIN_ERROR)[group[cells.places]]
    return Lesson(cells, truth[cells.places] / cells.scale, weight)


def _errors_elsewhere(rng: Generator, series: Floats, track: Ints, near: Neighbours) -> Floats:
    """[cells] the mean error of a straight line, or of holding, over like gaps elsewhere in the series.

    Weighing by the hidden cells' own errors would favour the draws in which nothing happened.
    """
    behind = np.rint(-near.offset_s[LAST, :, 0]).clip(1, LENGTH // 2 - 1).astype(int)
    ahead = np.rint(near.offset_s[NEXT, :, 0]).clip(1, LENGTH // 2 - 1).astype(int)
    share = behind / (behind + ahead) * near.bridged[:, 0]
    row = track * LENGTH + behind + (rng.random((4, len(track))) * (LENGTH - behind - ahead)).astype(int)
    before, now, after = series.take(row - behind), series.take(row), series.take(row + ahead)
    errors: Floats = np.abs(now - before - share * (after - before)).mean(0)
    return errors


def _excerpt(rng: Generator, recorded: Sequence[Series]) -> Series:
    """Perhaps slower, reversed, or through a worse sensor."""
    time, values = recorded[int(rng.integers(len(recorded)))]
    stride = rng.choice([1, 1, 1, 1, 2, 3, 5])
    start = rng.integers(max(len(time) - LENGTH * stride, 0) + stride)
    rows = slice(start, start + LENGTH * stride, stride)
    time, values = time[rows] / stride, values[rows]
    if rng.random() < 0.25:
        time, values = time[-1] - time[::-1], values[::-1]
    return time, sensed(rng, values) if rng.random() < 0.3 else values


def _kept(rng: Generator, length: int) -> Bools:
    """Which samples arrive: at one rate, at rates that change, between outages, or at random."""
    rows, pattern = np.arange(length), rng.random()
    if pattern < 0.36:
        stride = rng.choice([2, 2, 2, 3, 4, 5, 5, 7, 10]) if rng.random() < 0.85 else rng.integers(11, 51)
        kept = (rows + rng.integers(stride)) % stride == 0
    elif pattern < 0.54:
        span = rng.integers(20, 160, length // 20).cumsum().searchsorted(rows)
        strides = rng.choice([1, 2, 2, 3, 4, 5, 5, 8, 10, 10, 15], length // 20)
        kept = (rows + rng.integers(120, size=len(strides))[span]) % strides[span] == 0
    elif pattern < 0.88:
        # A fast sensor's outage can last hundreds of its intervals.
        longest = spanning(rng, 6, 40) if rng.random() < 0.93 else spanning(rng, 40, 400)
        spans = rng.uniform([4, longest / 3], [40, longest], (length // 6, 2)).cumsum()
        kept = spans.searchsorted(rows) % 2 == 0
        kept &= rows % rng.choice([1, 1, 1, 1, 1, 2, 3]) == 0
    else:
        kept = rng.random(length) < spanning(rng, 0.04, 0.8) ** rng.choice([1, 0.1])
    arrived: Bools = kept
    return arrived
