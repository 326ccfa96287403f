"""Windows of a flight as the PyPOTS networks are given them: centred and scaled by what they hold."""

from dataclasses import dataclass

import numpy as np
import torch

STEPS = 32  # the referee's longest gap is 25 rows, so some window always holds both of its ends
LEAST_SCALE = 0.1  # of the channel's usual spread, so that a flat window is not blown up


@dataclass(frozen=True)
class Windows:
    """Every tensor is [windows, steps, channels], or broadcasts to it."""

    given: torch.Tensor  # centred and scaled, and zero where not seen
    seen: torch.Tensor
    centre: torch.Tensor
    scale: torch.Tensor

    @property
    def inside(self):
        """The hidden cells with a sample on both sides."""
        return ~self.seen & self._after_one & self._before_one

    @property
    def trailing(self):
        """The hidden cells after the last sample, which is where a live row is."""
        return self._after_one & ~self._before_one

    @property
    def _after_one(self):
        return self.seen.cumsum(1) > 0

    @property
    def _before_one(self):
        return self.seen.flip(1).cumsum(1).flip(1) > 0

    def restore(self, estimate):
        return self.centre + self.scale * estimate


def cut(rows, ends):
    """The windows of an array that end at the given rows."""
    return torch.from_numpy(rows[ends[:, None] + np.arange(1 - STEPS, 1)])


def padded(time_s, signals):
    """A flight with empty rows ahead of it, so that a window can end at its first row."""
    return np.pad(time_s, (STEPS - 1, 0), "edge"), np.pad(
        signals, ((STEPS - 1, 0), (0, 0)), constant_values=np.nan
    )


def prepare(time_s, values, moving, usual_spread):
    """Take each channel's mean out, and from the `moving` ones their straight line in time as well.

    Only the window's own samples are used, so its last row is estimated without look-ahead.
    """
    seen = ~values.isnan()
    values, count = values.nan_to_num(), seen.sum(1, keepdim=True).clamp(min=1)

    def mean(each):
        return (each * seen).sum(1, keepdim=True) / count

    centre = mean(values).expand_as(values).clone()
    elapsed_s = time_s[..., None] - mean(time_s[..., None])
    slope = mean(elapsed_s * (values - centre)) / mean(elapsed_s**2).clamp(min=1e-9)
    centre[..., moving] += (slope * elapsed_s)[..., moving]
    rest = (values - centre) * seen
    scale = 2 * mean(rest.abs()) + LEAST_SCALE * usual_spread
    return Windows((rest / scale).nan_to_num().float(), seen, centre, scale)
