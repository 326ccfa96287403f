"""The demo's steps, in order."""

import logging
from pathlib import Path

import numpy as np

from telefill.channels import Schema
from telefill.config import Config
from telefill.errors import TelefillError
from telefill.segments import split
from telefill.table import Table
from telefill_ground.demo import flight
from telefill_ground.demo.outcome import compare
from telefill_ground.demo.plot import save_plot
from telefill_ground.training.pipeline import Options, train

FEWEST_STREAMED_ROWS, MOST_STREAMED_ROWS = 30, 1200
STREAMED_SHARE_OF_A_LONE_LOG = 0.25
# The dense stream waits for this many of the thinned samples.
DELAY_SAMPLES = 4.5

log = logging.getLogger(__name__)


def run_demo(
    tables: dict[str, Table], config: Config, options: Options, model: Path, plot: Path, *, started_s: float
) -> str:
    """Train on all flights but the last, stream that one, and return the table of errors."""
    name, unseen = tables.popitem()
    if not tables:
        cut = round(len(unseen.time_s) * (1 - STREAMED_SHARE_OF_A_LONE_LOG))
        tables[name], unseen = unseen.take(np.arange(cut)), unseen.take(np.arange(cut, len(unseen.time_s)))
    if len(unseen.time_s) < FEWEST_STREAMED_ROWS:
        raise TelefillError(
            f"{name} is too short to stream; the demo needs {FEWEST_STREAMED_ROWS} rows to spare"
        )
    manifest = train(tables, model, config, options, started_s=started_s).manifest
    schema = Schema(manifest.channels)

    truth = _streamed_part(unseen.spelled_as(schema.names), schema, config.gap_limit_s(manifest.rate_hz))
    if len(truth.time_s) < FEWEST_STREAMED_ROWS or not truth.columns:
        raise TelefillError(
            f"{name} has no stretch of the other logs' channels to stream; put another log last"
        )
    sent = flight.thin(truth, schema)
    log.info("streaming one sample in %d of %s through MQTT and `telefill run`", flight.STRIDE, name)
    rows = flight.stream(sent, schema, model, DELAY_SAMPLES * flight.STRIDE * manifest.step_s)
    outcome = compare(truth, sent, rows, schema, manifest.rate_hz)
    save_plot(
        plot,
        f"{Path(name).name}: one sample in {flight.STRIDE} sent, the rest filled at the edge",
        truth,
        sent,
        outcome,
    )
    return outcome.table()


def _streamed_part(table: Table, schema: Schema, max_gap_s: float) -> Table:
    """The middle of the longest segment, in order of time, with the model's channels only."""
    table = Table(table.time_s, {name: table.columns[name] for name in schema.names if name in table.columns})
    track_of_row = split(table, schema, max_gap_s).track_of_row
    (rows,) = (track_of_row == np.bincount(track_of_row).argmax()).nonzero()
    rows = rows[np.argsort(table.time_s[rows], kind="stable")]
    start = max(len(rows) - MOST_STREAMED_ROWS, 0) // 2
    return table.take(rows[start : start + MOST_STREAMED_ROWS])
