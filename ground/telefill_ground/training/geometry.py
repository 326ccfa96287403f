"""What `telefill.kinds` does to angles, positions and quaternions, on tensors and with fixed shapes.

Channels are picked by plain integers, as a list of them would be copied to the device each time.
"""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from telefill import kinds
from telefill.channels import Schema

_MOST_TURNS = 1000  # between two samples; an absurd reading must not cost the later ones their precision


class Geometry:
    """Values are float64, with their channels on the last axis."""

    def __init__(self, schema: Schema, device: torch.device) -> None:
        positions = [each for each in schema.special if isinstance(each, kinds.Position)]
        angles = [each for each in schema.special if isinstance(each, kinds.Angle)]
        angles += [each.longitude for each in positions if each.longitude]
        self._turns = [(each.column, each.turn) for each in angles]
        self._pairs = [each.columns for each in positions if len(each.columns) == 2]
        self._attitudes = [each.columns for each in schema.special if isinstance(each, kinds.Attitude)]
        scale = np.ones(len(schema))
        scale[[column for each in positions for column in each.columns]] = kinds.METRES_PER_DEGREE
        self._scale = torch.from_numpy(scale).to(device)
        # The turn into the body's axes is linear in a unit origin, so its basis can be read off.
        basis = np.repeat(np.eye(4)[:, None], 4, axis=1)
        kinds.Attitude("", [0, 1, 2, 3]).to_local(basis, np.eye(4))
        self._to_body = torch.from_numpy(basis.transpose(1, 2, 0).reshape(4, 16)).to(device)

    def unwrapped(self, series: Tensor) -> Tensor:
        """Each channel's samples [pieces, samples, channels], made continuous."""
        series = series.clone()
        for column, turn in self._turns:
            turns = (series[..., column].diff() / turn).round().clamp(-_MOST_TURNS, _MOST_TURNS)
            series[:, 1:, column] -= turn * turns.long().cumsum(1).double()
        for columns in self._attitudes:
            parts = _normalised(_picked(series, columns, 2))
            flips = ((parts[:, 1:] * parts[:, :-1]).sum(2, keepdim=True) < 0).cumsum(1)
            parts[:, 1:] *= 1 - 2 * (flips % 2)
            _put(series, columns, 2, parts)
        return series

    def shortest(self, values: Tensor, origin: Tensor) -> Tensor:
        """Differences [rows, channels] from an unwrapped `origin`, the short way round."""
        offsets = values - origin
        for column, turn in self._turns:
            offsets[:, column] -= turn * (offsets[:, column] / turn).round()
        for columns in self._attitudes:
            start, end = _picked(origin, columns, 1), _normalised(_picked(values, columns, 1))
            opposed = (start * end).sum(1, keepdim=True) < 0
            _put(offsets, columns, 1, torch.where(opposed, -end, end) - start)
        return offsets

    def to_local(self, origin: Tensor, *offsets: Tensor) -> None:
        """Turn differences [rows, channels, any] from an unwrapped `origin` into units of error, in place."""
        scale = self._scale.repeat(len(origin), 1)
        for latitude, longitude in self._pairs:
            scale[:, longitude] *= origin[:, latitude].deg2rad().cos().abs().clamp(min=1e-6)
        for each in offsets:
            each *= scale[..., None].to(each.dtype)
        for columns in self._attitudes:
            to_body = (_picked(origin, columns, 1) @ self._to_body).view(-1, 4, 4)
            for each in offsets:
                _put(each, columns, 1, to_body.to(each.dtype) @ _picked(each, columns, 1))


@lru_cache(maxsize=8)
def geometry_of(schema: Schema, device: torch.device) -> Geometry:
    return Geometry(schema, device)


def _picked(values: Tensor, columns: list[int], axis: int) -> Tensor:
    return torch.stack([values.select(axis, column) for column in columns], axis)


def _put(values: Tensor, columns: list[int], axis: int, parts: Tensor) -> None:
    for column, part in zip(columns, parts.unbind(axis), strict=True):
        values.select(axis, column).copy_(part)


def _normalised(quaternions: Tensor) -> Tensor:
    return quaternions / quaternions.square().sum(-1, keepdim=True).clamp(min=1e-24).sqrt()
