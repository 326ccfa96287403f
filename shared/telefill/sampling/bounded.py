"""Keeping a sampler's promise: filling within its tolerance, and showing where it does not hold."""

from typing import TypeAlias

import numpy as np

from telefill.arrays import US_PER_S, Bools, Floats
from telefill.channels import Schema
from telefill.graph import BAND_STDS
from telefill.samples import LAST, NEXT, ROUNDING_STD, SPACING_US, SPAN_US, TOLERANCE, Neighbours
from telefill.sampling.parcel import MODEL_SHARE, ROUNDING_SHARE, Kept, Parcel

# Readings spread over a corridor with this deviation at most, in tolerances (see docs/sampling.md).
LARGEST_STD = 0.48
# Equal samples do not show that the readings between were equal.
SMALLEST_STD = 0.03
# A spreadsheet keeps Unix times to 10 µs.
LARGEST_SLACK_US = 50

Mark: TypeAlias = tuple[float, float, float, float]
NO_MARK: Mark = (0.0, 0.0, 0.0, 0.0)


def mark_of(sample: Kept, parcel: Parcel, *, understood: bool) -> Mark:
    """Unless the receiver takes the quantity for the same kind, it cannot draw the sampler's line."""
    tolerance = sample.bound.tolerance
    rounding_std = parcel.rounded * ROUNDING_SHARE * tolerance * (len(sample.values) / 12) ** 0.5
    return tolerance, sample.span_us * understood, rounding_std, parcel.header.spacing_us


class Gaps:
    """What the marks on its two samples say of each cell's gap. Arrays are [rows, channels]."""

    def __init__(self, schema: Schema, near: Neighbours, marks: Floats, line: Floats) -> None:
        self._schema, self._near, self._marks, self._line = schema, near, marks, line
        width_us = np.rint((near.offset_s[NEXT] - near.offset_s[LAST]) * US_PER_S)
        # After a loss, the sample that a span reaches back to is not the one that is here.
        slack_us = np.minimum(marks[SPACING_US, 1] / 4, LARGEST_SLACK_US)
        self.covered: Bools = near.bridged & (np.abs(marks[SPAN_US, 1] - width_us) <= slack_us)
        self._tolerance = np.where(self.covered, marks[TOLERANCE, 1], marks[TOLERANCE].max(0))

    def confine(self, local: Floats) -> Floats:
        """Bring estimates as near to the straight line as the promise needs."""
        correction = local - self._line
        length = np.maximum(self._schema.length(correction), 1e-300)
        share = np.minimum(MODEL_SHARE * self._tolerance, length) / length
        confined: Floats = self._line + share * correction
        return np.where(self.covered & ~self._schema.discrete, confined, local)

    def std(self, estimated: Floats) -> Floats:
        """The 90% band is narrower than the tolerance where that holds, and no narrower elsewhere."""
        inside = np.hypot(estimated, self._marks[ROUNDING_STD, 1])
        inside = inside.clip(SMALLEST_STD * self._tolerance, LARGEST_STD * self._tolerance)
        std: Floats = np.where(self.covered, inside, np.maximum(estimated, self._tolerance / BAND_STDS))
        return std

    def rounding_std(self, behind: Bools) -> Floats:
        """Of the sample before the cell, or else of the one after it."""
        std: Floats = np.where(behind, self._marks[ROUNDING_STD, 0], self._marks[ROUNDING_STD, 1])
        return std

    def may_snap(self, behind: Bools, distance_s: Floats) -> Bools:
        """A nearby sample must not stand for a tick at which a very different reading was skipped."""
        no_reading_nearer = distance_s * US_PER_S <= self._marks[SPACING_US, 1] / 2
        off_line = self._schema.length(np.where(behind, 0.0, self._near.local[NEXT]) - self._line)
        alike = (off_line <= MODEL_SHARE * self._tolerance) | self._schema.discrete
        allowed: Bools = ~self.covered | no_reading_nearer | alike
        return allowed
