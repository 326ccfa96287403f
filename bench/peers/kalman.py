"""A Kalman filter and smoother for each channel, on true time steps.

The state is a level and a slope. The level wanders, the slope wanders and decays, and readings are noisy;
a local level, a trend and a damped trend are the cases of that. Time is in the fleet's usual rows.
"""

import itertools

import numpy as np

UNKNOWN = 1e7  # the first level's variance
# Only ratios of variances matter. Each candidate is (level's variance, slope's, slope's lifetime, noise's).
CANDIDATES = np.array(
    [
        *itertools.product([1], [0], [1], [0, 0.1, 0.3, 1, 3, 10, 30, 100, 1000]),
        *itertools.product([0, 0.3, 3, 30], [1], [1, 3, 10, 30, 1000], [0, 0.1, 1, 10, 100, 1000]),
    ]
)
PIECES, PIECE_ROWS, WARM_ROWS = 200, 100, 10


def _motion(step, level_variance, slope_variance, lifetime):
    """The exact step of an integrated Ornstein-Uhlenbeck slope: its reach and decay, then its noise."""
    lost = -np.expm1(-step / lifetime)
    reach, on_slope = lifetime * lost, lifetime * lost * (2 - lost) / 2
    on_level = slope_variance * lifetime**2 * (step - 2 * reach + on_slope) + level_variance * step
    return reach, 1 - lost, on_level, slope_variance * reach**2 / 2, slope_variance * on_slope


def estimate(time, values, parameters):
    """The filter's levels (live) and the smoother's (dense) for values [rows, ...], NaN where missing.

    `time` and each of the four `parameters` broadcast against the values. The backward pass is the
    Bryson-Frazier form of Rauch, Tung and Striebel's, which inverts no covariance.
    """
    *wander, noise = parameters
    seen = ~np.isnan(values)
    first = np.take_along_axis(values, seen.argmax(0)[None], 0)[0]
    readings, steps = np.nan_to_num(values - first), np.diff(time, axis=0, append=time[-1:])
    level, slope, p_both = np.zeros((3, *values.shape[1:]))
    p_level, p_slope = level + UNKNOWN, level + wander[1] * wander[2] / 2
    live, dense, history = np.empty_like(values), np.empty_like(values), []
    for row, step in enumerate(steps):
        precision = seen[row] / (p_level + noise + 1e-9)
        surprise, gain, slope_gain = readings[row] - level, p_level * precision, p_both * precision
        reach, decay, q_level, q_both, q_slope = _motion(step, *wander)
        history.append((level, p_level, p_both, surprise * precision, gain, slope_gain, reach, decay))
        live[row] = level = level + gain * surprise
        slope = slope + slope_gain * surprise
        p_level, p_both, p_slope = p_level * (1 - gain), p_both * (1 - gain), p_slope - slope_gain * p_both

        level, slope = level + reach * slope, decay * slope
        p_level = p_level + reach * (2 * p_both + reach * p_slope) + q_level
        p_both, p_slope = decay * (p_both + reach * p_slope) + q_both, decay**2 * p_slope + q_slope

    pull = slope_pull = 0.0
    for row in reversed(range(len(values))):
        level, p_level, p_both, weighted, gain, slope_gain, reach, decay = history[row]
        slope_pull = reach * pull + decay * slope_pull
        pull = weighted + (1 - gain) * pull - slope_gain * slope_pull
        dense[row] = level + p_level * pull + p_both * slope_pull
    live[seen.cumsum(0) == 0] = np.nan
    return {"dense": dense + first, "live": live + first}


def choose(time, truth, kept, groups):
    """Each channel's best candidate [4, channels], dense and live, on pieces [rows, pieces, channels].

    Best is by the referee's measure: the geometric mean over `groups` of pieces of the absolute error.
    """
    gappy, scored = np.where(kept, truth, np.nan), ~kept
    scored[:WARM_ROWS] = scored[-WARM_ROWS:] = False
    losses = {"dense": [], "live": []}
    for candidate in CANDIDATES:
        for mode, levels in estimate(time, gappy, candidate).items():
            error = np.nansum(np.abs(levels - truth) * scored, 0)
            losses[mode].append(sum(np.log(error[groups == each].sum(0) + 1e-12) for each in set(groups)))
    return {mode: CANDIDATES[np.argmin(each, 0)].T for mode, each in losses.items()}


class Kalman:
    """Fitted on pieces of a fleet's train/ flights, with the referee's kinds of gap."""

    def __init__(self, fleet):
        self.fleet, rng = fleet, np.random.default_rng(0)
        flights = [np.c_[each["time"], fleet.signals(each)] for each in fleet.flights("train")]
        self.row_s = np.median(np.concatenate([np.diff(each[:, 0]) for each in flights]))
        starts = [(each, start) for each in flights for start in range(len(each) - PIECE_ROWS)]
        drawn = (starts[number] for number in rng.integers(len(starts), size=PIECES))
        pieces = np.stack([each[start : start + PIECE_ROWS] for each, start in drawn], 1)
        patterns = np.resize(fleet.referee.PATTERNS, PIECES)
        kept = np.stack([fleet.kept(pattern, PIECE_ROWS, rng) for pattern in patterns], 1)
        self.parameters = choose(pieces[..., :1] / self.row_s, pieces[..., 1:], kept, patterns)

    def fill(self, gappy, mode):
        time = gappy["time"].to_numpy() / self.row_s
        return estimate(time, self.fleet.signals(gappy), self.parameters[mode])[mode]
