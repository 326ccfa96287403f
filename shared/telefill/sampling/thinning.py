"""Thinning a whole table at once."""

import logging
import zlib
from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from telefill import guess
from telefill.arrays import Bools, Ints
from telefill.channels import Channel, Schema
from telefill.config import ConfigSource, as_config
from telefill.errors import TelefillError
from telefill.kinds import LARGEST_VALUE
from telefill.sampling import marks
from telefill.sampling.parcel import SEQUENCE_SIZE, Header, Kept, sequence_of, silence_us
from telefill.sampling.selection import Selection
from telefill.segments import Segments, place_empty_rows, split
from telefill.table import Column, Table, as_table, keep_only
from telefill.wire import Value

log = logging.getLogger(__name__)


def thin(time_s: ArrayLike, columns: Mapping[str, ArrayLike], *, config: ConfigSource) -> Table:
    """The same rows, with each cell that a sampler would not send left empty, and a column of marks.

    `fill` restores every reading to within its tolerance. A column without one is restored exactly.
    """
    config = as_config(config)
    config.require_tolerances()
    given = as_table(time_s, columns)
    marks.refuse_thinned(given.columns)
    table = given.spelled_as(config.channels)
    schema = _schema(table, config.channels)
    rate_hz = config.rate_hz or guess.rate_hz([table])
    segments = split(table, schema, config.gap_limit_s(rate_hz))
    if len(segments.tracks) > SEQUENCE_SIZE:
        raise TelefillError(f"its clock breaks more than {SEQUENCE_SIZE:,} times; check the time column")

    sent, spelled = np.zeros(segments.values.shape, bool), np.full(len(table.time_s), None)
    max_silence_us = silence_us(config)
    kept_by_row: dict[int, list[Kept]] = {}
    spacings_us = []
    for rows in segments.rows_of_track:
        selection = Selection(schema, max_silence_us, rounded=False)
        kept_by_row |= _select(selection, table.take(rows), segments, sent, rows)
        spacings_us.append(selection.spacing_us)

    marked = _marked_rows(list(kept_by_row), segments)
    # Tables that are joined end to end must not share a sender.
    first_sender = zlib.crc32(segments.time_us.tobytes() + segments.values.tobytes())
    for number, rows in enumerate(segments.rows_of_track):
        for count, row in enumerate(rows[marked[rows]].tolist()):
            header = Header(
                sender=(first_sender + number) % SEQUENCE_SIZE,
                sequence=sequence_of(count),
                max_silence_us=max_silence_us,
                rate_hz=rate_hz,
                spacing_us=spacings_us[number],
            )
            spelled[row] = marks.spell(header, kept_by_row.get(row, []))

    thinned: dict[str, Column] = {
        spelling: keep_only(column, sent[:, place])
        for place, (spelling, column) in enumerate(given.columns.items())
    }
    return Table(table.time_s, thinned | {marks.MARKS_KEY: spelled})


def _schema(table: Table, configured: Mapping[str, Channel]) -> Schema:
    schema = guess.complete({name: configured.get(name, Channel()) for name in table.columns}, table.columns)
    exact = [
        schema.names[column]
        for quantity in schema.quantities
        if all(schema.channels[schema.names[column]].tolerance is None for column in quantity.columns)
        for column in quantity.columns
    ]
    if len(exact) == len(schema):
        raise TelefillError(
            f"no column has a tolerance in the config ({', '.join(exact[:4])}, ...); check its names"
        )
    if exact:
        log.info("no tolerance, so every change is kept: %s", ", ".join(exact))
    return schema


def _marked_rows(keeping: list[int], segments: Segments) -> Bools:
    """Those that keep a value, and any other that `fill` would put on the wrong side of a clock's break."""
    marked, track_of_row = np.zeros(len(segments.time_us), bool), segments.track_of_row
    marked[keeping or 0] = True
    while (misplaced := place_empty_rows(track_of_row, marked, segments.time_us) != track_of_row).any():
        marked |= misplaced
    return marked


def _select(
    selection: Selection, track: Table, segments: Segments, sent: Bools, rows: Ints
) -> dict[int, list[Kept]]:
    """Set `sent` in the table's `rows` that make up `track`, and return what each of them keeps."""
    time_us, present = segments.time_us[rows], ~np.isnan(segments.values[rows])
    starts = np.flatnonzero(np.diff(time_us, prepend=time_us[0] - 1, append=time_us[-1] + 1)).tolist()
    cells = zip(*(column.tolist() for column in track.columns.values()), strict=True)
    disputed: list[tuple[int, int]] = []
    for start, end in pairwise(starts):
        readings: dict[int, Value] = {}
        disputes = len(disputed)
        for row, values in zip(range(start, end), cells, strict=False):
            for column in present[row].nonzero()[0].tolist():
                if column not in readings:
                    readings[column] = values[column]
                elif (
                    readings[column] != values[column]
                    or abs(segments.values[rows[row], column]) >= LARGEST_VALUE
                ):
                    disputed.append((row, column))
        selection.add(int(time_us[start]), list(readings), list(readings.values()))
        if len(disputed) > disputes:
            selection.cut()  # no line passes two readings of one time, so both are kept
    selection.cut()

    by_row: dict[int, list[Kept]] = defaultdict(list)
    start_of = dict(zip(time_us[starts[:-1]].tolist(), starts, strict=False))
    for kept in selection.take():
        for name in kept.bound.names:
            row, column = start_of[kept.time_us], selection.schema.index[name]
            while not present[row, column]:
                row += 1
            sent[rows[row], column] = True
        by_row[row].append(kept)
    for row, column in disputed:
        sent[rows[row], column] = True
        by_row.setdefault(row, [])
    return {int(rows[row]): by_row[row] for row in by_row}
