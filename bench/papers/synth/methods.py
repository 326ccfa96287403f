"""What the synth benchmarks share: AReM's folds, the ways to make series, and cached results."""

import json
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from common import run
from telefill_ground.series import Reading, read_series
from telefill_ground.synth.model import Synthesiser
from telefill_ground.training.synth import Options, fit_synthesiser

WINDOW, JITTER = 24, 0.1
# Every fourth recording of each class, from this one on, is a fold. Fold 2 chose the settings.
FOLDS = (1, 0, 3)
NEAR_COPY = "lying/dataset10.csv"  # of dataset1
TIMEGAN_STEPS, TIMEGAN_POOL = 250, 10_000


def arem_folds(args):
    folder = args.reference / "data" / "papers" / "AReM"
    if not folder.is_dir():
        raise SystemExit(f"{folder} is missing; point --reference at the data (see docs/synth.md)")
    series = read_series([folder], Reading(window=WINDOW)).without_copies()
    series = series.take(~np.char.endswith(series.sources, NEAR_COPY))
    recordings = [sorted(set(series.sources[series.labels == name])) for name in series.classes]
    for fold in FOLDS:
        tested = np.isin(series.sources, [source for each in recordings for source in each[fold::4]])
        yield fold, series.take(~tested), series.take(tested)


def cached(args, name, work, *arguments):
    path = args.out / "synth" / f"{name}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(work(*arguments)))
    return json.loads(path.read_text())


def fitted(args, name, series, **options):
    """A function from labels to series, and the CPU seconds of its fit."""
    path = args.out / "synth" / f"{name}.tfm"

    def work():
        started_s = time.process_time()
        fit_synthesiser(series, Options(device="cpu", **options)).save(path)
        return time.process_time() - started_s

    seconds = cached(args, f"{name}-fit", work)
    return Synthesiser.load(path).draw_each, seconds


def resampled(series, jitter=0.0):
    """Oversampling; with `jitter`, plus Gaussian noise of that many standard deviations."""

    def draw(labels, seed=0):
        random = np.random.default_rng(seed)
        rows = {name: np.flatnonzero(series.labels == name) for name in series.classes}
        drawn = series.take(np.array([random.choice(rows[label]) for label in labels]))
        noise = jitter * series.values.std((0, 1)) * random.standard_normal(drawn.values.shape)
        return replace(drawn, values=drawn.values + noise)

    return draw, 0.0


def timegan(args, name, series):
    """TimeGAN takes no class, so each class is one more channel, and a series is of the highest."""
    lowest, span = series.values.min((0, 1)), np.ptp(series.values, axis=(0, 1))
    flags = (series.labels[:, None, None] == np.array(series.classes)).repeat(WINDOW, 1)
    given, made = (args.out / "synth" / f"{name}-{end}.npy" for end in ("given", "made"))

    def work():
        np.save(given, np.concatenate([(series.values - lowest) / span, flags], -1))
        script = Path(__file__).with_name("timegan.py")
        return float(run(args.timegan, script, given, made, TIMEGAN_STEPS, TIMEGAN_POOL).split()[-1])

    seconds = cached(args, f"{name}-fit", work)
    values, flags = np.split(np.load(made), [len(lowest)], -1)
    strengths = flags.mean(1)
    # A class that never comes out highest gets the series in which it is strongest.
    rows = [
        np.flatnonzero(won) if (won := strengths.argmax(1) == place).any() else np.argsort(-each)[:100]
        for place, each in enumerate(strengths.T)
    ]
    pool = series.take(np.zeros(sum(map(len, rows)), int))
    labels = np.repeat(series.classes, [*map(len, rows)])
    return resampled(replace(pool, values=lowest + span * values[np.concatenate(rows)], labels=labels))[
        0
    ], seconds


class Trees:
    """A harsher judge than the paper's: it is handed each channel's roughness and its exact repeats."""

    def __init__(self, seed):
        self.seed = seed

    def classify(self, series, classes, unseen):
        forest = ExtraTreesClassifier(100, random_state=self.seed)
        return forest.fit(self._features(series), classes).predict(self._features(unseen))

    def _features(self, series):
        moves = np.diff(series, axis=1)
        means = [each.mean(1) for each in (series, np.abs(moves), moves == 0, np.abs(np.diff(moves, axis=1)))]
        return np.concatenate([*means, series.std(1), series.min(1), series.max(1)], 1)
