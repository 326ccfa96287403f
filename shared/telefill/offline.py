"""Filling a whole table, at once or a block of rows at a time."""

import logging
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from telefill import guess
from telefill.arrays import LARGEST_TIME_S, Floats, Ints, microseconds
from telefill.channels import FILLED_SUFFIX, STD_SUFFIX, Channel, Schema, clashes_with_a_mark
from telefill.config import Config, ConfigSource, as_config
from telefill.errors import TelefillError
from telefill.filler import Filler, Rows
from telefill.guard import Guard
from telefill.model import DEFAULT, ModelSource, as_models
from telefill.samples import Queries, Samples
from telefill.sampling.marks import MARKS_KEY
from telefill.sampling.thinned import Thinned
from telefill.segments import Segments, split
from telefill.table import Column, Table, as_table, has_value
from telefill.trials import BRIDGED, LIVE, MODES

MAX_OUTPUT_CELLS = 200_000_000
CELLS_PER_BLOCK = 500_000
LEFT_OUT = -1

log = logging.getLogger(__name__)


def fill(
    time_s: ArrayLike,
    columns: Mapping[str, ArrayLike],
    *,
    model: ModelSource = DEFAULT,
    config: ConfigSource = None,
    rate_hz: float | None = None,
    delay_s: float | None = None,
    realistic: bool = False,
    seed: int = 0,
) -> Table:
    """Fill the gaps (NaN or None) in `columns`, whose rows were sampled at `time_s`.

    Without `rate_hz` the rows stay as they are; with it they are ticks of a regular grid. With
    `delay_s`, a row uses no sample more than that far ahead of it. Each column `x` comes back with
    `x_filled` (1 filled, 0 measured, -1 left out) and `x_std`. With `model=None` it only interpolates.
    """
    filling = Filling(
        as_table(time_s, columns),
        model,
        as_config(config),
        rate_hz=rate_hz,
        delay_s=delay_s,
        texture_seed=seed if realistic else None,
    )
    blocks = list(filling.blocks())
    # Each column's pieces are let go as it is joined, so that the result is never held twice.
    names = list(blocks[0].columns)
    joined = {name: np.concatenate([block.columns.pop(name) for block in blocks]) for name in names}
    return Table(filling.time_s[np.concatenate([block.rows for block in blocks])], joined)


class Block(NamedTuple):
    """Some rows of a table that is too long to hold."""

    rows: Ints  # their places among the table's times
    columns: dict[str, Column]


class Filling:
    """A table that is ready to fill. Every block sees all its samples, so a seam changes nothing."""

    def __init__(
        self,
        given: Table,
        model: ModelSource,
        config: Config,
        *,
        rate_hz: float | None = None,
        delay_s: float | None = None,
        texture_seed: int | None = None,
    ) -> None:
        config = config.overridden(rate_hz=rate_hz, delay_s=delay_s)
        models = as_models(model)
        trained = models.trained
        marks = {name: column for name, column in given.columns.items() if name.casefold() == MARKS_KEY}
        given = Table(given.time_s, {name: each for name, each in given.columns.items() if name not in marks})
        described = guess.merge_channels(models.channels, config.channels)
        table = given.spelled_as(described)
        thinned = Thinned(next(iter(marks.values()), np.empty(0)), table)
        schema = _schema(table, described, thinned.channels(described))
        usual_rate_hz = config.rate_hz or (
            trained.manifest.rate_hz if trained else thinned.rate_hz or guess.rate_hz([table])
        )
        self._filler = Filler(
            schema, config, usual_rate_hz, trained, default=models.default, texture_seed=texture_seed
        )
        self._ahead_us = microseconds(2 * LARGEST_TIME_S if delay_s is None else delay_s)
        self._columns = given.columns
        self._places = dict(zip(given.columns, map(schema.index.get, table.columns), strict=True))

        segments = split(table, schema, self._filler.max_gap_s, thinned.marks(schema))
        if len(segments.tracks) > 1:
            log.info("%d segments, with nothing filled between them", len(segments.tracks))
        if segments.repeated:
            log.info("%d rows repeat a time; where they disagree, the first is used", segments.repeated)
        if rate_hz is None:
            self.time_s, self._time_us, self._track = table.time_s, segments.time_us, segments.track_of_row
        else:
            grid, (ticks, self._track) = self._filler.grid, _ticks(self._filler, segments)
            self.time_s, self._time_us = grid.times_s(ticks), grid.times_us(ticks)
        self._recorded = segments.values if rate_hz is None else None
        self._passed_on = marks if rate_hz is None else {}
        tracks = segments.tracks
        del segments  # a grid needs no second copy of the values while the samples are gathered
        self._samples = Samples(schema, tracks)
        self._delay_s, modes = delay_s or 0.0, [BRIDGED] if delay_s is None else MODES if delay_s else [LIVE]
        self._guard = Guard(self._filler, self._samples, tracks, modes)

    @property
    def blended(self) -> set[str]:
        """The columns that may get values unlike any that they came with."""
        return {
            name
            for name, place in self._places.items()
            if place is not None
            and not self._filler.schema.discrete[place]
            and (self._recorded is None or np.isnan(self._recorded[:, place]).any())
        }

    def blocks(self) -> Iterator[Block]:
        """The filled rows in order. A tick at which no channel is known is left out."""
        for rows in row_blocks(len(self.time_s), len(self._columns)):
            time_us = self._time_us[rows]
            queries = Queries(self._track[rows], time_us, time_us + self._ahead_us)
            if self._recorded is None:
                filled = self._filler.fill(
                    self._samples, queries, benched=self._guard.benched(queries, self._delay_s)
                )
                kept = ~np.isnan(filled.values).all(1)
                yield self._block(
                    rows[kept], Rows(filled.values[kept], filled.filled[kept], filled.std[kept])
                )
            else:
                yield self._block(rows, self._own_rows(self._recorded[rows], queries))
        if failed_rows := self._filler.health.failed_rows:
            log.warning("the model failed on %d rows, which were interpolated instead", failed_rows)

    def _own_rows(self, values: Floats, queries: Queries) -> Rows:
        recorded = ~np.isnan(values)
        rows = Rows(values, ~recorded, np.where(recorded, 0.0, np.nan))
        gappy = np.flatnonzero((~recorded & self._samples.heard).any(1))
        if len(gappy):
            queries = queries.take(gappy)
            estimated = self._filler.fill(
                self._samples, queries, snap=False, benched=self._guard.benched(queries, self._delay_s)
            )
            rows.values[gappy] = np.where(recorded[gappy], rows.values[gappy], estimated.values)
            rows.std[gappy] = np.where(recorded[gappy], 0.0, estimated.std)
        return rows

    def _block(self, rows: Ints, filled: Rows) -> Block:
        marks = np.where(np.isnan(filled.values), LEFT_OUT, filled.filled)
        columns: dict[str, Column] = {}
        for name, place in self._places.items():
            if place is None:
                parts = _left_out(self._columns[name], len(rows))
            else:
                values, discrete = filled.values[:, place].copy(), self._filler.schema.discrete[place]
                values = _labels(self._columns[name], values) if discrete else values
                parts = values, marks[:, place].astype(np.int8), filled.std[:, place].astype(np.float32)
            columns[name], columns[name + FILLED_SUFFIX], columns[name + STD_SUFFIX] = parts
        return Block(rows, columns | {name: column[rows] for name, column in self._passed_on.items()})


def row_blocks(rows: int, columns: int) -> Iterator[Ints]:
    size = max(CELLS_PER_BLOCK // max(columns, 1), 1)
    return (np.arange(start, min(start + size, rows)) for start in range(0, rows, size))


def _schema(table: Table, described: Mapping[str, Channel], marked: Mapping[str, Channel]) -> Schema:
    missing = [name for name in described if name not in table.columns]
    if described and len(missing) == len(described):
        raise TelefillError(
            f"none of the expected channels ({', '.join(missing[:4])}, ...) is among the columns "
            f"({', '.join(list(table.columns)[:4])}, ...); check the model and the config"
        )
    if missing:
        log.info("no column for %s", ", ".join(missing))
    # Exports are full of empty columns, which would cost the filler as much as any other.
    others = {
        name: Channel()
        for name, column in table.columns.items()
        if name not in described and (has_value(column).any() or clashes_with_a_mark(name, table.columns))
    }
    channels = {**described, **others, **marked}
    schema = guess.complete(channels, table.columns)
    if guessed := [name for name, each in channels.items() if each.kind is None and name in table.columns]:
        log.info("guessed, and filled without a trained model: %s", guess.summary(schema, guessed))
    return schema


def _ticks(filler: Filler, segments: Segments) -> tuple[Ints, Ints]:
    """The grid's ticks, and the track of each."""
    spans = []
    for number, (time_us, values, _) in enumerate(segments.tracks):
        sampled_us = time_us[~np.isnan(values).all(1)]
        wanted = len(sampled_us) and number not in segments.misplaced
        spans.append(filler.grid.covering(int(sampled_us[0]), int(sampled_us[-1])) if wanted else range(0))
    if segments.misplaced:
        log.info("%d rows have a time that fits neither neighbour, and are left out", len(segments.misplaced))
    count = sum(map(len, spans))
    if not count:
        raise TelefillError(f"no tick at {filler.grid.rate_hz:g} Hz lies among the samples; raise the rate")
    if count * len(filler.schema) > MAX_OUTPUT_CELLS:
        raise TelefillError(
            f"{count:,} rows of {len(filler.schema)} channels are over the limit of {MAX_OUTPUT_CELLS:,} "
            "cells; lower the rate, or check the unit of time"
        )
    ticks = np.concatenate([np.arange(span.start, span.stop) for span in spans])
    return ticks, np.arange(len(spans)).repeat([len(span) for span in spans])


def _left_out(like: Column, rows: int) -> tuple[Column, Column, Column]:
    values = np.full(rows, None if like.dtype == object else np.nan)
    return values, np.full(rows, LEFT_OUT, np.int8), np.full(rows, np.nan, np.float32)


def _labels(column: Column, source_rows: Floats) -> Column:
    labels: Column = column[np.nan_to_num(source_rows).astype(np.intp)]
    labels[np.isnan(source_rows)] = None if column.dtype == object else np.nan
    return labels
