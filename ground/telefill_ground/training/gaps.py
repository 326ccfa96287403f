"""The ways in which samples go missing, drawn at random for training and validation."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from telefill_ground.training.dice import Dice, constant

PIECE_STEPS = 200  # gaps are drawn in pieces of flight this long


class Layout(NamedTuple):
    """When each cell of some pieces was sampled, in the terms that gaps are drawn in."""

    ordinal: Tensor  # [pieces, rows, channels], the sample's number within its channel
    step: Tensor  # [pieces, rows], time since the first row, in the model's steps
    sensor: Tensor  # [channels]
    sensors: int


# Gives the cells that are kept, in a shape that broadcasts to [pieces, rows, channels].
Pattern = Callable[[Layout, Dice], Tensor]


def every(strides: Sequence[int]) -> Pattern:
    def pattern(layout: Layout, dice: Dice) -> Tensor:
        stride = dice.choice(tuple(strides), len(layout.step), 1, 1)
        return layout.ordinal % stride == dice.below(stride, *stride.shape)

    return pattern


def _spans(layout: Layout, dice: Dice, series: int, *lengths: tuple[int, int]) -> tuple[Tensor, int]:
    """Several series of back-to-back spans, whose lengths are drawn from each range in turn.

    Gives each row's span [pieces, series, rows], and how many spans a series has.
    """
    lows, highs = (constant(each, dice.device) for each in zip(*lengths, strict=True))
    pieces, turns = len(layout.step), PIECE_STEPS // sum(low for low, _ in lengths) + 2
    drawn = (lows + dice.below(highs - lows + 1, pieces, series, turns, len(lengths))).flatten(2)
    ends = drawn.cumsum(2) - dice.below(drawn[..., :1], pieces, series, 1)
    steps = layout.step[:, None].expand(-1, series, -1).contiguous()
    return torch.searchsorted(ends.float(), steps), ends.shape[2]


def changing_rates(layout: Layout, dice: Dice) -> Tensor:
    """Each sensor changes its own rate now and then."""
    span, spans = _spans(layout, dice, layout.sensors, (40, 160))
    shape = (len(span), layout.sensors, spans)
    strides, phases = (
        drawn.gather(2, span).index_select(1, layout.sensor).mT
        for drawn in (dice.choice((1, 1, 2, 2, 3, 4, 5, 5, 8, 10, 12), *shape), dice.below(120, *shape))
    )
    return (layout.ordinal + phases) % strides == 0


def link_dropouts(layout: Layout, dice: Dice) -> Tensor:
    """Everything is lost for a while."""
    span, _ = _spans(layout, dice, 1, (6, 30), (3, 18))
    return span.mT % 2 == 0


def sensor_outages(layout: Layout, dice: Dice) -> Tensor:
    """A sensor or two fall silent while the rest report."""
    span, spans = _spans(layout, dice, 2 if layout.sensors > 3 else 1, (3, 10), (6, 28))
    silent = dice.below(layout.sensors, *span.shape[:2], spans).gather(2, span)
    return ((span % 2 == 0)[..., None] | (silent[..., None] != layout.sensor)).all(1)


def scattered(layout: Layout, dice: Dice) -> Tensor:
    """Irregular samples, by sensor or by channel, some very rare and some never sent."""
    pieces, _, channels = layout.ordinal.shape
    shares = 0.04 * (dice.uniform(pieces, 1, channels) * math.log(0.9 / 0.04)).exp()
    kept = dice.uniform(*layout.ordinal.shape) < shares * (dice.uniform(pieces, 1, channels) > 0.1)
    return torch.where(dice.uniform(pieces, 1, 1) < 0.5, kept.index_select(2, layout.sensor), kept)


PATTERNS: dict[str, Pattern] = {
    "short stride": every([2, 2, 2, 3]),
    "long stride": every([4, 5, 5, 6, 8, 10]),
    "changing rates": changing_rates,
    "link dropouts": link_dropouts,
    "sensor outages": sensor_outages,
    "scattered": scattered,
}
