"""Whether the GAN earns its place: its texture on inertial channels, and the paper's figures 6 to 9."""

import numpy as np
from matplotlib.figure import Figure

from common import against, markdown
from papers.attention_gan.fleet import COMPARED, DEFAULT_ARCHITECTURE, PAPER
from papers.attention_gan.judges import accuracies
from telefill_ground.comparison.methods import network

STRIDE = 5
LARGEST_DISTANCE, LARGEST_ACCURACY = 0.5, 0.65
SHOWN = {
    "ecomapper": ("voltage", "temp", "do", "heading"),
    "matrice": ("voltage", "current", "gyro_x", "accel_z"),
}
BINS, PARTS, TRACE_ROWS = 40, 5, 120


def texture(fleet):
    strided = fleet.strided(STRIDE)
    columns = [column for name, column in fleet.schema.index.items() if name.startswith(("accel", "gyro"))]
    whole, ablated = (fleet.own(fleet.realistic(adversarial=each)) for each in (True, False))
    methods = {
        "linear": fleet.plain["linear"],
        "best estimate": network(whole),
        "realistic": network(whole, realistic=True),
        "realistic, no adversarial term": network(ablated, realistic=True),
    }
    rows, linear = [], None
    for name, method in methods.items():
        values = strided.filled(method)
        distance = strided.spectral_distances(values)[columns].mean()
        error = np.nanmean(np.abs(values - strided.truth)[:, columns], 0)
        linear = linear or (distance, error)
        judged = accuracies(strided.truth[:, columns], values[:, columns], fleet.mission, STRIDE)
        rows.append(
            [
                name,
                f"{(error / linear[1]).mean():.2f}",
                f"{distance:.1f}",
                against(distance / linear[0], LARGEST_DISTANCE, 2),
                *(against(each, LARGEST_ACCURACY) for each in judged.values()),
            ]
        )
    yield markdown(["", "MAE over linear's", "Spectral distance, dB", "Over linear's", *judged], rows)


def discriminators(fleet):
    paths = {DEFAULT_ARCHITECTURE: fleet.realistic()} | {name: fleet.compared(name) for name in COMPARED[1:]}
    figure, rows = Figure(figsize=(8, 4.5), layout="constrained"), []
    axes = figure.subplots(
        subplot_kw={"xlabel": "epoch", "ylabel": "discriminator's accuracy", "ylim": (0, 1)}
    )
    for name, path in paths.items():
        notes = fleet.notes(path)
        accuracy = np.array(notes["accuracy"])
        epochs = len(accuracy) * notes["epochs_per_step"]
        curve = [part.mean() for part in np.array_split(accuracy, min(BINS, len(accuracy)))]
        axes.plot(np.linspace(0, epochs, len(curve) + 1)[1:], curve, label=name)
        rows.append(
            [name, f"{epochs:.1f}", *(f"{part.mean():.2f}" for part in np.array_split(accuracy, PARTS))]
        )
    axes.legend()
    yield markdown(["Accuracy by fifth of training", "Epochs", *range(1, PARTS + 1)], rows)
    yield _saved(figure, fleet, "discriminators")


def histograms_and_traces(fleet):
    """Of the hidden cells at stride 2, in the test mission that has most of all the channels shown."""
    strided, names = fleet.strided(2), SHOWN[fleet.name]
    series = {name: fleet.filled(name, 2) for name in ("linear", DEFAULT_ARCHITECTURE, PAPER)}
    series["realistic"] = strided.filled(network(fleet.own(fleet.realistic()), realistic=True))
    whole = strided.hidden[:, [fleet.schema.index[name] for name in names]].all(1)
    mission = fleet.mission == np.bincount(fleet.mission[whole]).argmax()
    trace = np.flatnonzero(mission)[mission.sum() // 2 :][:TRACE_ROWS]
    figure, overlaps = Figure(figsize=(13, 10), layout="constrained"), {name: [] for name in series}
    for channel, (left, right) in zip(
        names, figure.subplots(len(names), 2, width_ratios=(1, 2)), strict=True
    ):
        column = fleet.schema.index[channel]
        cells = mission & strided.hidden[:, column]
        # A quantised channel's levels belong in the middle of bins, not on their edges.
        centres = np.linspace(
            strided.truth[cells, column].min(), strided.truth[cells, column].max(), BINS + 1
        )
        edges = np.append(centres, 2 * centres[-1] - centres[-2]) - (centres[1] - centres[0]) / 2
        real = np.histogram(strided.truth[cells, column], edges)[0]
        left.stairs(real, edges, fill=True, color="0.8", label="real")
        right.plot(strided.truth[trace, column], color="0.7", lw=3)
        right.set_ylim(right.get_ylim())  # a network that is far off must not flatten the others
        for name, values in series.items():
            counts = np.histogram(values[cells, column], edges)[0]
            overlaps[name].append(f"{np.minimum(counts, real).sum() / real.sum():.2f}")
            left.stairs(counts, edges, label=name)
            right.plot(values[trace, column], lw=0.8)
        left.set(xlabel=channel, ylabel="cells")
        right.set(xlabel="row", ylabel=channel)
    figure.axes[0].legend()
    yield markdown(["Histogram overlap", *names], [[name, *each] for name, each in overlaps.items()])
    yield _saved(figure, fleet, "histograms")


def _saved(figure, fleet, name):
    figure.savefig(fleet.folder / f"{name}.png")
    return f"![{name}]({fleet.name}/{name}.png)"
