"""The demo's result: what the edge published, beside the truth and linear interpolation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from telefill import plain
from telefill.arrays import Floats, microseconds
from telefill.channels import FILLED_SUFFIX, STD_SUFFIX, TIME_KEY, Schema
from telefill.config import Config
from telefill.filler import Filler
from telefill.samples import Queries, Samples
from telefill.segments import split
from telefill.table import Table
from telefill_ground.terminal import aligned


@dataclass(frozen=True)
class Outcome:
    """Arrays are [rows, channels], at the ticks that the edge published."""

    schema: Schema
    time_s: Floats
    filled: Floats
    std: Floats
    error: Floats  # NaN where the value was measured, or cannot be compared
    linear_error: Floats

    def table(self) -> str:
        lines, ratios = [["channel", "unit", "linear", "telefill", "ratio"]], []
        for quantity in self.schema.quantities:
            column = quantity.columns[0]
            scored = ~np.isnan(self.error[:, column])
            linear, ours = self.linear_error[scored, column].sum(), self.error[scored, column].sum()
            if linear > 0:
                ratios.append(max(ours / linear, 1e-3))
                unit = quantity.error_unit or self.schema.channels[self.schema.names[column]].unit or ""
                lines.append(
                    [
                        quantity.name,
                        unit,
                        f"{linear / scored.sum():.3g}",
                        f"{ours / scored.sum():.3g}",
                        f"{ratios[-1]:.2f}",
                    ]
                )
        overall = (
            [["all (geometric mean)", "", "", "", f"{np.exp(np.log(ratios).mean()):.2f}"]] if ratios else []
        )
        return aligned(lines + overall)


def compare(
    truth: Table, sent: Table, rows: Sequence[dict[str, Any]], schema: Schema, rate_hz: float
) -> Outcome:
    """Both tables must be one segment. Off its own samples, the truth is interpolated at full rate."""
    rows = [row for row in rows if truth.time_s[0] <= row[TIME_KEY] <= truth.time_s[-1]]
    time_s = np.array([row[TIME_KEY] for row in rows])
    filled, marks, std = (
        np.array(
            [
                [
                    np.nan if held else row.get(name + end, np.nan)
                    for name, held in zip(schema.names, schema.discrete, strict=True)
                ]
                for row in rows
            ],
            float,
        )
        for end in ("", FILLED_SUFFIX, STD_SUFFIX)
    )
    time_us = microseconds(time_s)
    queries = Queries(np.zeros_like(time_us), time_us, np.full_like(time_us, time_us[-1] * 2 - time_us[0]))
    all_samples, sent_samples = (
        Samples(schema, split(table, schema, np.ptp(time_s)).tracks) for table in (truth, sent)
    )
    real = Filler(schema, Config(), rate_hz).fill(all_samples, queries).values

    near = sent_samples.around(queries, np.empty(0))
    linear = plain.estimates(near)[plain.PLAIN_METHODS.index("linear")]
    linear_error = schema.length(linear - schema.offset_of(real, near.origin))
    error = np.where((marks == 1) & near.bridged, schema.error(filled, real), np.nan)
    return Outcome(schema, time_s, filled, std, error, linear_error)
