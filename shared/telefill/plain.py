"""Hold, linear and PCHIP: what the model corrects, must beat, and gives way to."""

from typing import Literal, get_args

import numpy as np

from telefill.arrays import Bools, Floats, clip
from telefill.samples import LAST, NEXT, Neighbours

PlainMethod = Literal["hold", "linear", "pchip"]
PLAIN_METHODS: tuple[PlainMethod, ...] = get_args(PlainMethod)
LINEAR, PCHIP = PLAIN_METHODS.index("linear"), PLAIN_METHODS.index("pchip")

_TINY = 1e-30


def estimates(near: Neighbours) -> Floats:
    """[PLAIN_METHODS, rows, channels] local offsets. With a sample on one side only, all three hold it."""
    widths, slopes = _intervals(near, slice(LAST - 1, NEXT + 2))  # before the gap, across it, after it
    width, slope = widths[1], slopes[1]
    elapsed = -near.offset_s[LAST]
    share = elapsed / np.maximum(width, _TINY) * near.bridged
    linear = share * near.local[NEXT]

    # Fritsch and Carlson: a weighted harmonic mean of the slopes, and flat at a turning point.
    outer_widths, outer = widths[::2], slopes[::2]
    inner_weight, outer_weight = 2 * outer_widths + width, outer_widths + 2 * width
    agree = outer * slope > 0
    divisor = np.where(agree, outer_weight * slope + inner_weight * outer, 1.0)
    tangents = agree * (inner_weight + outer_weight) * outer * slope / divisor
    # At the end of a series, a parabola through the three nearest samples, kept monotone.
    bend = (slope - outer[::-1]) * width / np.maximum(width + outer_widths[::-1], _TINY)
    steepest = 3 * slope
    at_end = clip(slope + bend * (outer_widths[::-1] > 0), np.minimum(0, steepest), np.maximum(0, steepest))
    start, end = np.where(outer_widths > 0, tangents, at_end) - slope

    rest = 1 - share
    found = np.zeros((len(PLAIN_METHODS), *share.shape))
    found[LINEAR], found[PCHIP] = linear, linear + width * share * rest * (start * rest - end * share)
    return found


def spread(near: Neighbours) -> Floats:
    """[rows, channels] an uncertainty for PCHIP or holding that needs no training.

    It asks how badly the same methods predict the neighbours, and widens that with the distance.
    The factors make the 90% band hold on real flights (see docs/accuracy.md).
    """
    widths, slopes = _intervals(near, slice(None))
    distance = np.abs(near.offset_s[LAST])

    moves = np.square(slopes) * np.maximum(widths, distance) * widths
    held = np.sqrt(distance * _mean(moves / np.maximum(widths, _TINY), widths > 0))

    reach = widths[1:] * widths[:-1] / np.maximum(widths[1:] + widths[:-1], _TINY)
    bends = np.square(slopes[1:] - slopes[:-1]) * reach
    ahead = near.offset_s[NEXT]
    inside = distance * np.abs(ahead) / np.maximum(distance + np.abs(ahead), _TINY)
    bridged = np.sqrt(inside * _mean(bends, reach > 0))
    # Two samples show no bend, so only their distance apart says how much is unknown.
    std: Floats = np.where(near.bridged & (reach > 0).any(0), 1.45 * bridged, 1.3 * held)
    # Noise does not shrink near a sample. It shows as each move undoing the one before.
    steps = slopes * widths
    std = np.sqrt(np.square(std) + 1.5 * np.maximum(-_mean(steps[1:] * steps[:-1], reach > 0), 0))
    if (alone := ~(widths > 0).any(0)).any():
        # One sample shows no movement at all, which is no reason to be sure.
        std[alone] = np.sqrt(distance[alone]) * (1 + 0.1 * np.abs(near.origin[alone]))
    return std


def _intervals(near: Neighbours, places: slice) -> tuple[Floats, Floats]:
    """The widths and slopes between neighbours; both are zero where one is missing."""
    offset_s, local = near.offset_s[places], near.local[places]
    widths = offset_s[1:] - offset_s[:-1]
    return widths, (local[1:] - local[:-1]) / np.maximum(widths, _TINY)


def _mean(values: Floats, counted: Bools) -> Floats:
    mean: Floats = values.sum(0) / np.maximum(counted.sum(0), 1)
    return mean
