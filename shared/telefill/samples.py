"""Finding each channel's samples around any instant, by the same code for training and serving."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from telefill.arrays import US_PER_S, Bools, Floats, Ints
from telefill.channels import Schema

BEFORE = 6
AFTER = 4
NEIGHBOURS = BEFORE + AFTER
LAST, NEXT = BEFORE - 1, BEFORE
# What a sampler says of each sample (see `bounded.py`). All are zero for any other sample.
TOLERANCE, SPAN_US, ROUNDING_STD, SPACING_US = range(MARK_SIZE := 4)
_PLACES = np.arange(-BEFORE, AFTER)[:, None, None]
_ROWS_AT_ONCE, _CELLS_AT_ONCE = 16_384, 2**18  # so that hours of values are never copied whole

Columns: TypeAlias = slice | Ints


class Track(NamedTuple):
    """What one vehicle reported on one unbroken clock."""

    time_us: Ints  # [rows], strictly increasing, not empty
    values: Floats  # [rows, channels], NaN where nothing was sampled
    marks: Floats | None = None  # [rows, channels, MARK_SIZE]


class Queries(NamedTuple):
    """Rows to fill. Each may use its track's samples up to its horizon, and no later ones."""

    track: Ints
    time_us: Ints
    horizon_us: Ints

    def take(self, rows: slice | Ints) -> "Queries":
        return Queries(self.track[rows], self.time_us[rows], self.horizon_us[rows])


@dataclass(frozen=True)
class Neighbours:
    """The samples around each cell, oldest first. LAST is at or before the row's time, NEXT after it.

    A place with no sample repeats the nearest one that there is, and is not `present`.
    """

    present: Bools  # [NEIGHBOURS, rows, channels]
    offset_s: Floats  # [NEIGHBOURS, rows, channels], from the row's time
    local: Floats  # [NEIGHBOURS, rows, channels], from the origin, in units of error
    received: Floats  # [NEIGHBOURS, rows, channels], exactly as they came
    context: Floats  # [rows, channels, instants], straight lines through the samples, like `local`
    marks: Floats | None = None  # [MARK_SIZE, LAST and NEXT, rows, channels]

    @property
    def origin(self) -> Floats:
        origin: Floats = self.received[LAST]
        return origin

    @property
    def bridged(self) -> Bools:
        """Whether a sample lies on each side of the cell."""
        both: Bools = self.present[LAST] & self.present[NEXT]
        return both

    def restore(self, schema: Schema, local: Floats) -> Floats:
        """The values [rows, channels] at these local offsets."""
        values = self.origin + local
        for quantity in schema.special:
            quantity.restore(values, local, self.origin, self.received)
        return values

    def of_rows(self, rows: slice | Ints) -> "Neighbours":
        offset_s, local, received = (each[:, rows] for each in (self.offset_s, self.local, self.received))
        return Neighbours(self.present[:, rows], offset_s, local, received, self.context[rows])

    def of_channels(self, columns: Columns) -> "Neighbours":
        offset_s, local, received = (
            each[..., columns] for each in (self.offset_s, self.local, self.received)
        )
        return Neighbours(self.present[..., columns], offset_s, local, received, self.context[:, columns])


class Samples:
    """The samples of many tracks in flat arrays, ordered by channel, then track, then time."""

    def __init__(self, schema: Schema, tracks: Sequence[Track]) -> None:
        self.schema = schema
        row_counts = np.array([len(track.time_us) for track in tracks])
        self._end_row = row_counts.cumsum()
        self._first_row = self._end_row - row_counts
        time_us = np.concatenate([track.time_us for track in tracks])
        values = tracks[0].values if len(tracks) == 1 else np.concatenate([track.values for track in tracks])

        # Tracks, and then channels, lie end to end on one axis, so that one search serves them all.
        self._first_us, self._last_us = time_us[self._first_row], time_us[self._end_row - 1]
        ends = (self._last_us - self._first_us + 2).cumsum()
        self._shift_us = ends - 1 - self._last_us
        self._row_keys = time_us + self._shift_us.repeat(row_counts)
        self._channel_keys = np.arange(len(schema)) * float(ends[-1])

        sampled = np.empty(values.shape[::-1], bool)  # [channels, rows]
        for start in range(0, len(values), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            sampled[:, rows] = schema.sampled(values[rows])
        # How many samples come before each cell. The last column is where the next channel starts.
        counts = np.zeros((len(schema), len(time_us) + 1), np.int32 if values.size < 2**31 else np.int64)
        counts[:, 1:] = sampled
        counts.cumsum(dtype=counts.dtype, out=counts.reshape(-1))
        self._rank = counts.T  # [rows + 1, channels]
        per_channel = self._rank[-1] - self._rank[0]
        self.heard: Bools = per_channel > 0

        # The extra entry gives a channel with no samples something to point at.
        self._keys = np.empty(self._rank[-1, -1] + 1)
        self._received = np.empty_like(self._keys)
        self._keys[-1], self._received[-1] = len(schema) * float(ends[-1]), 0.0
        bounds = [*self._rank[0].tolist(), len(self._keys) - 1]
        step = max(_CELLS_AT_ONCE // len(time_us), 1)
        for start in range(0, len(schema), step):
            columns, places = (
                slice(start, start + step),
                slice(bounds[start], bounds[min(start + step, len(schema))]),
            )
            # Far faster than a mask, where sensors take turns.
            (cells,) = sampled[columns].ravel().nonzero()
            keys = self._channel_keys[columns, None] + self._row_keys.astype(float)
            self._keys[places], self._received[places] = keys.take(cells), values.T[columns].take(cells)
        self._unwrapped = self._received.copy()
        self._marks = None
        if any(track.marks is not None for track in tracks):
            marks = np.concatenate(
                [
                    np.zeros((*each.values.shape, MARK_SIZE)) if each.marks is None else each.marks
                    for each in tracks
                ]
            )
            self._marks = np.append(marks.T[:, sampled], np.zeros((MARK_SIZE, 1)), axis=1)
        series = [self._unwrapped[start:end] for start, end in pairwise(bounds)]
        for quantity in schema.special:
            quantity.unwrap(series)

    def around(self, queries: Queries, context_us: Floats, context_of: Columns = slice(None)) -> Neighbours:
        """Each query's neighbours, and the values at offsets `context_us` of the channels `context_of`."""
        track = queries.track
        # Each [rows, channels]: the place of the first sample, and of the next after these two times.
        times_us = np.array([queries.horizon_us, queries.time_us])
        inside_us = np.minimum(np.maximum(times_us, self._first_us[track] - 1), self._last_us[track])
        shift_us = self._shift_us[track]
        rows = self._row_keys.searchsorted(inside_us + shift_us, "right")
        first, end, following = self._rank[np.concatenate([self._first_row[track][None], rows])].astype(
            np.intp, order="C"
        )
        places = following + _PLACES
        present = (places >= first) & (places < end)
        heard = end > first
        first = np.where(heard, first, len(self._keys) - 1)
        last = np.where(heard, end - 1, first)
        np.minimum(np.maximum(places, first, out=places), last, out=places)

        now = (queries.time_us + shift_us)[:, None] + self._channel_keys
        offset_s = (self._keys.take(places) - now) * (heard / US_PER_S)
        unwrapped = self._unwrapped.take(places)
        origin = unwrapped[LAST]

        context = np.empty((*now.shape, 0))
        if len(context_us):
            lines = self._lines(now[:, context_of], context_us, first[:, context_of], last[:, context_of])
            lines -= origin[:, context_of, None]
            if isinstance(context_of, slice) and lines.shape[:2] == now.shape:
                context = lines
            else:
                context = np.zeros((*now.shape, len(context_us)))
                context[:, context_of] = lines
            self.schema.to_local(context.transpose(2, 0, 1), origin)
        local = self.schema.to_local(unwrapped - origin, origin)
        marks = None if self._marks is None else self._marks[:, places[LAST : NEXT + 1]]
        return Neighbours(present, offset_s, local, self._received.take(places), context, marks)

    def _lines(self, now: Floats, context_us: Floats, first: Ints, last: Ints) -> Floats:
        """[rows, channels, instants] straight lines through the samples from `first` to `last`."""
        instants = now[..., None] + context_us
        np.maximum(instants, self._keys.take(first)[..., None], out=instants)
        np.minimum(instants, self._keys.take(last)[..., None], out=instants)
        lines: Floats = np.interp(instants, self._keys, self._unwrapped)
        return lines
