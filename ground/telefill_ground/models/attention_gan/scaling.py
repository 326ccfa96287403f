"""The graph's inputs in each channel's own units, and the vehicle's state as a network can use it."""

from itertools import combinations_with_replacement
from typing import NamedTuple

import torch
from torch import Tensor, nn

from telefill.samples import LAST
from telefill_ground.models.attention_gan.gap import Gap, describe
from telefill_ground.models.batch import Inputs
from telefill_ground.models.layers import QuantileTransform
from telefill_ground.models.profile import Profile

LARGEST_VALUE = 1e6  # in units
# In the widest moves seen in training. Up to here a channel informs the others; at twice this, not at all.
CREDIBLE_MOVE = 2.0
SMALLEST_MOVE = 1e-3  # in units; less is rounding
MAX_BEARINGS = 6
# The sine and cosine of yaw, from twice the products ww, wx, wy, wz, xx, xy, xz, yy, yz and zz.
_YAW = [[0, 0, 0, 1, 0, 1, 0, 0, 0, 0], [0.5, 0, 0, 0, 0.5, 0, 0, -0.5, 0, -0.5]]


class Scaled(NamedTuple):
    """Tensors are [rows, channels] unless marked."""

    gap: Gap  # in steps and units
    anchor: Tensor
    age: Tensor  # [NEIGHBOURS, rows, channels], how far in time each neighbour is
    credible: Tensor  # 0 for a channel that has gone wild, so that it cannot drag the others along
    context: Tensor  # [rows, channels, instants], flat where not credible
    level: Tensor  # from the channel's usual one
    rank: Tensor  # the level's quantile
    directions: Tensor  # [rows, directions]: of angles, and of rotations (which q and -q share)
    bearings: Tensor  # [rows, bearings]: sines and cosines of the angles, and of each rotation's yaw


class Scaling(nn.Module):
    per_unit: Tensor
    per_credible_move: Tensor
    median: Tensor
    level_range: Tensor
    angles: Tensor
    radians: Tensor
    quaternion_pairs: Tensor
    to_bearings: Tensor

    def __init__(self, profile: Profile) -> None:
        super().__init__()
        self.step_s = profile.step_s
        (angles,) = profile.radians.nonzero().T
        pairs = [
            pair for columns in profile.quaternions for pair in combinations_with_replacement(columns, 2)
        ]
        self.directions = 2 * len(angles) + len(pairs)
        self.quantile = QuantileTransform(profile.quantiles)
        self.register_buffer("per_unit", profile.continuous / profile.unit)
        self.register_buffer("per_credible_move", profile.unit / (CREDIBLE_MOVE * profile.widest_move))
        self.register_buffer("median", profile.quantiles.median(0).values)
        self.register_buffer("level_range", profile.quantiles[-1] - profile.quantiles[0])
        self.register_buffer("angles", angles)
        self.register_buffer("radians", profile.radians[angles])
        self.register_buffer("quaternion_pairs", torch.tensor(pairs, dtype=torch.long).reshape(-1, 2).T)
        self.register_buffer("to_bearings", _to_bearings(len(angles), len(profile.quaternions)))
        self.bearings = self.to_bearings.shape[1]

    def in_units(self, offsets: Tensor) -> Tensor:
        return (offsets * self.per_unit).clamp(-LARGEST_VALUE, LARGEST_VALUE)

    def forward(self, inputs: Inputs) -> Scaled:
        value, heard = self.in_units(inputs.local), inputs.present[LAST]
        time, anchor = inputs.offset_s / self.step_s, self.in_units(inputs.anchor)
        gap = describe(inputs.present, time, value, anchor, SMALLEST_MOVE)
        move = inputs.context.abs().amax(2) * self.per_unit
        credible = (2 - move * self.per_credible_move).clamp(0, 1)
        context = inputs.context * (self.per_unit * credible)[..., None]

        known = heard * credible
        level = (inputs.level - self.median).minimum(self.level_range).maximum(-self.level_range)
        directions = [known[:, :0]]
        if len(self.angles):
            angle = (inputs.level + inputs.anchor)[:, self.angles] * self.radians
            directions += [angle.sin() * known[:, self.angles], angle.cos() * known[:, self.angles]]
        if self.quaternion_pairs.numel():
            parts = inputs.level.clamp(-1, 1) * known
            directions.append(2 * parts[:, self.quaternion_pairs[0]] * parts[:, self.quaternion_pairs[1]])
        rank = self.quantile(inputs.level) * known
        age, level = (1 + time.abs()).log(), level * self.per_unit * known
        joined = torch.cat(directions, 1)
        bearings = joined @ self.to_bearings if self.bearings else joined
        return Scaled(gap, anchor, age, credible, context, level, rank, joined, bearings)


def _to_bearings(angles: int, quaternions: int) -> Tensor:
    """[directions, bearings]. Rotations come first, as they surely are the vehicle's own."""
    of_angles = torch.eye(2 * angles).reshape(2 * angles, 2, angles).mT.flatten(1)
    every: Tensor = torch.block_diag(of_angles, *[torch.tensor(_YAW).T] * quaternions).roll(
        2 * quaternions, 1
    )
    return every[:, :MAX_BEARINGS].contiguous()
