"""Fine-tuning on logs that are slower or faster than those that a model first learned from."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from telefill.arrays import Floats
from telefill.samples import Track
from telefill_ground.training.dice import Dice, constant
from telefill_ground.training.examples import Flights
from telefill_ground.training.gaps import Pattern
from telefill_ground.training.pieces import Pieces

# In a model's steps, the interval from which a log is slow, and that beyond which it teaches nothing.
SLOW_STEPS, SLOWEST_STEPS = 1.8, 26
SLOW_STRIDES = (2, 2, 3)


class PacedFlights(Flights):
    """Samples keep their true times. Slow ones are hidden at most two in a row, as their gaps are long."""

    def _hide(self, dice: Dice, pieces: Pieces, patterns: Sequence[Pattern]) -> Tensor:
        hidden, sampled = super()._hide(dice, pieces, patterns), ~pieces.truth.isnan()
        counts = sampled.sum(1) * constant(tuple((~self.schema.discrete).tolist()), dice.device)
        span_steps = (pieces.time_us[:, -1:] - pieces.time_us[:, :1]) / self.step_us
        # A piece is slow if half of its channels are.
        slow_channels = (counts > 0) & (span_steps >= SLOW_STEPS * (counts - 1))
        slow = 2 * slow_channels.sum(1) >= (counts > 0).sum(1)
        so_far = hidden.cumsum(1)
        in_a_row = so_far - (so_far * (sampled & ~hidden)).cummax(1).values
        shown = in_a_row % dice.choice(SLOW_STRIDES, len(hidden), 1, 1) == 0
        return hidden & ~(shown & slow[:, None, None])


def slowed(track: Track, speeds: Floats) -> Track:
    """Channels so many times faster than a model's pace would show it only gaps shorter than it fills."""
    strides = np.maximum(speeds + 0.1, 1).astype(int)
    if (strides == 1).all():
        return track
    values = np.where(((~np.isnan(track.values)).cumsum(0) - 1) % strides, np.nan, track.values)
    kept = ~np.isnan(values).all(1)
    return Track(track.time_us[kept], values[kept])
