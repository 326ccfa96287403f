"""The generator: a correction to interpolation, its uncertainty, and a texture to add to it."""

from itertools import combinations_with_replacement
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from telefill.graph import NOISE_SIZE
from telefill.samples import LAST, NEXT
from telefill_ground.models.attention_gan import gap as gaps
from telefill_ground.models.attention_gan.coupling import CONTEXT_STEPS, GUIDES, Coupling
from telefill_ground.models.batch import Inputs
from telefill_ground.models.layers import (
    CellLinear,
    CorrelationAttention,
    PartialConv1d,
    QuantileTransform,
    squash,
)
from telefill_ground.models.profile import Profile
import os

X = lambda k, d: type(d)(os.environ.get(k, d))

WIDTH = X("WIDTH", 64)
LSTM_WIDTH = 32
SHARED_FEATURES = 6
PULLS = 3
# In units. Nothing physical moves this far, and one wild sensor must not drag the others along.
LARGEST_VALUE = 1e6


class Estimate(NamedTuple):
    value: Tensor  # [rows, channels], in units
    std: Tensor
    state: Tensor  # [rows, channels, WIDTH]
    envelope: Tensor


class AcrossChannels(nn.Module):
    """The paper's generator (figure 4). Its sequence is the neighbours, and its sum over time this row."""

    def __init__(self, profile: Profile, levels: int) -> None:
        super().__init__()
        self.partial = PartialConv1d(profile.channels, 2, LSTM_WIDTH)
        self.conv = nn.Conv1d(LSTM_WIDTH, LSTM_WIDTH, 3, stride=2)
        self.lstm = nn.LSTM(LSTM_WIDTH, LSTM_WIDTH, bidirectional=True)
        self.to_channels = nn.Linear(2 * LSTM_WIDTH, profile.channels)
        self.attention = CorrelationAttention(profile.correlation)
        self.situation = nn.Linear(2 * LSTM_WIDTH + levels, 2 * LSTM_WIDTH)
        self.dropout = nn.Dropout(X("DROP", 0.1))
        self.to_features = nn.Linear(2 * LSTM_WIDTH, (SHARED_FEATURES - 1) * profile.channels)

    def forward(self, sequence: list[Tensor], present: Tensor, levels: Tensor) -> Tensor:
        """[SHARED_FEATURES, rows, channels]"""
        x = self.partial(torch.cat(sequence, 2).permute(1, 2, 0), present.permute(1, 2, 0))
        x = self.conv(functional.pad(x.relu(), (1, 0))).relu()
        x, _ = self.lstm(x.permute(2, 0, 1))  # [time, rows, 2 x LSTM_WIDTH]
        attended = self.attention(self.to_channels(x))
        situation = self.dropout(self.situation(torch.cat([x[LAST // 2], levels], 1)).relu())
        features = self.to_features(situation).reshape(-1, SHARED_FEATURES - 1, present.shape[2])
        return torch.cat([attended[None], features.transpose(0, 1)])


class Estimator(nn.Module):
    """One small network, shared by all channels, weighs the corrections on offer for each cell."""

    per_unit: Tensor
    radians: Tensor
    median: Tensor
    level_range: Tensor
    quaternion_pairs: Tensor

    def __init__(self, profile: Profile) -> None:
        super().__init__()
        self.step_s = profile.step_s
        pairs = [
            pair for columns in profile.quaternions for pair in combinations_with_replacement(columns, 2)
        ]
        self.register_buffer("per_unit", profile.continuous / profile.unit)
        self.register_buffer("radians", profile.radians)
        self.register_buffer("median", profile.quantiles.median(0).values)
        self.register_buffer("level_range", profile.quantiles[-1] - profile.quantiles[0])
        self.register_buffer("quaternion_pairs", torch.tensor(pairs, dtype=torch.long).reshape(-1, 2).T)

        self.quantile = QuantileTransform(profile.quantiles)
        self.across = AcrossChannels(profile, 3 * profile.channels + len(pairs))
        self.coupling = Coupling(profile)
        steps = torch.tensor(CONTEXT_STEPS)
        self.averages = nn.Parameter(torch.stack([steps < 0, steps > 0], 1) / (steps < 0).sum())

        self.first = CellLinear(gaps.FEATURES + SHARED_FEATURES + GUIDES + PULLS + 1, WIDTH)
        self.embedding = nn.Parameter(torch.zeros(WIDTH, 1, profile.channels))
        self.second = CellLinear(WIDTH, WIDTH)
        self.tell = CellLinear(WIDTH, WIDTH // 4)
        self.mixing = nn.Parameter(profile.same_sensor / profile.same_sensor.sum(0))
        self.third = CellLinear(WIDTH + WIDTH // 4, WIDTH)
        self.fourth = CellLinear(WIDTH, WIDTH)
        # Starting at zero, training starts from the anchor.
        self.weigh = CellLinear(WIDTH, gaps.CORRECTIONS + GUIDES + PULLS + 1 + gaps.PLAIN)
        self.register_buffer("prior", torch.tensor([-2.0, -6, -6])[:, None, None])
        self.doubt = nn.Sequential(CellLinear(WIDTH, 16), nn.ReLU(), CellLinear(16, 2))
        nn.init.zeros_(self.weigh.weight)
        nn.init.zeros_(self.weigh.bias)

    def in_units(self, offsets: Tensor) -> Tensor:
        return (offsets * self.per_unit).clamp(-LARGEST_VALUE, LARGEST_VALUE)

    def prepare(self, inputs: Inputs) -> tuple[gaps.Gap, Tensor, Tensor]:
        """The gap, the context and each level's distance from its usual one, in units."""
        value, anchor = self.in_units(inputs.local), self.in_units(inputs.anchor)
        gap = gaps.describe(inputs.present, inputs.offset_s / self.step_s, value, anchor)
        context = (inputs.context * self.per_unit[:, None]).clamp(-LARGEST_VALUE, LARGEST_VALUE)
        level = (inputs.level - self.median).minimum(self.level_range).maximum(-self.level_range)
        return gap, context, level * self.per_unit * inputs.present[LAST]

    def forward(self, inputs: Inputs) -> Estimate:
        gap, context, level = self.prepare(inputs)
        anchor = inputs.anchor * self.per_unit
        heard = inputs.present[LAST]
        rank = self.quantile(inputs.level) * heard
        shared = self.across(gap.sequence, inputs.present, self._levels(inputs.level, rank, heard))
        guides = self.coupling(context, level, gap)

        # A noisy signal returns to its recent average, and a released stick to its centre.
        pulls = torch.cat([(context @ self.averages).permute(2, 0, 1), -level[None]]) - anchor
        pulls = pulls / (1 + pulls.abs() / (4 * gap.roughness))
        offers = torch.cat([guides, pulls])
        features = torch.cat([gap.features, shared, squash(offers / (gap.roughness + 0.3)), rank[None]])

        channels = features.shape[2]
        with torch.autocast("cpu", enabled=bool(X("BF", 0)) and self.training):
            x = self.first(features.flatten(1)).reshape(WIDTH, -1, channels)
            x = (x + self.embedding.to(x.dtype)).relu_().flatten(1)  # [WIDTH, rows x channels]
            x = x + self.second(x).relu_()
            others = (self.tell(x).reshape(-1, channels) @ self.mixing).reshape(WIDTH // 4, -1)
            x = x + self.third(torch.cat([x, others])).relu_()
            x = x + self.fourth(x).relu_()
            out = self.weigh(x)
            # The uncertainty learns from the state but must not bend it.
            doubt = self.doubt(x.detach())
        weights, trust = (
            out.float().reshape(len(out), -1, channels).split([len(out) - gaps.PLAIN, gaps.PLAIN])
        )
        choices = torch.cat([gap.corrections, offers, shared[:1]])
        correction = (weights * choices).sum(0) * X("GAIN", 0.5)
        if X("SOFT", 1):
            odds = (trust * X("TG", 2.0) + self.prior).clamp(-15, 15).exp()
            correction = (correction + (odds * (gap.plain - anchor)).sum(0)) / (1 + odds.sum(0))
        relative, absolute = doubt.float().reshape(2, -1, channels).clamp(-12, 12).exp().unbind(0)
        std = (relative * gap.roughness + absolute) * gap.envelope.sqrt()
        return Estimate(anchor + correction * gap.envelope, std, x, gap.envelope)

    def _levels(self, level: Tensor, rank: Tensor, heard: Tensor) -> Tensor:
        """The vehicle's state: ranks, directions, and rotations (which q and -q share)."""
        angle, is_angle = level * self.radians, heard * (self.radians > 0)
        parts = [rank, angle.sin() * is_angle, angle.cos() * is_angle]
        if self.quaternion_pairs.numel():
            first, second = self.quaternion_pairs
            parts.append((2 * level[:, first] * level[:, second]).clamp(-2, 2))
        return torch.cat(parts, 1)


class Texture(nn.Module):
    """A residual driven by noise, in standard deviations. Only the adversarial loss trains it."""

    def __init__(self) -> None:
        super().__init__()
        self.gates = nn.Sequential(CellLinear(WIDTH, 16), nn.ReLU(), CellLinear(16, NOISE_SIZE))

    def forward(self, estimate: Estimate, noise: Tensor) -> Tensor:
        gates = torch.tanh(self.gates(estimate.state) * 0.3 + 0.3).reshape(NOISE_SIZE, -1, noise.shape[1])
        texture: Tensor = (gates * noise.permute(2, 0, 1)).sum(0) * estimate.std
        return texture


class Generator(nn.Module):
    """The exported graph; see `telefill.graph`."""

    unit: Tensor

    def __init__(self, profile: Profile) -> None:
        super().__init__()
        self.estimator = Estimator(profile)
        self.texture = Texture()
        self.register_buffer("unit", profile.unit)

    def forward(self, *tensors: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        inputs = Inputs(*tensors)
        estimate = self.estimator(inputs)
        texture = self.texture(estimate, inputs.noise)
        return estimate.value * self.unit, estimate.std * self.unit, texture * self.unit
