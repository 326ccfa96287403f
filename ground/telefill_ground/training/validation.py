"""Deciding, on flights that the model never saw, where it may be used and how far to trust it."""

from typing import NamedTuple

import numpy as np

from telefill import plain
from telefill.arrays import Bools, Floats, Ints
from telefill.bundle import Outcome, Validation
from telefill.filler import METHODS, MODEL, Filler
from telefill.graph import BAND_SHARE, BAND_STDS
from telefill_ground.training.examples import Questions

FEWEST_CELLS = 30
# A narrower win is as likely to be luck, and falling back loses next to nothing.
NEEDED_GAIN = 0.015
# Where most errors are exactly zero, the quantile alone would claim that there are none.
SMALLEST_STD_SCALE = 0.25


class _Scored(NamedTuple):
    errors: Floats  # [METHODS, rows, channels]
    spreads: Floats  # [METHODS, rows, channels], before calibration
    bridged: Bools  # [rows, channels]
    counted: Bools  # [rows, channels]


def validate(filler: Filler, questions: Questions, *, fallback: bool) -> dict[str, Validation]:
    """`filler` must use its model on every channel. Channels with too few cells to judge are left out."""
    scored = _score(filler, questions)
    validation = {}
    for column, name in enumerate(filler.schema.names):
        modes = [
            scored.counted[:, column] & (scored.bridged[:, column] == bridged) for bridged in (True, False)
        ]
        if min(cells.sum() for cells in modes) >= FEWEST_CELLS:
            bridged, live = (
                _judge(
                    scored.errors[:, cells, column],
                    scored.spreads[:, cells, column],
                    questions.pattern[cells],
                    fallback,
                )
                for cells in modes
            )
            validation[name] = Validation(bridged=bridged, live=live)
    return validation


def _score(filler: Filler, questions: Questions) -> _Scored:
    parts = []
    for rows in filler.batches(len(questions.pattern)):
        queries = questions.queries.take(rows)
        near = questions.samples.around(queries, filler.context_us)
        truth, counted = questions.answers(near, rows)
        candidates, prediction = filler.candidates(near, queries.time_us)
        errors, spreads = filler.schema.length(candidates - truth), filler.spread(candidates, prediction)
        parts.append((errors, spreads, near.bridged, counted & ~np.isnan(spreads[MODEL])))
    return _Scored(*(np.concatenate(part, axis=-2) for part in zip(*parts, strict=True)))


def _judge(errors: Floats, spreads: Floats, pattern: Ints, fallback: bool) -> Outcome:
    """`errors` and `spreads` are [METHODS, cells]."""
    # Each kind of gap counts alike, however long its gaps are; the floor keeps an exact one from deciding alone.
    by_pattern = np.stack([errors[:, pattern == each].mean(1) for each in np.unique(pattern)])
    floor = 0.02 * by_pattern[:, plain.PCHIP].mean() + 1e-30
    means = np.exp(np.log(by_pattern + floor).mean(0)) - floor
    best_plain = int(means[:MODEL].argmin())
    wins = means[MODEL] < (1 - NEEDED_GAIN) * means[best_plain]
    method = MODEL if wins or not fallback else best_plain

    in_stds = errors[method] / np.maximum(spreads[method], 1e-30)
    scale = float(np.clip(np.quantile(in_stds, BAND_SHARE) / BAND_STDS, SMALLEST_STD_SCALE, 1e3))
    return Outcome(
        method=METHODS[method],
        std_scale=scale,
        errors={name: max(float(mean), 0.0) for name, mean in zip(METHODS, means, strict=True)},
        coverage=float((in_stds <= BAND_STDS * scale).mean()),
        cells=len(pattern),
    )
