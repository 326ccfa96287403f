"""The demo's steps, in order."""

import logging
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import tomli_w

from telefill import guess
from telefill.bundle import Manifest
from telefill.channels import Schema
from telefill.config import Config
from telefill.errors import TelefillError
from telefill.files import replacing
from telefill.segments import split
from telefill.table import Table, count_values, has_value, keep_only
from telefill_ground import tolerances
from telefill_ground.demo import flight
from telefill_ground.demo.outcome import compare, error_table
from telefill_ground.demo.plot import save_plot
from telefill_ground.training.pipeline import Options, train

FEWEST_STREAMED_ROWS, MOST_STREAMED_STEPS = 30, 900
STREAMED_SHARE_OF_A_LONE_LOG = 0.25

log = logging.getLogger(__name__)


class Files(NamedTuple):
    model: Path
    config: Path
    plot: Path


def run_demo(
    tables: dict[str, Table], config: Config, options: Options, files: Files, *, started_s: float
) -> str:
    """Train on all flights but the last, stream that one, and return the report."""
    name, unseen = tables.popitem()
    if not tables:
        cut = round(len(unseen.time_s) * (1 - STREAMED_SHARE_OF_A_LONE_LOG))
        tables[name], unseen = unseen.take(np.arange(cut)), unseen.take(np.arange(cut, len(unseen.time_s)))
    if len(unseen.time_s) < FEWEST_STREAMED_ROWS:
        raise TelefillError(
            f"{name} is too short to stream; the demo needs {FEWEST_STREAMED_ROWS} rows to spare"
        )
    manifest = train(tables, files.model, config, options, started_s=started_s).manifest
    schema = Schema(manifest.channels)

    truth = _streamed_part(
        unseen.spelled_as(schema.names), schema, config.gap_limit_s(manifest.rate_hz), manifest.step_s
    )
    if len(truth.time_s) < FEWEST_STREAMED_ROWS or not truth.columns:
        raise TelefillError(
            f"{name} has no stretch of the other logs' channels to stream; put another log last"
        )
    settings = _settings(config, manifest, truth)
    with replacing(files.config) as scratch:
        scratch.write_text(tomli_w.dumps(msgspec.to_builtins(settings)), encoding="utf-8")
    schema = Schema(settings["channels"])

    log.info("streaming %s through MQTT, `telefill sample` and `telefill run`", name)
    streamed = flight.stream(truth, schema, files.model, files.config)
    advised = compare(truth, streamed.read, streamed.advised_rows, schema)
    sampled = compare(truth, truth, streamed.sampled_rows, schema)
    read = count_values(streamed.read.columns.values()) / count_values(truth.columns.values())
    title = f"{Path(name).name}: {read:.0%} of the readings taken on advice, the rest filled at the edge"
    save_plot(files.plot, title, truth, streamed.read, advised)
    return (
        f"{error_table(advised, sampled)}\n"
        f"Sensing less: the sensors obeyed the rate advice, and took {read:.0%} of the readings.\n"
        f"Sending less: the sampler sent all readings in {streamed.sampled_bytes:,} bytes instead of "
        f"{streamed.full_bytes:,} ({1 - streamed.sampled_bytes / streamed.full_bytes:.0%} saved)."
    )


def _settings(config: Config, manifest: Manifest, truth: Table) -> dict[str, Any]:
    """A config for the processes, with suggested tolerances if the user's has none."""
    channels = guess.merge_channels(manifest.channels, config.channels)
    max_silence_s, rate_hz = config.max_silence_s, min(manifest.rate_hz, guess.rate_hz([truth]))
    if all(channel.tolerance is None for channel in channels.values()):
        schema = Schema(channels)
        suggested = tolerances.suggest(schema, split(truth, schema, float(np.ptp(truth.time_s))).tracks[0])
        channels = {
            name: msgspec.structs.replace(each, tolerance=suggested.get(name, 0.0))
            for name, each in channels.items()
        }
        max_silence_s = tolerances.max_silence_s(config, rate_hz)
    return {"rate_hz": rate_hz, "max_silence_s": max_silence_s, "channels": channels}


def _streamed_part(table: Table, schema: Schema, max_gap_s: float, step_s: float) -> Table:
    """The middle of the longest segment, in order of time, with the model's channels only."""
    table = Table(table.time_s, {name: table.columns[name] for name in schema.names if name in table.columns})
    track_of_row = split(table, schema, max_gap_s).track_of_row
    (rows,) = (track_of_row == np.bincount(track_of_row).argmax()).nonzero()
    table = table.take(rows[np.argsort(table.time_s[rows], kind="stable")])
    steps = np.rint((table.time_s - table.time_s[0]) / step_s)
    start = max(steps[-1] - MOST_STREAMED_STEPS, 0) // 2
    inside = (steps >= start) & (steps < start + MOST_STREAMED_STEPS)
    columns = {}
    for name, column in table.columns.items():
        (rows,) = (inside & has_value(column)).nonzero()
        # The embedded broker could not keep up with an IMU at its own rate.
        if len(rows) > 2 * len(np.unique(steps[rows])):
            rows = rows[np.unique(steps[rows], return_index=True)[1]]
        kept = np.isin(np.arange(len(column)), rows)
        columns[name] = keep_only(column, kept)
    used = np.any([np.zeros_like(inside), *map(has_value, columns.values())], axis=0)
    return Table(table.time_s, columns).take(used.nonzero()[0])
