"""Writing MCAP for Foxglove and PlotJuggler: a flat JSON message a row, as on MQTT."""

from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from telefill.arrays import US_PER_S, Floats, Ints, microseconds
from telefill.channels import TIME_KEY, Channel, Schema
from telefill.config import Config
from telefill.guess import rate_hz
from telefill.segments import split
from telefill.table import Table
from telefill_ground.logs.output import Output

TOPIC, SCHEMA_NAME = "/telefill", "telefill.Row"
NS_PER_US = 1000
PAUSE_BETWEEN_SEGMENTS_US = US_PER_S
LATEST_US = (2**64 - 1) // NS_PER_US


def write_mcap(path: Path, output: Output) -> None:
    from mcap.writer import Writer  # only this format pays for loading it

    played_us = _playback_us(output.time_s)
    with path.open("wb") as file:
        writer, channel = Writer(file), None
        writer.start(library="telefill")
        for rows, cells in output.frames(TIME_KEY):
            frame = cells.insert_column(0, pl.Series(TIME_KEY, output.time_s[rows]))
            if channel is None:
                schema = writer.register_schema(SCHEMA_NAME, "jsonschema", _json_schema(frame))
                channel = writer.register_channel(TOPIC, "json", schema)
            keys = frame.columns
            for time_us, row in zip(played_us[rows].tolist(), frame.iter_rows(), strict=True):
                fields = {key: cell for key, cell in zip(keys, row, strict=True) if cell is not None}
                time_ns = time_us * NS_PER_US
                writer.add_message(channel, time_ns, msgspec.json.encode(fields), time_ns)
        writer.finish()  # type: ignore[no-untyped-call]


def _json_schema(frame: pl.DataFrame) -> bytes:
    properties = {
        name: {"type": "integer" if dtype.is_integer() else "number" if dtype.is_float() else "string"}
        for name, dtype in frame.schema.items()
    }
    return msgspec.json.encode({"type": "object", "properties": properties, "required": [TIME_KEY]})


def _playback_us(time_s: Floats) -> Ints:
    """MCAP has no negative times, and players sort by time, which would shuffle a reboot's two sides.

    So a segment that starts before zero, or before an earlier one has ended, is moved just past that.
    """
    time_us = microseconds(time_s)
    segments = [np.arange(len(time_us))]
    if (np.diff(time_us) < 0).any():
        clock = Table(time_s, {"row": np.arange(len(time_s), dtype=np.float64)})
        schema = Schema({"row": Channel(missing=())})
        number = split(clock, schema, Config().gap_limit_s(rate_hz([clock]))).track_of_row
        order = np.argsort(number, kind="stable")
        segments = np.split(order, np.flatnonzero(np.diff(number[order])) + 1)
    end_us, pause_us = 0, 0
    for rows in segments:
        if (first_us := time_us[rows].min()) < end_us:
            time_us[rows] += end_us + pause_us - first_us
        end_us, pause_us = time_us[rows].max(), PAUSE_BETWEEN_SEGMENTS_US
    return time_us.clip(max=LATEST_US)
