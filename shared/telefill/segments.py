"""Turning a table into tracks: numbers in schema order, one row per instant, split where the clock breaks."""

import logging
from typing import NamedTuple

import numpy as np

from telefill.arrays import Bools, Floats, Ints, microseconds
from telefill.channels import Schema
from telefill.errors import TelefillError
from telefill.samples import Track
from telefill.sampling.thinned import TableMarks
from telefill.table import Table, has_value
from telefill.timeline import Arrival, Timeline
from telefill.unknowns import Unknowns

# With more backward steps than this, a table was sorted by something else: its order says nothing.
SHUFFLED_SHARE = 0.3
SHUFFLED_AT_LEAST = 3

log = logging.getLogger(__name__)


class Segments(NamedTuple):
    tracks: list[Track]
    rows_of_track: list[Ints]  # in order of time
    track_of_row: Ints  # [table rows]
    time_us: Ints  # [table rows]
    values: Floats  # [table rows, channels]; a discrete cell holds the number of its own row
    repeated: int  # rows whose time an earlier row had
    misplaced: set[int]  # tracks of one wrong stamp, amid the times of another


def split(table: Table, schema: Schema, max_gap_s: float, marked: TableMarks | None = None) -> Segments:
    time_us, values = (
        microseconds(table.time_s),
        _numbers(table, schema, None if marked else Unknowns(schema)),
    )
    if marked:
        # The clock's breaks were found before the table was thinned, and each part got its own sender.
        track_of_row = place_empty_rows(marked.sender_of_row, marked.sender_of_row >= 0, time_us)
    else:
        track_of_row = _number_tracks(table, time_us, values, int(microseconds(max_gap_s)))

    order = np.lexsort((time_us, track_of_row))
    rows_of_track: list[Ints] = np.split(order, np.flatnonzero(np.diff(track_of_row[order])) + 1)
    tracks = [
        _one_row_per_instant(Track(time_us[rows], values[rows], marked.cells[rows] if marked else None))
        for rows in rows_of_track
    ]
    repeated = len(time_us) - sum(len(track.time_us) for track in tracks)
    return Segments(tracks, rows_of_track, track_of_row, time_us, values, repeated, _misplaced(tracks))


def _misplaced(tracks: list[Track]) -> set[int]:
    """A stray stamp's track is numbered after that of the samples around it."""
    found, first_us, last_us = set(), 0, 0
    for number, track in enumerate(tracks):
        if len(track.time_us) > 1:
            first_us, last_us = track.time_us[0], track.time_us[-1]
        elif first_us < track.time_us[0] < last_us:
            found.add(number)
    return found


def _numbers(table: Table, schema: Schema, unknowns: Unknowns | None) -> Floats:
    values = np.full((len(table.time_s), len(schema)), np.nan)
    for name in schema.index.keys() & table.columns.keys():
        column, place = table.columns[name], schema.index[name]
        known = has_value(column)
        if unknowns and column.dtype.kind == "f" and (markers := unknowns.among(place, column)).any():
            log.info(
                "%s: %d values such as %g are taken for unknown", name, markers.sum(), column[markers][0]
            )
            known &= ~markers
        (rows,) = known.nonzero()
        if schema.discrete[place]:
            values[rows, place] = rows
        elif column.dtype.kind == "f":
            values[rows, place] = column[rows]
        elif len(rows):
            raise TelefillError(
                f"column '{name}' holds text such as {column[rows[0]]!r}, "
                f'but its kind is {schema.channels[name].kind}; text needs kind = "discrete"'
            )
    return values


def _number_tracks(table: Table, time_us: Ints, values: Floats, max_gap_us: int) -> Ints:
    numbers = np.zeros(len(time_us), np.intp)
    # A row with no value is no sample: a thinned table must break where its stream would.
    rows = np.flatnonzero(~np.isnan(values).all(1))
    steps = np.diff(time_us[rows])
    if (steps < 0).sum() >= max(SHUFFLED_SHARE * (steps != 0).sum(), SHUFFLED_AT_LEAST):
        rows = rows[np.argsort(time_us[rows], kind="stable")]
        steps = np.diff(time_us[rows])
    if (steps >= 0).all() and (steps <= 2 * max_gap_us).all():
        return numbers

    timeline: Timeline[int] = Timeline(max_gap_us)
    sampled = ~np.isnan(values)
    cells = zip(
        *(np.where(has_value(column), column, np.array(None))[rows] for column in table.columns.values()),
        strict=True,
    )
    current = count = 0
    for row, time, content in zip(rows.tolist(), time_us[rows].tolist(), cells, strict=True):
        arrival = Arrival(time, sampled[row].nonzero()[0].tolist(), hash((time, content)), row)
        numbers[row] = current
        starts, joined = timeline.place(arrival)
        for stray in timeline.take_strays():
            numbers[stray.payload], count = count, count + 1
        if starts:
            current, count = count, count + 1
            numbers[[sample.payload for sample in joined]] = current
    timeline.release()
    numbers[[stray.payload for stray in timeline.take_strays()]] = count
    return place_empty_rows(numbers, np.asarray(sampled.any(1)), time_us)


def place_empty_rows(numbers: Ints, placed: Bools, time_us: Ints) -> Ints:
    """An empty row joins the sample before or after it in the file, whichever is nearer in time."""
    (sample_rows,) = placed.nonzero()
    after = sample_rows.searchsorted(np.arange(len(numbers)))
    either = sample_rows[np.stack([after, after - 1]).clip(0, len(sample_rows) - 1)]
    nearer: Ints = np.abs(time_us[either] - time_us).argmin(0).choose(either)
    return numbers[nearer]


def _one_row_per_instant(track: Track) -> Track:
    """Merge rows of one time. Where they disagree the first wins, as it does in a stream."""
    time_us, values, marks = track
    (starts,) = np.diff(time_us, prepend=time_us[0] - 1).nonzero()
    if len(starts) == len(time_us):
        return track
    rows = np.where(np.isnan(values), len(values) - 1, np.arange(len(values))[:, None])
    firsts = np.minimum(np.minimum.reduceat(rows, starts), np.append(starts[1:], len(values))[:, None] - 1)
    marks = None if marks is None else np.maximum.reduceat(marks, starts)
    return Track(time_us[starts], np.take_along_axis(values, firsts, axis=0), marks)
