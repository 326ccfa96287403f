"""Predict a cell from nearly everything else: all the rows around it, or live, all those before it.

No gap leaves a filler that much, so what even this cannot predict is the channel's noise.
"""

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

REACH = 8  # rows of the channel itself; of the others, the nearest two
REWEIGHTINGS, RIDGE = 12, 1e-3
TREES = {"max_iter": 50, "learning_rate": 0.2, "max_leaf_nodes": 16, "min_samples_leaf": 40, "max_bins": 127}


def surroundings(time_s, signals, mode):
    """An anchor [rows, channels], and the neighbours' offsets from it [rows, channels, neighbours].

    The anchor is the line between the two adjacent rows, or live, the row before.
    """

    def at(array, offset):
        return np.roll(array, -offset, 0)

    time_s = time_s[:, None]
    if mode == "live":
        moves = [at(signals, -back) - at(signals, -back - 1) for back in range(1, REACH + 1)]
        carried_on = moves[0] * (time_s - at(time_s, -1)) / (at(time_s, -1) - at(time_s, -2))
        anchor, offsets = at(signals, -1), [carried_on, *moves]
    else:
        rise = at(signals, 1) - at(signals, -1)
        share = (time_s - at(time_s, -1)) / (at(time_s, 1) - at(time_s, -1))
        moves = [
            at(signals, side * (distance + 1)) - at(signals, side * distance)
            for distance in range(1, REACH)
            for side in (-1, 1)
        ]
        anchor, offsets = at(signals, -1) + share * rise, [rise, *moves, (share - 0.5) * rise]
    anchor[: REACH + 1] = anchor[-REACH:] = np.nan
    return anchor, np.stack(offsets, 2)


def _median_regression(inputs, target, learn):
    """Least absolute error, by reweighted least squares."""
    inputs = inputs / (np.abs(inputs[learn]).mean(0) + 1e-12)
    known, wanted, weights = inputs[learn], target[learn], np.ones(learn.sum())
    for _ in range(REWEIGHTINGS):
        weighted = known.T * weights / weights.sum()
        fit = np.linalg.solve(weighted @ known + RIDGE * np.eye(known.shape[1]), weighted @ wanted)
        weights = 1 / (np.abs(wanted - known @ fit) + 0.05 * np.abs(wanted).mean() + 1e-12)
    return inputs @ fit


def predict(own, others, target, learn):
    """The target in the rows that are not learnt from, by the best there of three nested predictors.

    They are the anchor, a linear map of all channels, and trees on top of that which see the channel's own
    moves whatever their size, and so can learn steps and repeated readings.
    """
    linear = _median_regression(np.c_[own, others], target, learn)
    size = np.abs(own).mean(1) + 0.1 * np.abs(target).mean() + 1e-12
    inputs = np.c_[own / size[:, None], linear / size, size]
    trees = HistGradientBoostingRegressor(
        loss="absolute_error", early_stopping=False, random_state=0, **TREES
    )
    # Rows are drawn in proportion to their size: weights would do the same, at several times the cost.
    drawn = np.random.default_rng(0).choice(
        np.flatnonzero(learn), learn.sum(), p=size[learn] / size[learn].sum()
    )
    trees.fit(inputs[drawn], ((target - linear) / size)[drawn])
    guesses = (
        0 * linear[~learn],
        linear[~learn],
        linear[~learn] + trees.predict(inputs[~learn]) * size[~learn],
    )
    return min(guesses, key=lambda guess: np.abs(guess - target[~learn]).mean())
