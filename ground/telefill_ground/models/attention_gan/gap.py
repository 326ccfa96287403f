"""The shape of each cell's own gap: features blind to scale, and corrections to choose from."""

from typing import NamedTuple

import torch
from torch import Tensor

from telefill.samples import LAST, NEIGHBOURS, NEXT

SCALARS = 5  # the last features
SHARE = 1  # among them, the share of the gap that has passed
FEATURES = 4 * NEIGHBOURS - 2 + SCALARS
CORRECTIONS = 2 * (NEIGHBOURS - 2) + 3
_TINY = 1e-20


class Gap(NamedTuple):
    """Tensors are [rows, channels] unless marked. Times and values keep the units that they came in."""

    features: Tensor  # [FEATURES, rows, channels]
    corrections: Tensor  # [CORRECTIONS, rows, channels]
    ends: Tensor  # [2, rows, channels], the samples on either side, less the anchor
    straight: Tensor  # the line through the two nearest samples, less the anchor
    line: Tensor  # interpolation by a straight line, or the last value
    bridged: Tensor
    start: Tensor  # the time of the sample before
    other: Tensor  # the time of the sample after, or with none the second before
    width: Tensor  # from one of those to the other
    nearest: Tensor  # the time to the nearest sample
    roughness: Tensor  # how far the neighbours lie from a straight line
    spread: Tensor  # how far they lie from the anchor


def describe(present: Tensor, time: Tensor, value: Tensor, anchor: Tensor, floor: float = _TINY) -> Gap:
    """`present`, `time` and `value` are [NEIGHBOURS, rows, channels]. Moves below `floor` count as none."""
    bridged, start = present[NEXT], time[LAST]
    live, elapsed = 1 - bridged, (-start).clamp(min=0)
    other = time[NEXT] * bridged + time[LAST - 1] * live
    # Two samples at almost one time say little about the slope.
    width = (other - start).abs().maximum(elapsed / 64).clamp(min=1e-7)
    slope = (value[NEXT] * bridged - value[LAST - 1] * live) / width
    passed = elapsed / width
    share, straight = passed * bridged, slope * elapsed

    since = time - start
    deviation = (value - slope * since) * present
    distance = (value - anchor) * present
    count = present.sum(0).clamp(min=1)
    spread = distance.abs().sum(0) / count + floor
    roughness = deviation.abs().sum(0) / count + 1e-3 * spread + floor
    rough = roughness / (roughness + spread)

    # How the slope differs on either side, carried into the gap by the cubic Hermite shapes.
    leaving = elapsed * (1 - share) * (1 - share)
    arriving = elapsed * share * (1 - share)
    closest = width / 50
    bend_before = deviation[:LAST] * (leaving / since[:LAST].minimum(-closest))
    bend_after = deviation[NEXT + 1 :] * (arriving / (time[NEXT + 1 :] - time[NEXT]).maximum(closest))
    # With nothing ahead, a noisy signal returns to its earlier values, not to their line.
    before = deviation[:LAST] * bridged + distance[:LAST] * (2 * rough * live)
    along = torch.stack([slope * leaving * rough, slope * arriving * rough, roughness])
    corrections = torch.cat([before, deviation[NEXT + 1 :], bend_before, bend_after, along])

    # A sensor that updates slower than it is logged repeats itself exactly.
    pairs = present[1:] * present[:-1]
    repeats = pairs / (1 + (value[1:] - value[:-1]).abs() * (1e3 / spread))
    intervals = (0.5 * ((time[1:] - time[:-1]) / width + 0.01).log() + 1) * pairs - 1
    scalars = torch.stack(
        [bridged, passed / (1 + passed * live), rough, 0.4 * rough.log(), 0.5 * (passed + 0.01).log()]
    )
    features = torch.cat([distance / spread, deviation / roughness, intervals, repeats, scalars])
    nearest = torch.minimum(elapsed, time[NEXT] + live * 1e9)
    ends, line = value[LAST : NEXT + 1] - anchor, straight * bridged
    rest = (line, bridged, start, other, width, nearest, roughness, spread)
    return Gap(features, corrections, ends, straight - anchor, *rest)
