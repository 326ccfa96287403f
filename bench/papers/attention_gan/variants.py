"""Changes made to a network after it is built and before it trains."""

import dataclasses

import torch
from torch import nn

from telefill_ground.models.direct import attention_gan_paper
from telefill_ground.models.direct.trainee import Recipe


class _EqualWeights(nn.Module):
    def forward(self, x):
        return 2 * x.mean(0)


class _MinMax(nn.Module):
    def __init__(self, scaling):
        super().__init__()
        self.register_buffer("lowest", scaling.quantile.starts[0].clone())
        self.register_buffer("slope", torch.where(scaling.level_range > 0, 1 / scaling.level_range, 0))

    def forward(self, level):
        return ((level - self.lowest) * self.slope).clamp(0, 1) * 2 - 1


class _Ordinary(nn.Module):
    def __init__(self, partial):
        super().__init__()
        self.conv, self.bias = partial.conv, partial.bias

    def forward(self, x, present):
        return self.conv(x) + self.bias


def _no_attention(estimator):
    estimator.across.attention = _EqualWeights()


def _no_quantiles(estimator):
    estimator.scaling.quantile = _MinMax(estimator.scaling)


def _no_partial_convolution(estimator):
    estimator.across.partial = _Ordinary(estimator.across.partial)


def _no_anchor(estimator):
    """It starts from the last value. A straight line is still among the corrections that it may learn."""
    estimator.register_forward_pre_hook(lambda _, given: (given[0]._replace(anchor=given[0].anchor * 0),))


ABLATIONS = {
    "no attention": _no_attention,
    "no quantile transform": _no_quantiles,
    "no partial convolution": _no_partial_convolution,
    "no anchor": _no_anchor,
}

# The paper's networks with the scale, gaps and loss weights of the four that it is compared with.
_PUBLISHED = attention_gan_paper.RECIPE
build = dataclasses.replace(
    Recipe(_PUBLISHED.generator, _PUBLISHED.discriminator), gradient_penalty=_PUBLISHED.gradient_penalty
).build
