"""Suggesting tolerances from flights, for those who have not chosen their own."""

import numpy as np

from telefill import plain
from telefill.arrays import Floats
from telefill.channels import Schema
from telefill.config import MAX_WAIT_S, Config
from telefill.samples import Queries, Samples, Track
from telefill.sampling.parcel import shortened

STRIDE, SHARE_WITHIN = 8, 0.9
FEWEST_NOISES, MOST_NOISES = 4, 10
# White noise of one deviation puts half of all readings this near to the line between their neighbours.
MEDIAN_MISS = 0.826
MAX_ROWS = 50_000
SILENT_TICKS = 10


def suggest(schema: Schema, track: Track) -> dict[str, float]:
    """Four to ten times each channel's noise: the more, the livelier the channel. A still one gets none."""
    start = max(len(track.time_us) - MAX_ROWS, 0) // 2
    track = Track(track.time_us[start : start + MAX_ROWS], track.values[start : start + MAX_ROWS])
    suggested, counts = {}, dict(zip(schema.names, (~np.isnan(track.values)).sum(0), strict=True))
    for name, near, far in zip(
        schema.names, _misses(schema, track, 2), _misses(schema, track, STRIDE), strict=True
    ):
        if len(near):
            # The few moves of a channel that mostly stands still are not its noise.
            near = near * min(4 * len(near) / counts[name], 1) ** 0.5
            noise, movement = np.median(near) / MEDIAN_MISS, np.quantile(far, SHARE_WITHIN) if len(far) else 0
            suggested[name] = shortened(float(np.clip(movement, FEWEST_NOISES * noise, MOST_NOISES * noise)))
    return suggested


def max_silence_s(config: Config, rate_hz: float) -> float:
    """To go with suggested tolerances: the default would leave a slow log nothing to skip."""
    if config.max_silence_s != Config().max_silence_s:
        return config.max_silence_s
    return min(max(config.max_silence_s, SILENT_TICKS / rate_hz), MAX_WAIT_S)


def _misses(schema: Schema, track: Track, stride: int) -> list[Floats]:
    """For each channel, how far readings lie from the lines through every so many, where they miss."""
    sampled = ~np.isnan(track.values)
    hidden = sampled & (sampled.cumsum(0) % stride != 1)
    samples = Samples(schema, [Track(track.time_us, np.where(hidden, np.nan, track.values))])
    queries = Queries(0 * track.time_us, track.time_us, np.full_like(track.time_us, track.time_us[-1]))
    parts = []
    for start in range(0, len(sampled), 1024):
        rows = slice(start, start + 1024)
        near = samples.around(queries.take(rows), np.empty(0))
        truth = schema.offset_of(schema.usable(track.values[rows]), near.origin)
        errors = schema.length(plain.estimates(near)[plain.LINEAR] - truth)
        # A ramp misses its line only by the arithmetic's rounding, which is no noise.
        counted = hidden[rows] & near.bridged & ~schema.discrete & (errors > 1e-7 * (1 + np.abs(near.origin)))
        parts.append(np.where(counted, errors, np.nan))
    return [column[~np.isnan(column)] for column in np.concatenate(parts).T]
