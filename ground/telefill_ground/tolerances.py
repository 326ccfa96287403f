"""Suggesting tolerances from flights, for those who have not chosen their own."""

import numpy as np

from telefill import plain
from telefill.channels import Schema
from telefill.samples import Queries, Samples, Track
from telefill.sampling.parcel import shortened

STRIDE, SHARE_WITHIN = 8, 0.9


def suggest(schema: Schema, track: Track) -> dict[str, float]:
    """What nine in ten readings lie within, of the lines through every eighth. A still channel gets none."""
    sampled = ~np.isnan(track.values)
    hidden = sampled & (sampled.cumsum(0) % STRIDE != 1)
    samples = Samples(schema, [Track(track.time_us, np.where(hidden, np.nan, track.values))])
    horizon_us = np.full_like(track.time_us, track.time_us[-1])
    near = samples.around(Queries(0 * horizon_us, track.time_us, horizon_us), np.empty(0))
    truth = schema.offset_of(schema.usable(track.values), near.origin)
    errors = schema.length(plain.estimates(near)[plain.LINEAR] - truth)
    counted = hidden & near.bridged & (errors > 0) & ~schema.discrete
    return {
        name: shortened(float(np.quantile(errors[counted[:, column], column], SHARE_WITHIN)))
        for column, name in enumerate(schema.names)
        if counted[:, column].any()
    }
