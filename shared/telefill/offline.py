"""Filling a whole table at once."""

import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from telefill import guess
from telefill.arrays import LARGEST_TIME_S, Floats, Ints, microseconds
from telefill.channels import FILLED_SUFFIX, STD_SUFFIX, Channel, Schema
from telefill.config import ConfigSource, as_config
from telefill.errors import TelefillError
from telefill.filler import Filler, Rows
from telefill.model import Model, as_model
from telefill.samples import Queries, Samples
from telefill.sampling.marks import MARKS_KEY
from telefill.sampling.thinned import Thinned
from telefill.segments import Segments, split
from telefill.table import Column, Table, as_table

MAX_OUTPUT_CELLS = 200_000_000
LEFT_OUT = -1

log = logging.getLogger(__name__)


def fill(
    time_s: ArrayLike,
    columns: Mapping[str, ArrayLike],
    *,
    model: Model | str | Path | None = None,
    config: ConfigSource = None,
    rate_hz: float | None = None,
    delay_s: float | None = None,
    realistic: bool = False,
    seed: int = 0,
) -> Table:
    """Fill the gaps (NaN or None) in `columns`, whose rows were sampled at `time_s`.

    Without `rate_hz` the rows stay as they are; with it they are ticks of a regular grid. With
    `delay_s`, a row uses no sample more than that far ahead of it. Each column `x` comes back with
    `x_filled` (1 filled, 0 measured, -1 left out) and `x_std`.
    """
    model, config = as_model(model), as_config(config).overridden(rate_hz=rate_hz, delay_s=delay_s)
    given = as_table(time_s, columns)
    marks_name = next((name for name in given.columns if name.casefold() == MARKS_KEY), None)
    marks_column = given.columns.pop(marks_name) if marks_name else np.empty(0)
    described = guess.merge_channels(model.manifest.channels if model else {}, config.channels)
    table = given.spelled_as(described)
    thinned = Thinned(marks_column, table)
    schema = _schema(table, described, thinned.channels(described))
    usual_rate_hz = config.rate_hz or (
        model.manifest.rate_hz if model else thinned.rate_hz or guess.rate_hz([table])
    )
    filler = Filler(schema, config, usual_rate_hz, model, texture_seed=seed if realistic else None)

    segments = split(table, schema, filler.max_gap_s, thinned.marks(schema))
    if len(segments.tracks) > 1:
        log.info("%d segments, with nothing filled between them", len(segments.tracks))
    if segments.repeated:
        log.info("%d rows repeat a time; where they disagree, the first is used", segments.repeated)
    ahead_us = microseconds(2 * LARGEST_TIME_S if delay_s is None else delay_s)
    if rate_hz is None:
        time, rows = table.time_s, _own_rows(filler, segments, ahead_us)
    else:
        time, rows = _grid_rows(filler, segments, ahead_us)
    if filler.health.failed_rows:
        log.warning("the model failed on %d rows, which were interpolated instead", filler.health.failed_rows)

    filled: dict[str, Column] = {}
    for spelling, (name, column) in zip(given.columns, table.columns.items(), strict=True):
        place = schema.index[name]
        values, known = rows.values[:, place], ~np.isnan(rows.values[:, place])
        filled[spelling] = _labels(column, values) if schema.discrete[place] else values
        filled[spelling + FILLED_SUFFIX] = np.where(known, rows.filled[:, place], LEFT_OUT).astype(np.int8)
        filled[spelling + STD_SUFFIX] = rows.std[:, place].astype(np.float32)
    if marks_name and rate_hz is None:
        filled[marks_name] = marks_column
    return Table(time, filled)


def _schema(table: Table, described: Mapping[str, Channel], marked: Mapping[str, Channel]) -> Schema:
    missing = [name for name in described if name not in table.columns]
    if described and len(missing) == len(described):
        raise TelefillError(
            f"none of the expected channels ({', '.join(missing[:4])}, ...) is among the columns "
            f"({', '.join(list(table.columns)[:4])}, ...); check the model and the config"
        )
    if missing:
        log.info("no column for %s", ", ".join(missing))
    others = {name: Channel() for name in table.columns if name not in described}
    schema = guess.complete({**described, **others, **marked}, table.columns)
    if guessed := [name for name in others if name not in marked]:
        log.info("guessed, and filled without a model: %s", guess.summary(schema, guessed))
    return schema


def _own_rows(filler: Filler, segments: Segments, ahead_us: Ints) -> Rows:
    recorded = ~np.isnan(segments.values)
    rows = Rows(segments.values.copy(), ~recorded, np.where(recorded, 0.0, np.nan))
    gappy = np.flatnonzero((~recorded & recorded.any(0)).any(1))
    if len(gappy):
        queries = Queries(segments.track_of_row, segments.time_us, segments.time_us + ahead_us).take(gappy)
        estimated = filler.fill(Samples(filler.schema, segments.tracks), queries, snap=False)
        rows.values[gappy] = np.where(recorded[gappy], rows.values[gappy], estimated.values)
        rows.std[gappy] = np.where(recorded[gappy], 0.0, estimated.std)
    return rows


def _grid_rows(filler: Filler, segments: Segments, ahead_us: Ints) -> tuple[Floats, Rows]:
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
    time_us = filler.grid.times_us(ticks)
    queries = Queries(
        np.arange(len(spans)).repeat([len(span) for span in spans]), time_us, time_us + ahead_us
    )
    rows = filler.fill(Samples(filler.schema, segments.tracks), queries)
    kept = ~np.isnan(rows.values).all(1)
    return filler.grid.times_s(ticks[kept]), Rows(rows.values[kept], rows.filled[kept], rows.std[kept])


def _labels(column: Column, source_rows: Floats) -> Column:
    labels: Column = column[np.nan_to_num(source_rows).astype(np.intp)]
    labels[np.isnan(source_rows)] = None if column.dtype == object else np.nan
    return labels
