"""What the best estimate leaves out: a residual that moves, and moves together, as the sensors do."""

import math

import torch
from torch import Tensor, nn

from telefill.graph import NOISE_SIZE
from telefill.samples import LAST, NEIGHBOURS, NEXT
from telefill_ground.models.attention_gan.gap import SCALARS, SHARE, Gap
from telefill_ground.models.layers import CellLinear
from telefill_ground.models.profile import Profile

WIDTH = 32
# Half waves across the gap, by noise. A slow noise that changes sign within a gap makes a swing, and
# mixed with another channel's it makes one of them lag.
HALF_WAVES = (0, 4, 3, 2, 1, 1)
_ECHOES = slice(LAST - 2, NEXT + 3)
_PARTS = [NOISE_SIZE, NOISE_SIZE, 1, 6, 2]


class Character(nn.Module):
    """How each cell weighs the noises and its neighbours' swings."""

    radians: Tensor

    def __init__(self, profile: Profile, state_width: int) -> None:
        super().__init__()
        self.register_buffer("radians", math.pi * torch.tensor(HALF_WAVES)[:, None, None])
        self.first = CellLinear(state_width + SCALARS + NOISE_SIZE, WIDTH)
        self.embedding = nn.Parameter(torch.zeros(WIDTH, 1, profile.channels))
        self.last = CellLinear(WIDTH, sum(_PARTS))
        self.usual = nn.Parameter(torch.zeros(sum(_PARTS), 1, profile.channels))
        nn.init.zeros_(self.last.weight)
        nn.init.zeros_(self.last.bias)
        # The waves take the place of the flat gates from the start, as descent is slow to find them.
        with torch.no_grad():
            self.usual[1:NOISE_SIZE], self.usual[NOISE_SIZE : 2 * NOISE_SIZE] = -0.3, 0.3

    def forward(self, state: Tensor, gap: Gap) -> tuple[Tensor, ...]:
        """Weights [*, rows, channels] on the noises, on the siblings' noise, and on two kinds of swing."""
        by_channel = (-1, *gap.start.shape)
        scalars = gap.features[-SCALARS:]
        waves = (self.radians * scalars[SHARE]).cos()
        x = self.first(torch.cat([0.3 * state, scalars.flatten(1), waves.flatten(1)]))
        x = (x.reshape(by_channel) + self.embedding).relu()
        weights = 0.5 * self.last(x.flatten(1)).reshape(by_channel) + self.usual
        flat, waving, *rest = weights.split(_PARTS)
        return flat + waving * waves, *rest


class Texture(nn.Module):
    """A residual in standard deviations. It starts as independent noises, gated by the estimator's state."""

    siblings: Tensor

    def __init__(self, profile: Profile, state_width: int) -> None:
        super().__init__()
        channels = profile.channels
        self.gates = nn.Sequential(CellLinear(state_width, 16), nn.ReLU(), CellLinear(16, NOISE_SIZE))
        self.character = Character(profile, state_width)
        self.mixing = nn.Parameter(torch.zeros(NOISE_SIZE, channels, channels))
        self.crossing = nn.Parameter(torch.randn(2, channels, channels) * 0.1 / channels**0.5)
        self.register_buffer("siblings", profile.same_sensor - torch.eye(channels))

    def forward(self, state: Tensor, gap: Gap, noise: Tensor) -> Tensor:
        """[draws, rows, channels, NOISE_SIZE] to [draws, rows, channels]"""
        gates = torch.tanh(self.gates(state) * 0.3 + 0.3).reshape(-1, *gap.start.shape)
        more, together, echoes, crossings = self.character(state, gap)
        noise = noise.permute(0, 3, 1, 2)
        own = ((gates + more) * (noise + noise @ self.mixing)).sum(1)

        # Which axes shake together changes from flight to flight, and the neighbours show it.
        swings = gap.features[:NEIGHBOURS]
        shapes = swings / (swings.square().mean(0) + 0.05).sqrt()
        shared = (((shapes * own[:, None]) @ self.siblings) * shapes).mean(1)
        # A vibration carries on from the samples, which an estimate that must not miss dare not follow.
        carried = torch.cat(
            [0.3 * echoes * swings[_ECHOES], crossings * (swings[LAST : NEXT + 1] @ self.crossing)]
        )
        texture: Tensor = own + together * shared + carried.sum(0)
        return texture
