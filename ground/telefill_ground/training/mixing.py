"""Synthetic series among the real flights that a network trains on."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
from torch import Tensor

from telefill.channels import Schema
from telefill.errors import TelefillError
from telefill.guess import usual_interval_s
from telefill.segments import split
from telefill.table import Table
from telefill_ground.training.dice import Dice
from telefill_ground.training.examples import CPU, Flights
from telefill_ground.training.gaps import Pattern
from telefill_ground.training.pieces import Pieces, Reel

# However many were drawn, they must not drown the real flights.
LARGEST_SYNTHETIC_SHARE = 0.25
FEWEST_ROWS_IN_A_SERIES = 4
# A generator's clock is regular, so a step this many times the usual one starts another series.
JUMP_INTERVALS = 4

log = logging.getLogger(__name__)


class Mixture(Flights):
    """Real flights, until `mix_in`. A network built before that takes its scales from them alone."""

    def __init__(self, real: Flights) -> None:
        vars(self).update(vars(real))
        self._real, self._synthetic_rows, self._share = real, 0, 0.0

    def mix_in(self, synthetic: Flights) -> None:
        self._reels = {CPU: Reel.of(self.schema, [*self.tracks, *synthetic.tracks], self.step_us)}
        self._synthetic_rows = synthetic.rows
        self._share = min(synthetic.rows / (synthetic.rows + self.rows), LARGEST_SYNTHETIC_SHARE)

    def _hide(self, dice: Dice, pieces: Pieces, patterns: Sequence[Pattern]) -> Tensor:
        return self._real._hide(dice, pieces, patterns)

    def _row_at(self, place: Tensor) -> Tensor:
        real = super()._row_at((place - self._share) / (1 - self._share))
        if not self._share:
            return real
        synthetic = self.rows + (place / self._share * self._synthetic_rows).long()
        return synthetic.where(place < self._share, real)


def synthetic_flights(
    tables: Mapping[str, Table], schema: Schema, step_s: float, gap_limit_s: float
) -> Flights | None:
    tracks = []
    for name, table in tables.items():
        try:
            found = [
                track
                for series in _series(table.spelled_as(schema.names))
                for track in split(series, schema, gap_limit_s).tracks
                if (~np.isnan(track.values[:, ~schema.discrete])).any(1).sum() >= FEWEST_ROWS_IN_A_SERIES
            ]
        except TelefillError as error:
            raise TelefillError(f"{name}: {error}") from error
        if not found:
            log.info("%s: its synthetic rows are not used, as they hold no series of these channels", name)
        tracks += found
    return Flights(schema, tracks, step_s) if tracks else None


def _series(table: Table) -> Sequence[Table]:
    steps_s = np.diff(table.time_s)
    jumps = (steps_s < 0) | (steps_s > JUMP_INTERVALS * (usual_interval_s([table.time_s]) or 0))
    parts = np.split(np.arange(len(table.time_s)), np.flatnonzero(jumps) + 1)
    return [table.take(rows) for rows in parts if len(rows) >= FEWEST_ROWS_IN_A_SERIES]
