"""Describing tables' channels, and spelling that as a commented config."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import tomli_w

from telefill import guess
from telefill.channels import MAX_CHANNELS, TIME_KEY, Channel
from telefill.config import CONFIG_VERSION, Config
from telefill.errors import TelefillError
from telefill.sampling import marks
from telefill.segments import split
from telefill.table import Column, Table, has_value
from telefill_ground import tolerances


def draft(config: Config, tables: Sequence[Table]) -> Config:
    """`config`, with a rate and with every column that has a value as a channel."""
    columns: dict[str, list[Column]] = {}
    spelled = []
    for table in tables:
        marks.refuse_thinned(table.columns)
        spelled.append(table.spelled_as(columns))
        for name, column in spelled[-1].columns.items():
            if name != TIME_KEY and has_value(column).any():
                columns.setdefault(name, []).append(column)
    if not 0 < len(columns) <= MAX_CHANNELS:
        raise TelefillError(
            f"there are {len(columns)} channels with a value, and 1 to {MAX_CHANNELS} are needed"
        )
    stated = config.preset_channels | config.channels
    data = {name: np.concatenate(parts) for name, parts in columns.items()}
    schema = guess.complete({name: stated.get(name, Channel()) for name in columns}, data)
    rate_hz = guess.rate_hz(spelled)

    by_flight: dict[str, list[float]] = {}
    for table in spelled:
        longest = max(
            split(table, schema, config.gap_limit_s(rate_hz)).tracks, key=lambda track: len(track.time_us)
        )
        for name, tolerance in tolerances.suggest(schema, longest).items():
            by_flight.setdefault(name, []).append(tolerance)
    channels = {
        name: msgspec.structs.replace(channel, tolerance=float(f"{np.median(by_flight[name]):.2g}"))
        if name in by_flight
        else channel
        for name, channel in schema.channels.items()
    }
    max_silence_s = tolerances.max_silence_s(config, rate_hz)
    return config.overridden(rate_hz=rate_hz, max_silence_s=max_silence_s, channels=channels)


def as_toml(config: Config, *, listened: bool) -> str:
    lines = [
        f"# Drafted by `telefill init` from {'a few seconds of messages' if listened else 'logs'}.",
        f"version = {CONFIG_VERSION}",
        "",
        "# Of the dense output. This is about the sensors' own rate: raise it to fill between samples.",
        f"rate_hz = {config.rate_hz:g}",
        "# A sampler sends each channel at least this often, and the dense stream waits twice as long.",
        f"max_silence_s = {config.max_silence_s:g}",
    ]
    for each in config.inputs:
        settings = msgspec.to_builtins(each)
        lines += ["", "# A topic to read, besides " + config.topics.sensors + ".", "[[inputs]]"]
        lines += [_pair(key, value) for key, value in settings.items()]
    lines += [
        "",
        "# Delete the channels that you do not need.",
        "#   sensor     groups the channels that are read together",
        "#   kind       linear, angle, latitude, longitude, quaternion or discrete",
        "#   tolerance  the error that you accept: in the channel's unit, but metres for a position and",
        "#              degrees for a quaternion. These are 4 to 10 times each channel's noise; wider ones",
        "#              save more, as `telefill evaluate` shows. Without one, a channel is sent exactly.",
        "[channels]",
    ]
    lines += [_pair(name, msgspec.to_builtins(channel)) for name, channel in config.channels.items()]
    return "\n".join(lines) + "\n"


def _pair(key: str, value: Any) -> str:
    """One line, as tomli-w alone would spread a table over many."""
    if isinstance(value, Mapping):
        inner = ", ".join(_pair(*pair) for pair in value.items())
        return _pair(key, 0).removesuffix("0") + f"{{ {inner} }}"
    return " ".join(line.strip() for line in tomli_w.dumps({key: value}).strip().split("\n"))
