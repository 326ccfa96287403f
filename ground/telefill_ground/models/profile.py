"""What a network needs to know of its channels before it trains: their scales and correlations."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from telefill import kinds
from telefill.arrays import Floats
from telefill.samples import LAST
from telefill_ground.models.batch import drawn_batches
from telefill_ground.training.examples import CPU, Flights

QUANTILES = 13
_DRAWS = 4
_OUTLIERS = 0.005
_FEWEST_MOVES = 100


@dataclass(frozen=True)
class Profile:
    """Tensors are [channels] unless marked."""

    step_s: float
    unit: Tensor  # the usual error of interpolation over a short gap
    quantum: Tensor  # the step between the values that a coarse sensor reports, else zero
    widest_move: Tensor  # how far it gets within a model's context
    quantiles: Tensor  # [QUANTILES, channels]; flat for a channel whose level is withheld
    radians: Tensor  # radians per unit for an angle, else zero
    quaternions: list[list[int]]
    continuous: Tensor
    correlation: Tensor  # [channels, channels], Pearson, of increments
    same_sensor: Tensor  # [channels, channels]
    quantity: Tensor  # [channels, quantities], 1 where the channel is part of it

    @property
    def channels(self) -> int:
        return len(self.unit)


class _Seen(NamedTuple):
    """Drawn rows, as [rows, channels]. Moves are from the last sample."""

    truth: Floats
    anchor: Floats
    before: Floats  # the sample before the last
    farthest: Floats  # within the context
    level: Floats
    heard: Floats
    scored: Floats
    short: Floats  # scored, in a short gap with a sample on each side

    @classmethod
    def of(cls, flights: Flights, context_us: Floats, rng: np.random.Generator) -> "_Seen":
        parts = []
        for _ in range(_DRAWS):
            for batch in drawn_batches(flights, rng, context_us, CPU, count=8, rows=256):
                inputs, short = batch.inputs, batch.hidden * batch.bridged * (batch.pattern == 0)[:, None]
                moves = batch.truth, inputs.anchor, inputs.local[LAST - 1], inputs.context.abs().amax(2)
                parts.append(torch.stack([*moves, inputs.level, inputs.present[LAST], batch.hidden, short]))
        return cls(*torch.cat(parts, 1).double().numpy())


def measure(flights: Flights, context_us: Floats, rng: np.random.Generator) -> Profile:
    schema = flights.schema
    seen = _Seen.of(flights, context_us, rng)
    errors = schema.length(seen.truth - seen.anchor)
    scored, short = seen.scored > 0, seen.short > 0
    unit = np.array(
        [
            _usual_size(errors[short[:, c], c]) or _usual_size(errors[scored[:, c], c]) or 1
            for c in range(len(schema))
        ]
    )

    moves = schema.length(seen.farthest)
    widest_move = np.maximum(np.quantile(moves, 1 - _OUTLIERS / 5, axis=0), 30 * unit)

    increments = np.arcsinh(seen.before / unit) * ~schema.discrete
    increments -= increments.mean(0)
    increments /= np.maximum(np.linalg.norm(increments, axis=0), 1e-9)

    quantiles, radians = np.zeros((QUANTILES, len(schema))), np.zeros(len(schema))
    quantum = np.zeros(len(schema))
    membership = np.zeros((len(schema), len(schema.quantities)))
    for number, quantity in enumerate(schema.quantities):
        membership[quantity.columns, number] = 1
        column = quantity.columns[0]
        if type(quantity) in (kinds.Quantity, kinds.Angle):
            quantum[column] = _quantum(seen.truth[scored[:, column], column], unit[column])
        if isinstance(quantity, kinds.Angle):
            radians[column] = 2 * np.pi / quantity.turn
        elif type(quantity) is kinds.Quantity:
            heard = seen.heard[:, column] > 0
            quantiles[:, column] = _quantiles(
                seen.level[heard, column], seen.truth[heard, column], unit[column]
            )

    def tensor(array: np.typing.ArrayLike) -> Tensor:
        return torch.tensor(np.asarray(array), dtype=torch.float32)

    return Profile(
        step_s=flights.step_us / 1e6,
        unit=tensor(unit),
        quantum=tensor(quantum),
        widest_move=tensor(widest_move.clip(max=1e5 * unit)),
        quantiles=tensor(quantiles),
        radians=tensor(radians),
        quaternions=[each.columns for each in schema.quantities if isinstance(each, kinds.Attitude)],
        continuous=tensor(~schema.discrete),
        correlation=tensor(increments.T @ increments),
        same_sensor=tensor(flights.sensor[:, None] == flights.sensor),
        quantity=tensor(membership),
    )


def _usual_size(errors: Floats) -> float:
    """The mean, with the rare wild value cut down unless rare values are all there is."""
    if not len(errors):
        return 0.0
    return float(errors.clip(max=np.quantile(errors, 1 - _OUTLIERS) or np.inf).mean().clip(0, 1e9))


def _quantum(moves: Floats, unit: float) -> float:
    """What nearly all small moves are whole multiples of, if that is large enough to matter."""
    moves = np.abs(moves[np.abs(moves) > 1e-6 * unit])
    if len(moves) < _FEWEST_MOVES or (smallest := np.quantile(moves, 0.02)) < 0.2 * unit:
        return 0.0
    small = moves[moves < 20 * smallest]
    multiples = np.rint(small / smallest)
    whole = (multiples > 0) & (np.abs(small / smallest - multiples) < 0.05)
    return float(small[whole].sum() / multiples[whole].sum()) if whole.mean() > 0.95 else 0.0


def _quantiles(levels: Floats, moves: Floats, unit: float) -> Floats:
    """A level that barely moves beside its range (altitude, pressure, salinity) only names the site."""
    if not len(levels):
        return np.zeros(QUANTILES)
    quantiles: Floats = np.quantile(levels, np.linspace(_OUTLIERS, 1 - _OUTLIERS, QUANTILES)).clip(
        -1e12, 1e12
    )
    spread = np.abs(levels - np.median(levels)).clip(max=quantiles[-1] - quantiles[0]).mean()
    crosses_zero = quantiles[1] <= 0 <= quantiles[-2]
    return quantiles if crosses_zero or spread < 12 * max(_usual_size(np.abs(moves)), unit) else quantiles * 0
