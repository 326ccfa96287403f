"""The generator: a correction to interpolation, its uncertainty, and a texture to add to it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from telefill_ground.models.attention_gan.across import AcrossChannels, Meeting
from telefill_ground.models.attention_gan.blind import WEIGHT_SCALE, WIDTH, Cell, Choice
from telefill_ground.models.attention_gan.coupling import CONTEXT_STEPS, GUIDES, Coupling
from telefill_ground.models.attention_gan.gap import Gap
from telefill_ground.models.attention_gan.rounding import Rounding
from telefill_ground.models.attention_gan.scaling import Scaled, Scaling
from telefill_ground.models.attention_gan.texture import Texture
from telefill_ground.models.batch import Inputs
from telefill_ground.models.layers import CellLinear, squash
from telefill_ground.models.profile import Profile
from telefill_ground.training.precision import full_precision

FLOOR = 0.02  # in units; the least roughness that an offer is measured against
SIZES, PULLS = 4, 3
_OFFERS = GUIDES + PULLS + 1
_FIRST_HINTS = 0.1  # of a new layer's usual weights, so that training starts close to the default model


class Estimate(NamedTuple):
    value: Tensor  # [rows, channels], in units
    std: Tensor
    state: Tensor  # [WIDTH, rows x channels]
    gap: Gap


class Estimator(nn.Module):
    """The default model's cell, told its channel, its scale and what the other channels did."""

    def __init__(self, profile: Profile) -> None:
        super().__init__()
        self.scaling = Scaling(profile)
        self.cell = Cell()
        self.across = AcrossChannels(profile)
        self.coupling = Coupling(profile, self.scaling)
        self.meeting = Meeting(profile, self.scaling.directions)
        steps = torch.tensor(CONTEXT_STEPS)
        self.averages = nn.Parameter(torch.stack([steps < 0, steps > 0], 1) / (steps < 0).sum())
        self.notice = CellLinear(SIZES + _OFFERS + 1, WIDTH)
        self.embedding = nn.Parameter(torch.zeros(WIDTH, 1, profile.channels))
        self.weigh = CellLinear(WIDTH, _OFFERS + 2)
        with torch.no_grad():
            for layer in (self.notice, self.meeting.hear, self.weigh):
                layer.weight.mul_(0 if layer is self.weigh else _FIRST_HINTS)
                layer.bias.zero_()

    def forward(self, inputs: Inputs) -> Estimate:
        with full_precision(inputs.anchor.device):
            scaled = self.scaling(inputs)
            lead, offers = self._offers(scaled)
        gap, by_channel = scaled.gap, (-1, *scaled.anchor.shape)
        attended, sequence = self.across(scaled, inputs.present)
        offers = torch.cat([offers, attended[None]])

        sizes = torch.stack([gap.roughness, gap.spread, gap.width, gap.start.abs()]) + FLOOR
        seen = [sizes.log().clamp(max=9) / 2.5, squash(offers / (gap.roughness + 0.3)), scaled.rank[None]]
        noticed = self.notice(torch.cat(seen).flatten(1)).reshape(by_channel)
        state = self.cell.look(gap, (noticed + self.embedding.type_as(noticed)).flatten(1))
        state = self.cell.think(state, self.meeting(state, scaled, sequence))

        own = self.cell.choose(state, gap)
        weights, follow, doubt = self.weigh(state).float().reshape(by_channel).split([_OFFERS, 1, 1])
        straight = own.straight + follow[0].tanh() * (lead - own.straight)
        bent = own.bent + WEIGHT_SCALE * (weights * offers).sum(0)
        correction, std = self.cell.settle(state, gap, Choice(straight, bent, own.odds))
        # Zero at a sample, so that no correction jumps there.
        envelope = (2 * gap.nearest).clamp(0, 1)
        std = (std + 0.1 * (doubt[0] - 1).clamp(-12, 12).exp()) * envelope.sqrt()
        return Estimate(inputs.anchor * self.scaling.per_unit + correction * envelope, std, state, gap)

    def _offers(self, scaled: Scaled) -> tuple[Tensor, Tensor]:
        """The coupling's own correction to the anchor, and more [offers, rows, channels] to add to any."""
        gap = scaled.gap
        first, others = self.coupling(scaled).split([1, GUIDES - 1])
        lead = first[0] + gap.line - scaled.anchor
        # A noisy signal returns to its recent average, and a released stick to its centre.
        usual = torch.cat([(scaled.context @ self.averages).permute(2, 0, 1), -scaled.level[None]])
        pulls = usual - scaled.anchor
        pulls = pulls / (1 + pulls.abs() / (4 * (gap.roughness + FLOOR)))
        return lead, torch.cat([(lead - gap.straight)[None], others, pulls])


class Generator(nn.Module):
    """The exported graph; see `telefill.graph`."""

    unit: Tensor

    def __init__(self, profile: Profile) -> None:
        super().__init__()
        self.estimator = Estimator(profile)
        self.texture = Texture(profile, WIDTH)
        self.rounding = Rounding(profile)
        self.register_buffer("unit", profile.unit)

    def forward(self, *tensors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        inputs = Inputs(*tensors)
        estimate = self.estimator(inputs)
        texture = self.texture(estimate.state, estimate.gap, inputs.noise[None])[0] * estimate.std
        value = estimate.value * self.unit
        rounded = self.rounding(value, inputs.local)
        # The texture was learned on top of the estimate as it is before rounding.
        return rounded, estimate.std * self.unit, texture * self.unit + value - rounded
