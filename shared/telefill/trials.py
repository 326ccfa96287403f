"""Scoring the default model on the samples at hand, by withholding one."""

from collections.abc import Sequence

import numpy as np

from telefill import plain
from telefill.arrays import Floats, Ints
from telefill.filler import MODEL, Filler
from telefill.samples import LAST, NEIGHBOURS, NEXT, Neighbours, Queries, Samples

MODES = LIVE, BRIDGED = 0, 1
# For each mode, the places of the samples that predict, and of the one that they predict.
_TRIALS = (
    (np.arange(NEXT), NEXT),
    (np.array([*range(LAST - 1), LAST, NEXT]), LAST - 1),
)


def default_scores(
    filler: Filler, samples: Samples, track: Ints, time_us: Ints, modes: Sequence[int] = MODES
) -> Floats:
    """[count, model's error, plain error; rows, live or bridged, channels], from no later sample.

    Each sample at `time_us` is predicted from those before it, and the second before it from those around.
    """
    arrived = samples.around(Queries(track, time_us - 1, time_us), np.empty(0))
    scores = np.zeros((3, len(time_us), 2, len(filler.schema)))
    for mode in modes:
        near, truth = trial(arrived, mode)
        counted = arrived.present[NEXT] & filler.by_default & (near.bridged == mode)
        counted &= -near.offset_s[LAST] <= 2 * filler.max_gap_s
        candidates, prediction = filler.candidates(near, time_us, counted)
        errors = filler.schema.length(candidates[[MODEL, plain.PCHIP]] - truth)
        counted &= ~np.isnan(prediction.std)
        scores[:, :, mode] = np.where(counted, (counted, *errors), 0.0)
    return scores


def trial(near: Neighbours, mode: int) -> tuple[Neighbours, Floats]:
    """The neighbours of a sample that is withheld, and its own local offset."""
    kept, withheld = _TRIALS[mode]
    wanted = np.arange(NEIGHBOURS) - NEXT + (kept < withheld).sum()
    places = kept[wanted.clip(0, len(kept) - 1)]
    present = near.present[places] & ((wanted >= 0) & (wanted < len(kept)))[:, None, None]
    origin = near.local[places[LAST]]
    offset_s, local = near.offset_s[places] - near.offset_s[withheld], near.local[places] - origin
    truth = near.local[withheld] - origin
    return Neighbours(present, offset_s, local, near.received[places], near.context), truth
