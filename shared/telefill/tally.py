"""The evidence that a model is losing to a plain method, and when there is enough of it."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from telefill.arrays import US_PER_S, Bools, Floats, Ints
from telefill.filler import Filler

# Samples near in time err alike, so evidence is counted in stretches of at least this much.
STRETCH_US, FEWEST_ROWS = 2 * US_PER_S, 4
# What bounds the cost: a faster sender has only a share of its samples judged.
MOST_ROWS = 40
HALF_LIFE_STRETCHES = 45
# To be benched, the model must lose by this share, by more than luck, and by an amount that matters:
# on the ground, holding is all but exact. That amount is a share of the usual error.
LOSING_BY, STANDARD_ERRORS, NEGLIGIBLE_SHARE = 0.1, 3.0, 0.02
# The default model was never validated on the channel, so less evidence will do.
DEFAULT_LOSING_BY, DEFAULT_STANDARD_ERRORS = 0.03, 2.2
WILD_IN_USUAL_ERRORS = 2.0


class Tally:
    """Sums in which old stretches fade. Each is [live or bridged, channels]."""

    def __init__(self, filler: Filler) -> None:
        self._validated_error, self._by_default = filler.fallback_error, filler.by_default
        self._losing_by = np.where(filler.by_default, DEFAULT_LOSING_BY, LOSING_BY)
        self._standard_errors = np.where(filler.by_default, DEFAULT_STANDARD_ERRORS, STANDARD_ERRORS)
        self._sums = np.zeros((9, *self._validated_error.shape))
        self.samples, self.model, self.plain, self.stretches = self._sums[:4]
        self._excess, self._allowance, self._squares, self._log_errors, self._erring = self._sums[4:]
        self.losing: Bools = np.zeros(self._validated_error.shape, bool)

    def add(self, samples: Floats, model: Floats, plain: Floats) -> None:
        kept = np.where(samples > 0, 0.5 ** (1 / HALF_LIFE_STRETCHES), 1.0)
        self._sums *= kept
        self._squares *= kept
        # Large errors weigh more, but no wild sample can make the case, or stand in its way.
        usual = self._usual_error(samples, model + plain) * samples
        weight = 1 / (model + plain + WILD_IN_USUAL_ERRORS * usual + 1e-300)
        excess = weight * (model - plain)
        allowance = weight * (self._losing_by * plain + NEGLIGIBLE_SHARE * usual)
        self._sums[:7] += (samples, model, plain, samples > 0, excess, allowance, np.square(excess))
        proven = self._excess > np.maximum(self._allowance, self._standard_errors * np.sqrt(self._squares))
        self.losing = proven | (self.losing & (self._excess > 0))

    def take_over(self, other: "Tally", theirs: list[int], ours: list[int]) -> None:
        """The other's evidence on its columns `theirs`."""
        self._sums[..., ours], self.losing[:, ours] = other._sums[..., theirs], other.losing[:, theirs]

    def _usual_error(self, samples: Floats, errors: Floats) -> Floats:
        """The plain error in validation. Without one, a geometric mean, which a wild sample barely moves."""
        if not self._by_default.any():
            return self._validated_error
        erring = errors > 0
        self._log_errors += np.log(np.where(erring, errors / np.maximum(2 * samples, 1), 1.0))
        self._erring += erring
        own = np.exp(self._log_errors / np.maximum(self._erring, 1e-300)) * (self._erring > 0)
        return np.where(self._by_default, own, self._validated_error)


def stretch_bounds(times_us: Sequence[int], after_us: int, last_row: int) -> list[int]:
    """The rows at which whole stretches start and end, from `after_us` on and no further than `last_row`."""
    bounds = [bisect_right(times_us, after_us)]
    while (end := max(bisect_right(times_us, after_us + STRETCH_US), bounds[-1] + FEWEST_ROWS)) <= last_row:
        bounds.append(end)
        after_us = times_us[end - 1]
    return bounds


def judged_rows(bounds: Sequence[int]) -> Ints:
    spans = pairwise(bounds)
    return np.concatenate(
        [np.arange(start, end, math.ceil((end - start) / MOST_ROWS)) for start, end in spans]
    )
