"""What IRGAN is compared with, written from the papers. Each gives extra rows and a weight for every row."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import gaussian_kde

NEIGHBOURS, PERTURBATION = 5, 0.02


def oversampling(cases, rarity, rng):
    """Random copies of rare rows, until there are as many as common ones."""
    rare = rarity.holds(cases.targets)
    return cases.values[rng.choice(np.flatnonzero(rare), (~rare).sum() - rare.sum())]


def dense_weights(targets, at):
    """DenseWeight: Steininger, Kobs, Davidson, Krause and Hotho (2021), with their alpha at 1."""
    grid = np.linspace(targets.min(), targets.max(), 256)
    density = gaussian_kde(targets, "silverman")(grid)
    return np.maximum(1 - np.interp(at, grid, (density - density.min()) / np.ptp(density)), 1e-6)


def smogn(cases, rarity, rng):
    """SMOGN: Branco, Torgo and Ribeiro (2017). Every run of rare or common targets gets an equal share.

    Returns the new rows, and which real rows stay.
    """
    order = np.argsort(cases.targets)
    rare = rarity.holds(cases.targets)
    runs = np.split(order, np.flatnonzero(np.diff(rare[order])) + 1)
    share = len(cases) // len(runs)
    made, kept = [cases.values[:0]], np.ones(len(cases))
    for run in runs:
        if not rare[run[0]]:
            kept[rng.permutation(run)[share:]] = 0
        elif NEIGHBOURS < len(run) < share:
            made.append(
                _new_cases(cases.values[run], np.array(cases.label_counts) > 0, share - len(run), rng)
            )
    return np.concatenate(made), kept


def _new_cases(rows, labelled, count, rng):
    inputs = rows[:, :-1]
    spans = np.where(np.ptp(inputs, axis=0) > 0, np.ptp(inputs, axis=0), 1)

    def distances(first, second):
        """Range-scaled Euclidean for numbers, and overlap for labels."""
        squares = cdist((first / spans)[:, ~labelled], (second / spans)[:, ~labelled], "sqeuclidean")
        return np.sqrt(squares + (first[:, None, labelled] != second[:, labelled]).sum(2))

    def paired(first, second):
        return np.linalg.norm(np.where(labelled, first != second, (first - second) / spans), axis=1)

    nearest, safe = [], []
    for part in np.array_split(inputs, len(rows) // 500 + 1):
        apart = distances(part, inputs)
        closest = np.argpartition(apart, range(NEIGHBOURS + 1), axis=1)[:, 1 : NEIGHBOURS + 1]
        nearest.append(closest)
        safe.append(np.median(apart[:, :: len(rows) // 1000 + 1], axis=1) / 2)
    seeds = np.arange(count) % len(rows)
    seed, other = rows[seeds], rows[np.concatenate(nearest)[seeds, rng.integers(NEIGHBOURS, size=count)]]
    safe = np.concatenate(safe)[seeds]

    # Within the safe distance, SMOTER: a point between the two, with a target weighted by nearness.
    between = seed + rng.random((count, 1)) * (other - seed)
    either = np.where(rng.random(seed.shape) < 0.5, seed, other)
    between[:, :-1] = np.where(labelled, either[:, :-1], between[:, :-1])
    to_seed, to_other = (paired(between[:, :-1], each[:, :-1]) + 1e-12 for each in (seed, other))
    between[:, -1] = (seed[:, -1] * to_other + other[:, -1] * to_seed) / (to_seed + to_other)
    # Beyond it, Gaussian noise, and labels by their frequency.
    noisy = seed + rng.standard_normal(seed.shape) * rows.std(0) * np.minimum(safe, PERTURBATION)[:, None]
    noisy[:, :-1] = np.where(labelled, inputs[rng.integers(len(rows), size=count)], noisy[:, :-1])
    return np.where((paired(seed[:, :-1], other[:, :-1]) < safe)[:, None], between, noisy)
