"""Flights as tensors on one device, and pieces of one shape cut from them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from telefill.channels import Schema
from telefill.samples import Track
from telefill_ground.training.gaps import PIECE_STEPS

# Pieces have room for the rows of all but the busiest, which lose their ends.
USUAL_PIECE_QUANTILE = 0.98
_PIECES_MEASURED, _ROWS_AT_ONCE = 2000, 16_384


class Pieces(NamedTuple):
    """A piece with fewer rows than there is room for repeats its last time, with no values."""

    time_us: Tensor  # [pieces, rows]
    truth: Tensor  # [pieces, rows, channels], float64, NaN where nothing was recorded


class Reel(NamedTuple):
    """Tracks end to end on one clock, so far apart that no piece reaches from one into the next."""

    time_us: Tensor  # [rows]
    values: Tensor  # [rows, channels], float64
    reach_us: int  # of a piece, on each side of its middle
    piece_rows: int

    @classmethod
    def of(cls, schema: Schema, tracks: Sequence[Track], step_us: float) -> "Reel":
        """On the CPU."""
        reach_us = round(PIECE_STEPS / 2 * step_us)
        spans_us = np.array([np.ptp(track.time_us) + 2 * reach_us + 1 for track in tracks])
        starts_us = spans_us.cumsum() - spans_us
        time_us = np.concatenate(
            [track.time_us - track.time_us[0] + start for track, start in zip(tracks, starts_us, strict=True)]
        )
        values = np.concatenate([track.values for track in tracks], dtype=np.float64)
        for start in range(0, len(values), _ROWS_AT_ONCE):
            values[start : start + _ROWS_AT_ONCE] = schema.usable(values[start : start + _ROWS_AT_ONCE])
        middles_us = time_us[:: max(len(time_us) // _PIECES_MEASURED, 1)]
        rows = time_us.searchsorted(middles_us + reach_us) - time_us.searchsorted(middles_us - reach_us)
        piece_rows = int(np.quantile(rows, USUAL_PIECE_QUANTILE, method="higher"))
        return cls(torch.from_numpy(time_us), torch.from_numpy(values), reach_us, piece_rows)

    def to(self, device: torch.device) -> "Reel":
        return self._replace(time_us=self.time_us.to(device), values=self.values.to(device))

    def cut(self, middle: Tensor) -> Pieces:
        """Around the rows `middle`."""
        middle = middle[:, None]
        middle_us = self.time_us[middle]
        start = torch.searchsorted(self.time_us, middle_us - self.reach_us)
        end = torch.searchsorted(self.time_us, middle_us + self.reach_us)
        start = (middle - self.piece_rows // 2).minimum(end - self.piece_rows).maximum(start)
        count = (end - start).clamp(max=self.piece_rows)

        number = torch.arange(self.piece_rows, device=middle.device)
        rows = start + number.minimum(count - 1)  # [pieces, rows]
        truth = self.values.index_select(0, rows.flatten()).unflatten(0, rows.shape)
        return Pieces(self.time_us[rows], truth.masked_fill_((number >= count)[..., None], torch.nan))
