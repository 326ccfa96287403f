"""The paper's Tables 2 and 3, longer strides, the table of `telefill compare`, and the ablation."""

import numpy as np

from common import against, markdown
from papers.attention_gan.fleet import COMPARED, DEFAULT_ARCHITECTURE, PAPER
from papers.attention_gan.variants import ABLATIONS
from telefill import kinds
from telefill_ground.comparison import ranking
from telefill_ground.comparison.methods import network
from telefill_ground.comparison.scoring import Exam
from telefill_ground.comparison.strided import Strided
from telefill_ground.training.examples import Flights

METRICS = ("MSE", "MAE", "Pearson", "Cosine")
# Its Table 2, in the order of METRICS. Its altitude has no counterpart in ecomapper.
PUBLISHED = {
    "lat": (0.0061, 0.0553, 0.9722, 0.9944),
    "lon": (0.0071, 0.0633, 0.9614, 0.9942),
    "ec": (0.0040, 0.0371, 0.9894, 0.9969),
    "temp": (0.0009, 0.0231, 0.9928, 0.9977),
    "do": (0.0042, 0.0524, 0.9406, 0.9922),
    "voltage": (0.0120, 0.0801, 0.9669, 0.9878),
    "heading": (0.0172, 0.0881, 0.8831, 0.9715),
}
STRIDES = (2, 5, 10)


def similarity(strided, values, mission):
    """[METRICS, channels] on hidden cells, each mission scaled to 0-1, then averaged over the missions."""
    truth, misses = strided.truth, values - strided.truth
    for quantity in strided.schema.special:
        if isinstance(quantity, kinds.Angle | kinds.Attitude):  # 359 is near 1, and q is -q
            quantity.shorten(misses, truth)
    found = np.full((mission.max() + 1, len(METRICS), truth.shape[1]), np.nan)
    for number, column in np.ndindex(len(found), truth.shape[1]):
        mine = mission == number
        cells = mine & strided.hidden[:, column]
        if cells.any() and np.ptp(truth[cells, column]):
            low, high = np.nanmin(truth[mine, column]), np.nanmax(truth[mine, column])
            real, miss = (truth[cells, column] - low) / (high - low), misses[cells, column] / (high - low)
            ours = real + miss
            cosine = real @ ours / np.linalg.norm(real) / np.linalg.norm(ours)
            pearson = np.corrcoef(real, ours)[0, 1] if np.ptp(ours) else 0
            found[number, :, column] = np.square(miss).mean(), np.abs(miss).mean(), pearson, cosine
    return np.nanmean(found, 0)


def _channels(fleet):
    names = list(PUBLISHED) if fleet.name == "ecomapper" else fleet.schema.names
    return names, [fleet.schema.index[name] for name in names]


def _figure(value):
    return f"{value:.4f}" if 1e-4 <= abs(value) < 10 else f"{value:.3g}" if value >= 10 else f"{value:.0e}"


def _row(label, values):
    return [label, *map(_figure, [*values, np.mean(values)])]


def stride_2(fleet):
    names, columns = _channels(fleet)
    found = {
        method: similarity(fleet.strided(2), fleet.filled(method, 2), fleet.mission)[:, columns]
        for method in (*fleet.plain, *COMPARED)
    }
    if fleet.name == "ecomapper":
        path, mission = fleet.on_one_mission()
        strided = Strided(fleet.schema, fleet.tracks_of([mission]), 2)
        seen = similarity(strided, strided.filled(network(fleet.own(path))), strided.track * 0)[:, columns]
        published = np.array(list(PUBLISHED.values())).T
        yield from _targets(found, published[1])
        found |= {f"{PAPER}, on its one training mission": seen, "Table 2, on other data": published}
    for number, metric in enumerate(METRICS):
        yield markdown([metric, *names, "mean"], [_row(name, each[number]) for name, each in found.items()])


def _targets(found, published):
    ours = found[DEFAULT_ARCHITECTURE][1]
    rival = min(found[name][1].mean() for name in COMPARED[1:])
    yield markdown(
        ["The default model's MAE over", ""],
        [
            ["Table 2's, in the closest channel", against((ours / published).max(), 1)],
            ["Table 2's, as a ratio of means", against(ours.mean() / published.mean(), 0.2)],
            ["Table 2's, as a mean of ratios", against((ours / published).mean(), 0.2)],
            ["The best other network's", against(ours.mean() / rival, 1)],
        ],
    )


def longer_strides(fleet):
    columns = _channels(fleet)[1]
    yield markdown(
        ["Mean MAE", *(f"stride {stride}" for stride in STRIDES)],
        [
            [
                name,
                *(
                    _figure(
                        similarity(fleet.strided(k), fleet.filled(name, k), fleet.mission)[1, columns].mean()
                    )
                    for k in STRIDES
                ),
            ]
            for name in (*fleet.plain, *COMPARED)
        ],
    )


def _exam(fleet):
    return Exam(Flights(fleet.schema, fleet.tracks, fleet.dataset.step_s), seed=0)


def standings(fleet):
    exam = _exam(fleet)
    found = [ranking.of_plain(exam, *each) for each in fleet.plain.items()]
    header, *rows = ranking.lines(
        found + [ranking.of_bundle(exam, fleet.compared(name)) for name in COMPARED]
    )
    seconds = {name: f"{fleet.notes(fleet.compared(name))['cpu_s']:.0f}" for name in COMPARED}
    yield markdown(
        [f"`{fleet.name}`", *header[1:], "CPU s"], [[*row, seconds.get(row[0], "")] for row in rows]
    )


def ablation(fleet):
    exam = _exam(fleet)
    paths = {"whole": fleet.ablated("whole"), "whole, another seed": fleet.ablated("whole", seed=1)}
    paths |= {name: fleet.ablated(name) for name in ABLATIONS}
    scores = {name: exam.score(network(fleet.own(path))) for name, path in paths.items()}
    yield markdown(
        ["Error over linear's", "dense", "live"],
        [[name, f"{score.dense:.3f}", f"{score.live:.3f}"] for name, score in scores.items()],
    )
