"""Drawing an estimate towards the values that a coarse sensor can report."""

import math

import torch
from torch import Tensor, nn

from telefill_ground.models.profile import Profile


class Rounding(nn.Module):
    """The least absolute error is at the median, which is one of those values.

    The staircase is smooth, so that a last digit of difference between two runtimes stays that.
    """

    radians: Tensor  # a turn for each quantum
    reach: Tensor

    def __init__(self, profile: Profile) -> None:
        super().__init__()
        self.register_buffer("radians", torch.where(profile.quantum > 0, math.tau / profile.quantum, 0))
        self.register_buffer("reach", profile.quantum / math.tau)

    def forward(self, estimate: Tensor, neighbours: Tensor) -> Tensor:
        """Both are offsets from the last sample. Where those do not lie on the steps, nothing is changed."""
        off_step = (neighbours * self.radians / 2).sin().abs().amax(0)
        reach = (2 - 10 * off_step).clamp(0, 1) * self.reach
        for _ in range(2):
            estimate = estimate - (estimate * self.radians).sin() * reach
        return estimate
