"""The part of the estimator that sees one cell alone, at no particular scale. It is the default model."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from telefill_ground.models.attention_gan.gap import CORRECTIONS, FEATURES, SCALARS, Gap, describe
from telefill_ground.models.layers import CellLinear, squash

WIDTH, DOUBT_WIDTH = 64, 32
WEIGHT_SCALE = 0.4
# Within this share of a gap from either end, a correction fades out.
_FADING_SHARE = 1 / 32


class Choice(NamedTuple):
    """Corrections to the anchor, [rows, channels]."""

    straight: Tensor  # towards the line through the two nearest samples
    bent: Tensor
    odds: Tensor  # [2, rows, channels], that the value is exactly the sample before, or the one after


class Cell(nn.Module):
    """A state is [WIDTH, rows x channels]. A `hint` of that shape is what other channels have to add."""

    def __init__(self) -> None:
        super().__init__()
        self.first = CellLinear(FEATURES, WIDTH)
        self.second = CellLinear(WIDTH, WIDTH)
        self.third = CellLinear(WIDTH, WIDTH)
        self.fourth = CellLinear(WIDTH, WIDTH)
        self.weigh = CellLinear(WIDTH, CORRECTIONS + 3)
        self.doubt = CellLinear(WIDTH + SCALARS + 1, DOUBT_WIDTH)
        self.deviations = CellLinear(DOUBT_WIDTH, 2)
        # With no correction, and next to no trust in either end, training starts from the anchor.
        nn.init.zeros_(self.weigh.weight)
        with torch.no_grad():
            self.weigh.bias.copy_(torch.tensor([0.0] * (CORRECTIONS + 1) + [-2, -2])[:, None])

    def look(self, gap: Gap, hint: Tensor | None = None) -> Tensor:
        state = self.first(gap.features.flatten(1), hint).relu_()
        looked: Tensor = state + self.second(state).relu_()
        return looked

    def think(self, state: Tensor, hint: Tensor | None = None) -> Tensor:
        state = state + self.third(state, hint).relu_()
        thought: Tensor = state + self.fourth(state).relu_()
        return thought

    def choose(self, state: Tensor, gap: Gap) -> Choice:
        outputs = self.weigh(state).float().reshape(-1, *gap.start.shape)
        weights, straightness, trust = outputs.split([CORRECTIONS, 1, 2])
        bent = WEIGHT_SCALE * (weights * gap.corrections).sum(0)
        # A smooth signal needs a weight of just one on its line, which a saturating function makes easy.
        return Choice(straightness[0].tanh() * gap.straight, bent, (2 * trust).clamp(-15, 15).exp())

    def settle(self, state: Tensor, gap: Gap, choice: Choice) -> tuple[Tensor, Tensor]:
        """The correction to the anchor, and its standard deviation."""
        # Quantised and held signals are often exactly a neighbour, which a sum of corrections never hits.
        correction = (choice.straight + choice.bent + (choice.odds * gap.ends).sum(0)) / (
            1 + choice.odds.sum(0)
        )
        clues = torch.cat([gap.features[-SCALARS:], squash(correction.detach().abs() / gap.roughness)[None]])
        doubt = self.deviations(self.doubt(torch.cat([state, clues.flatten(1).type_as(state)])).relu_())
        of_roughness, of_spread = doubt.float().clamp(-12, 12).exp().reshape(-1, *gap.start.shape).unbind(0)
        return correction, of_roughness * gap.roughness + 0.1 * of_spread * gap.spread


class Blind(nn.Module):
    """A graph (see `telefill.graph`) for any channels at any rate. It has no texture."""

    def __init__(self) -> None:
        super().__init__()
        self.cell = Cell()

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        present, offset_s, local, _, anchor, *_ = inputs
        gap = describe(present, offset_s, local, anchor)
        state = self.cell.think(self.cell.look(gap))
        correction, std = self.cell.settle(state, gap, self.cell.choose(state, gap))
        envelope = (gap.nearest / (_FADING_SHARE * gap.width)).clamp(0, 1)
        return anchor + correction * envelope, std * envelope.sqrt(), torch.zeros_like(anchor)
