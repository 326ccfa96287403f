"""Freshly trained classifiers that try to tell filled windows from real ones."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.ensemble import HistGradientBoostingClassifier
from torch import nn

from papers.attention_gan.fitting import one_cycle

WINDOW, HOP = 30, 10  # multiples of the stride, so that a judge can learn which rows were filled
CNN_STEPS = 400


def accuracies(truth, filled, track, stride):
    """By judge, on [rows, channels]. Each trains on half the flights and is tested on the rest, in turn."""
    real, fake, flight = [], [], []
    for number in np.unique(track):
        for windows, values in ((real, truth), (fake, filled)):
            windows.append(sliding_window_view(values[track == number], WINDOW, axis=0)[::HOP])
        flight += [number] * len(real[-1])
    x = np.concatenate(real + fake)  # [windows, channels, time]
    whole = np.isfinite(x).all((1, 2))
    x, y, fold = x[whole], np.repeat([1, 0], len(flight))[whole], np.tile(flight, 2)[whole] % 2
    x = (x - np.median(x, (0, 2), keepdims=True)) / np.abs(np.diff(x[y == 1])).mean((0, 2), keepdims=True)
    # One axis at a time is the usual test. All together is far harder, as it also sees their correlations.
    views = {"each axis": np.split(x, x.shape[1], 1), "all axes": [x]}
    return {
        f"{name}, {view}": float(np.mean([_accuracy(judge, part, y, fold, stride) for part in parts]))
        for view, parts in views.items()
        for name, judge in (("CNN", _cnn), ("trees", _trees))
    }


def _accuracy(judge, x, y, fold, stride):
    right = [judge(x[fold != k], y[fold != k], x[fold == k], stride) == y[fold == k] for k in (0, 1)]
    return np.concatenate(right).mean()


def _features(x, stride):
    """Spectra, step sizes by place in the gap, tails, and correlations within and between channels."""
    steps = np.diff(x, append=x[..., :1] * np.nan)
    by_place = np.nanmean(np.abs(steps).reshape(*x.shape[:2], -1, stride), 2) + 1e-6
    steps = steps[..., :-1]
    power = np.abs(np.fft.rfft((x - x.mean(2, keepdims=True)) * np.hanning(WINDOW)))[..., 1:] ** 2
    bands = np.log(power.reshape(*x.shape[:2], 5, -1).mean(3) + 1e-12)
    size = np.sqrt(np.square(steps).mean(2, keepdims=True)) + 1e-6
    z = steps / size
    shapes = [z**3, z**4, *(z[..., lag:] * z[..., :-lag] for lag in (1, 2, 3, stride))]
    parts = [bands, bands - np.log(size**2), by_place / size, size, z @ z.mT, z[..., 1:] @ z[..., :-1].mT]
    return np.concatenate([each.reshape(len(x), -1) for each in parts] + [each.mean(2) for each in shapes], 1)


def _trees(x, y, unseen, stride):
    trees = HistGradientBoostingClassifier(max_depth=4, max_bins=32, early_stopping=False, random_state=0)
    return trees.fit(_features(x, stride), y).predict(_features(unseen, stride))


def _cnn(x, y, unseen, stride):
    def views(windows):
        kept = np.broadcast_to(np.arange(1, WINDOW) % stride == 0, (len(windows), 1, WINDOW - 1))
        centred = (windows - windows.mean(2, keepdims=True))[..., 1:]
        return torch.tensor(
            np.concatenate([np.arcsinh(np.diff(windows)), np.arcsinh(centred), kept], 1)
        ).float()

    torch.manual_seed(0)
    x, y = views(x), torch.tensor(y).float()
    network = nn.Sequential(
        *(nn.Conv1d(x.shape[1], 32, 5), nn.ReLU(), nn.Conv1d(32, 32, 3), nn.ReLU()),
        *(nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(32, 1), nn.Flatten(0)),
    )
    optimizer = torch.optim.AdamW(network.parameters())
    loss = nn.functional.binary_cross_entropy_with_logits
    one_cycle(network, optimizer, loss, x, y, peak_rate=1e-2, steps=CNN_STEPS, batch_rows=64)
    with torch.no_grad():
        return (network(views(unseen)) > 0).numpy()
