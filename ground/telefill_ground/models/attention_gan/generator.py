"""The generator: a correction to interpolation, its uncertainty, and a texture to add to it."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from telefill_ground.models.attention_gan import gap as gaps
from telefill_ground.models.attention_gan.across import FEATURES_PER_CHANNEL, AcrossChannels
from telefill_ground.models.attention_gan.coupling import CONTEXT_STEPS, GUIDES, Coupling
from telefill_ground.models.attention_gan.scaling import Scaling
from telefill_ground.models.attention_gan.texture import Texture
from telefill_ground.models.batch import Inputs
from telefill_ground.models.layers import CellLinear, squash
from telefill_ground.models.profile import Profile

WIDTH, MESSAGE_WIDTH = 64, 16
PULLS = 3
_FEATURES = gaps.FEATURES + FEATURES_PER_CHANNEL + GUIDES + PULLS + 1
_CHOICES = gaps.CORRECTIONS + GUIDES + PULLS + 1


class Estimate(NamedTuple):
    value: Tensor  # [rows, channels], in units
    std: Tensor
    state: Tensor  # [WIDTH, rows x channels]
    gap: gaps.Gap


class Trunk(nn.Module):
    """One small network for every cell, with one exchange of messages between the channels of a row."""

    def __init__(self, profile: Profile) -> None:
        super().__init__()
        self.first = CellLinear(_FEATURES, WIDTH)
        self.second = CellLinear(WIDTH, WIDTH)
        self.tell = CellLinear(WIDTH, MESSAGE_WIDTH)
        self.third = CellLinear(WIDTH + MESSAGE_WIDTH, WIDTH)
        self.fourth = CellLinear(WIDTH, WIDTH)
        self.embedding = nn.Parameter(torch.zeros(WIDTH, 1, profile.channels))
        self.listen = nn.Parameter(profile.same_sensor / profile.same_sensor.sum(0))

    def forward(self, features: Tensor, credible: Tensor) -> Tensor:
        """[features, rows, channels] to [WIDTH, rows x channels]"""
        by_channel = (-1, *features.shape[1:])
        x = (self.first(features.flatten(1)).reshape(by_channel) + self.embedding).relu_().flatten(1)
        x = x + self.second(x).relu_()
        heard = (self.tell(x).reshape(by_channel) * credible) @ self.listen
        x = x + self.third(torch.cat([x, heard.flatten(1)])).relu_()
        state: Tensor = x + self.fourth(x).relu_()
        return state


class Estimator(nn.Module):
    """Weighs the corrections on offer for each cell, then how far to trust them over a plain value."""

    def __init__(self, profile: Profile) -> None:
        super().__init__()
        self.scaling = Scaling(profile)
        self.across = AcrossChannels(profile, self.scaling.directions)
        self.coupling = Coupling(profile, self.scaling.directions)
        self.trunk = Trunk(profile)
        steps = torch.tensor(CONTEXT_STEPS)
        self.averages = nn.Parameter(torch.stack([steps < 0, steps > 0], 1) / (steps < 0).sum())
        self.weigh = CellLinear(WIDTH, _CHOICES + gaps.PLAIN)
        self.doubt = nn.Sequential(CellLinear(WIDTH + gaps.SCALARS + 1, 32), nn.ReLU(), CellLinear(32, 2))
        # With no correction, and next to no trust in either end, training starts from the anchor.
        nn.init.zeros_(self.weigh.weight)
        with torch.no_grad():
            self.weigh.bias.copy_(torch.tensor([0.0] * _CHOICES + [-1, -3, -3])[:, None])

    def forward(self, inputs: Inputs) -> Estimate:
        scaled = self.scaling(inputs)
        gap, anchor = scaled.gap, scaled.gap.plain[0]
        by_channel = (-1, *anchor.shape)
        shared = self.across(scaled, inputs.present)

        # A noisy signal returns to its recent average, and a released stick to its centre.
        pulls = torch.cat([(scaled.context @ self.averages).permute(2, 0, 1), -scaled.level[None]]) - anchor
        offers = torch.cat([self.coupling(scaled), pulls / (1 + pulls.abs() / (4 * gap.roughness))])
        sizes = squash(offers / (gap.roughness + 0.3))
        state = self.trunk(torch.cat([gap.features, shared, sizes, scaled.rank[None]]), scaled.credible)

        weights, trust = self.weigh(state).reshape(by_channel).split([_CHOICES, gaps.PLAIN])
        corrected = 0.4 * (weights * torch.cat([gap.corrections, offers, shared[:1]])).sum(0)
        # Quantised and held signals are often exactly a neighbour, which a sum of corrections never hits.
        odds = (2 * trust).clamp(-15, 15).exp()
        correction = (corrected + (odds * (gap.plain - anchor)).sum(0)) / (1 + odds.sum(0))

        clues = torch.cat(
            [gap.features[-gaps.SCALARS :], squash(correction.detach().abs() / gap.roughness)[None]]
        )
        doubt = self.doubt(torch.cat([state, clues.flatten(1)])).reshape(by_channel)
        relative, absolute = doubt.clamp(-12, 12).exp().unbind(0)
        std = (relative * gap.roughness + absolute) * gap.envelope.sqrt()
        value = inputs.anchor * self.scaling.per_unit + correction * gap.envelope
        return Estimate(value, std, state, gap)


class Generator(nn.Module):
    """The exported graph; see `telefill.graph`."""

    unit: Tensor

    def __init__(self, profile: Profile) -> None:
        super().__init__()
        self.estimator = Estimator(profile)
        self.texture = Texture(profile, WIDTH)
        self.register_buffer("unit", profile.unit)

    def forward(self, *tensors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        inputs = Inputs(*tensors)
        estimate = self.estimator(inputs)
        texture = self.texture(estimate.state, estimate.gap, inputs.noise[None])[0] * estimate.std
        return estimate.value * self.unit, estimate.std * self.unit, texture * self.unit
