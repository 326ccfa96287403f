"""Which of two bundles fills the same gaps better, as each would serve them."""

from typing import Literal, NamedTuple

import numpy as np

from telefill.arrays import Bools, Floats
from telefill.bundle import Bundle, Method, Outcome
from telefill.config import MAX_WAIT_S, Config
from telefill.filler import Filler
from telefill.graph import BAND_STDS
from telefill.model import Model
from telefill_ground.training import validation
from telefill_ground.training.examples import Questions

# Two seeds differ by about this much, which no standard error over the flights can see.
SMALLEST_CHANGE = 0.005
STANDARD_ERRORS = 2.0
# Of a channel's usual error. In flights where it stands still, there is nothing to win on it.
NEGLIGIBLE_SHARE = 0.1
# A channel that one of them fills exactly must not decide alone.
LARGEST_LOG_RATIO = np.log(4)

_SMOOTH = ("pchip", "model")

Winner = Literal["first", "second", "neither"]


class Change(NamedTuple):
    """The logarithm of the second's error over the first's."""

    log_ratio: float
    standard_error: float

    @property
    def winner(self) -> Winner:
        if abs(self.log_ratio) <= max(STANDARD_ERRORS * self.standard_error, SMALLEST_CHANGE):
            return "neither"
        return "second" if self.log_ratio < 0 else "first"

    def __str__(self) -> str:
        luck = STANDARD_ERRORS * self.standard_error
        return f"{np.expm1(self.log_ratio):+.1%} (+/- {luck:.1%})"


class Contest(NamedTuple):
    """Pairs are the first's and the second's mean absolute error."""

    dense: tuple[float, float]
    live: tuple[float, float]
    change: Change


class Comparison(NamedTuple):
    quantities: dict[str, Contest]
    unjudged: dict[str, float]  # quantities with too few samples, and the log ratio expected of each
    overall: Change
    coverage: tuple[float, float]  # the share of true values within each one's 90% band


def compare(first: Bundle, second: Bundle, questions: Questions) -> Comparison:
    """Both have the channels of `questions`. Every quantity, kind of gap and look-ahead counts alike."""
    schema = questions.samples.schema
    near = questions.samples.around(questions.queries, np.empty(0))
    errors, stds = np.stack([_served(bundle, questions) for bundle in (first, second)], 1)
    counted = questions.answers(near)[1] & np.isfinite(errors).all(0)
    stretch = validation.stretches(questions)

    quantities, unjudged, ratios = {}, {}, []
    for quantity in schema.quantities:
        column = quantity.columns[0]
        modes = validation.modes(counted[:, column], near.bridged[:, column])
        if modes:
            parts = [(errors[:, cells, column], questions.pattern[cells], stretch[cells]) for cells in modes]
            dense, live = (tuple(validation.mean_errors(*part[:2]).tolist()) for part in parts)
            floor = NEGLIGIBLE_SHARE * _usual_error([first, second], schema.names[column])
            by_mode = [validation.log_ratios(*part, np.unique(stretch), floor) for part in parts]
            ratios.append(np.clip(by_mode, -LARGEST_LOG_RATIO, LARGEST_LOG_RATIO).mean(0))
            quantities[quantity.name] = Contest(dense, live, _change(ratios[-1]))
        elif not schema.discrete[column]:
            expected = unjudged[quantity.name] = _expected_log_ratio(first, second, schema.names[column])
            if expected:
                ratios.append(np.full(1 + len(np.unique(stretch)), expected))
    overall = _change(np.mean(ratios, 0)) if ratios else Change(0.0, 0.0)
    return Comparison(quantities, unjudged, overall, _coverage(errors, stds, counted))


def _served(bundle: Bundle, questions: Questions) -> Floats:
    """[error or std, rows, channels]"""
    schema = questions.samples.schema
    filler = Filler(schema, Config(max_gap_s=MAX_WAIT_S), bundle.manifest.rate_hz, Model(bundle))
    rows = filler.fill(questions.samples, questions.queries, snap=False)
    return np.stack([schema.error(rows.values, questions.truth), rows.std])


def _usual_error(bundles: list[Bundle], name: str) -> float:
    found = [each.manifest.validation[name].bridged for each in bundles if name in each.manifest.validation]
    return max(
        (error for each in found for method, error in each.errors.items() if method in _SMOOTH), default=0.0
    )


def _change(log_ratios: Floats) -> Change:
    by_jackknife = np.std(log_ratios[1:]) * np.sqrt(len(log_ratios) - 2)
    return Change(float(log_ratios[0]), float(by_jackknife))


def _expected_log_ratio(first: Bundle, second: Bundle, name: str) -> float:
    """A channel that the second was never validated on loses at most the first's gain over plain methods."""
    was = first.manifest.validation.get(name)
    if was is None or name in second.manifest.validation:
        return 0.0
    fallbacks: list[tuple[Outcome, Method]] = [(was.bridged, "pchip"), (was.live, "hold")]
    losses = [
        np.log((outcome.errors.get(plain, 0) + 1e-30) / (outcome.errors.get(outcome.method, 0) + 1e-30))
        for outcome, plain in fallbacks
    ]
    return float(np.clip(losses, 0, LARGEST_LOG_RATIO).mean())


def _coverage(errors: Floats, stds: Floats, counted: Bools) -> tuple[float, float]:
    within = (errors <= BAND_STDS * stds) & counted
    first, second = within.sum((1, 2)) / max(counted.sum(), 1)
    return float(first), float(second)
