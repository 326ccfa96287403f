"""Deciding, on flights that the model never saw, where it may be used and how far to trust it."""

from typing import NamedTuple

import numpy as np

from telefill.arrays import Bools, Floats, Ints
from telefill.bundle import Outcome, Validation
from telefill.filler import METHODS, MODEL, Filler
from telefill.graph import BAND_SHARE, BAND_STDS
from telefill_ground.training.examples import Questions

FEWEST_CELLS = 30
# Cells near in time err alike, so luck is judged between this many stretches of the flights.
STRETCHES = 8
# The model must win by this much whichever stretch is left out, so that no one manoeuvre decides.
# A margin of standard errors would refuse large gains too, since their size varies so.
NEEDED_GAIN = 0.01
# No kind of gap may be this much worse than with the plain method, likewise, whatever the others gain.
LARGEST_LOSS = 0.1
# The band is widened until it holds this much of every stretch and every kind of gap. Both this and
# its aim lie a little above the promise, as new flights differ more than those set aside do.
LEAST_BAND_SHARE, FEWEST_CELLS_FOR_A_BAND = 0.875, 200
BAND_AIM = BAND_SHARE + 0.01
# Where most errors are exactly zero, a quantile alone would claim that there are none.
SMALLEST_STD_SCALE = 0.25
FAR_OFF = 4.0  # times the error of the method in use


class _Scored(NamedTuple):
    errors: Floats  # [METHODS, rows, channels]
    spreads: Floats  # [METHODS, rows, channels], before calibration
    bridged: Bools  # [rows, channels]
    counted: Bools  # [rows, channels]


def validate(filler: Filler, questions: Questions, *, fallback: bool) -> dict[str, Validation]:
    """`filler` must use its model on every channel. Channels with too few cells to judge are left out."""
    scored = _score(filler, questions)
    stretch = stretches(questions)
    validation = {}
    for column, name in enumerate(filler.schema.names):
        if both := modes(scored.counted[:, column], scored.bridged[:, column]):
            bridged, live = (
                _judge(
                    scored.errors[:, cells, column],
                    scored.spreads[:, cells, column],
                    questions.pattern[cells],
                    stretch[cells],
                    fallback,
                )
                for cells in both
            )
            validation[name] = Validation(bridged=bridged, live=live)
    return validation


def stretches(questions: Questions) -> Ints:
    return (questions.place * STRETCHES).astype(np.int64)


def modes(counted: Bools, bridged: Bools) -> list[Bools]:
    """A channel's cells with a sample ahead and those without, or nothing if either are too few."""
    both = [counted & bridged, counted & ~bridged]
    return both if min(cells.sum() for cells in both) >= FEWEST_CELLS else []


def mean_errors(errors: Floats, pattern: Ints) -> Floats:
    """Of [methods, cells]. Each kind of gap counts alike, however long its gaps are."""
    by_pattern = _by_pattern(errors, pattern)
    mean: Floats = by_pattern.prod(0) ** (1 / len(by_pattern))
    return mean


def log_ratios(errors: Floats, pattern: Ints, stretch: Ints, left_out: Ints, floor: float = 0.0) -> Floats:
    """The second row's mean error over the first's: on all cells, then without each stretch in turn."""
    ratios = []
    for cells in (stretch != each for each in (-1, *left_out)):
        means = mean_errors(errors[:, cells], pattern[cells]) if cells.any() else np.ones(2)
        first, second = np.maximum(means, floor) + 1e-30
        ratios.append(np.log(second / first))
    return np.array(ratios)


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


def _judge(errors: Floats, spreads: Floats, pattern: Ints, stretch: Ints, fallback: bool) -> Outcome:
    """`errors` and `spreads` are [METHODS, cells]."""
    means = mean_errors(errors, pattern)
    best_plain = int(means[:MODEL].argmin())
    wins = not fallback or _wins(errors[[best_plain, MODEL]], pattern, stretch)
    method = MODEL if wins else best_plain

    in_stds = errors[method] / np.maximum(BAND_STDS * spreads[method], 1e-30)
    groups = [in_stds[labels == label] for labels in (pattern, stretch) for label in np.unique(labels)]
    needed = [
        np.quantile(group, LEAST_BAND_SHARE) for group in groups if len(group) >= FEWEST_CELLS_FOR_A_BAND
    ]
    # A fallback's spread includes its distance from the network, which says nothing where that is far off.
    smallest = SMALLEST_STD_SCALE * min(1.0, FAR_OFF * (means[method] + 1e-30) / (means[MODEL] + 1e-30))
    scale = float(np.clip(max([np.quantile(in_stds, BAND_AIM), *needed]), max(smallest, 1e-4), 1e3))
    return Outcome(
        method=METHODS[method],
        std_scale=scale,
        errors=dict(zip(METHODS, means.tolist(), strict=True)),
        coverage=float((in_stds <= scale).mean()),
        cells=len(pattern),
    )


def _wins(errors: Floats, pattern: Ints, stretch: Ints) -> bool:
    """Whether the second row of `errors` is below the first by more than luck."""
    left_out = np.unique(stretch)
    if len(left_out) < 2 or log_ratios(errors, pattern, stretch, left_out).max() > -NEEDED_GAIN:
        return False
    rests = (_by_pattern(errors[:, stretch != each], pattern[stretch != each]).T for each in left_out)
    return any((model <= (1 + LARGEST_LOSS) * rival).all() for rival, model in rests)


def _by_pattern(errors: Floats, pattern: Ints) -> Floats:
    """[patterns, methods] mean errors. The floor keeps an exactly filled pattern from deciding alone."""
    means = np.stack([errors[:, pattern == each].mean(1) for each in np.unique(pattern)])
    floored: Floats = np.maximum(means, 0.05 * means.mean(0))
    return floored
