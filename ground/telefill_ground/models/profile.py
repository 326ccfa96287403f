"""What a network needs to know of its channels before it trains: their scales and correlations."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from telefill import kinds, plain
from telefill.arrays import Floats
from telefill.samples import LAST
from telefill_ground.training.examples import Flights

QUANTILES = 13
_ROWS = 8192
_OUTLIERS = 0.005


@dataclass(frozen=True)
class Profile:
    """Tensors are [channels] unless marked."""

    step_s: float
    unit: Tensor  # the usual error of interpolation over a short gap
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


def measure(flights: Flights, context_us: Floats, rng: np.random.Generator) -> Profile:
    schema = flights.schema
    questions = flights.draw(rng, _ROWS, pieces=288)
    near = questions.samples.around(questions.queries, context_us)
    truth, scored = questions.answers(near)
    errors = schema.length(truth - plain.estimates(near)[plain.PCHIP])
    short = scored & near.bridged & (questions.pattern == 0)[:, None]
    unit = np.array(
        [
            _usual_size(errors[short[:, c], c]) or _usual_size(errors[scored[:, c], c]) or 1
            for c in range(len(schema))
        ]
    )

    moves = schema.length(np.abs(near.context).max(2))
    widest_move = np.maximum(np.quantile(moves, 1 - _OUTLIERS / 5, axis=0), 30 * unit)

    increments = np.arcsinh(near.local[LAST - 1] / unit) * ~schema.discrete
    increments -= increments.mean(0)
    increments /= np.maximum(np.linalg.norm(increments, axis=0), 1e-9)

    quantiles, radians = np.zeros((QUANTILES, len(schema))), np.zeros(len(schema))
    membership = np.zeros((len(schema), len(schema.quantities)))
    for number, quantity in enumerate(schema.quantities):
        membership[quantity.columns, number] = 1
        column = quantity.columns[0]
        if isinstance(quantity, kinds.Angle):
            radians[column] = 2 * np.pi / quantity.turn
        elif type(quantity) is kinds.Quantity:
            heard = near.present[LAST, :, column]
            quantiles[:, column] = _quantiles(near.origin[heard, column], truth[heard, column], unit[column])

    def tensor(array: np.typing.ArrayLike) -> Tensor:
        return torch.tensor(np.asarray(array), dtype=torch.float32)

    return Profile(
        step_s=flights.step_us / 1e6,
        unit=tensor(unit),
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
