"""The contract between the filler and any exported network: its inputs and its outputs.

Every input is float32. Values are local offsets in the channel's unit of error.

    present   [NEIGHBOURS, rows, channels]  1 where the neighbour exists
    offset_s  [NEIGHBOURS, rows, channels]  its time, from the row's
    local     [NEIGHBOURS, rows, channels]  its value
    context   [rows, channels, instants]    straight lines through the samples, at the bundle's instants
    anchor    [rows, channels]              PCHIP, or the last value when nothing lies ahead
    level     [rows, channels]              the origin that the offsets start from
    noise     [rows, channels, NOISE_SIZE]  standard normal, fixed by the row's time

Each output is [rows, channels]: the best estimate, its standard deviation, and a texture to add.
Where the noise is all zero no texture is wanted, and a graph need not compute one.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from telefill.arrays import Floats, Ints
from telefill.samples import NEIGHBOURS, Neighbours

INPUT_ROW_AXES = {"present": 1, "offset_s": 1, "local": 1, "context": 0, "anchor": 0, "level": 0, "noise": 0}
OUTPUTS = ("estimate", "std", "texture")
# What a standard deviation promises: this share of true values lies within this many of them.
BAND_SHARE, BAND_STDS = 0.9, 1.645
GraphInputs: TypeAlias = dict[str, NDArray[np.float32]]

# Noise that changes every so many steps, so that rows filled one at a time can share a texture.
_NOISE_PERIODS = np.array([0.25, 0.25, 1, 2, 4, 8])
NOISE_SIZE = len(_NOISE_PERIODS)
# LSTMs turn an infinite input into a finite, wrong output, so none may reach the graph.
_LARGEST_INPUT = 1e12


def graph_inputs(near: Neighbours, anchor: Floats, noise: Floats | None = None) -> GraphInputs:
    if noise is None:
        noise = np.zeros((*anchor.shape, NOISE_SIZE), np.float32)
    unbounded = {"local": near.local, "context": near.context, "anchor": anchor, "level": near.origin}
    inputs = {name: np.ascontiguousarray(array, np.float32) for name, array in unbounded.items()}
    for array in inputs.values():
        array.clip(-_LARGEST_INPUT, _LARGEST_INPUT, out=array)
    rest = {"present": near.present, "offset_s": near.offset_s, "noise": noise}
    return inputs | {name: np.ascontiguousarray(array, np.float32) for name, array in rest.items()}


def blank_inputs(channels: int, instants: int) -> GraphInputs:
    """One row in which no channel has been heard."""
    nothing = np.zeros((NEIGHBOURS, 1, channels))
    near = Neighbours(nothing > 0, nothing, nothing, nothing, np.zeros((1, channels, instants)))
    return graph_inputs(near, nothing[0])


class Noise:
    """Noise as a function of time and channel, so that a stream and a file get the same texture."""

    _SIZE = 65_521  # a prime, so that no stride through the table repeats early

    def __init__(self, seed: int, step_us: float, channels: int) -> None:
        generator = np.random.default_rng(seed)
        self._table = generator.standard_normal(self._SIZE)
        self._starts = generator.integers(self._SIZE, size=(channels, NOISE_SIZE))
        self._strides = generator.integers(1, self._SIZE, size=(channels, NOISE_SIZE))
        self._period_us = _NOISE_PERIODS * step_us

    def at(self, time_us: Ints) -> Floats:
        """[rows, channels, NOISE_SIZE]"""
        knot, share = np.divmod(time_us[:, None, None] / self._period_us, 1)
        place = self._starts + self._strides * (knot % self._SIZE).astype(np.int64)
        before, after = self._table[place % self._SIZE], self._table[(place + self._strides) % self._SIZE]
        noise: Floats = before * np.cos(share * np.pi / 2) + after * np.sin(share * np.pi / 2)
        return noise
