"""What the benchmarks of regime models share."""

import json
import time

import numpy as np
from sklearn.metrics import f1_score

from telefill.signals import compute
from telefill_ground.regimes import fitting
from telefill_ground.regimes.choosing import choose
from telefill_ground.series import read_series

UCR_SETS = (
    *("CBF", "Coffee", "ECG200", "Fish", "GunPoint", "ItalyPowerDemand"),
    *("OSULeaf", "Plane", "SonyAIBORobotSurface1", "Trace"),
)
FEW_LABELS, DRAWS = 3, 3


def cached(args, name, measure):
    """The figures of `measure`, with its seconds of CPU. A run that was stopped resumes."""
    path = args.out / "regimes" / f"{name}.json"
    if not path.exists():
        started_s = time.process_time()
        figures = measure()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"cpu_s": time.process_time() - started_s} | figures))
    return json.loads(path.read_text())


class Archive:
    """One set of the UCR or UEA archive, with its default split."""

    def __init__(self, args, name):
        folder = args.reference / "data" / "papers" / "ucr"
        if not (paths := [path for split in ("TRAIN", "TEST") for path in folder.glob(f"{name}_{split}.*")]):
            raise SystemExit(f"{name} is not in {folder}; point --reference at the data")
        train, test = (read_series([path]) for path in paths)
        self.choice = choose(train, learns_labels=True, uses_all=False)
        self.train, self.test = (
            compute(self.choice.signals, each.description.schema, each.values, None) for each in (train, test)
        )
        self.train_classes, self.test_classes = (
            np.searchsorted(train.classes, each.labels) for each in (train, test)
        )
        self.both = np.concatenate([self.train, self.test])
        self.both_classes = np.concatenate([self.train_classes, self.test_classes])
        self.class_count = len(train.classes)

    def represent(self, seen, **options):
        return fitting.represent(seen, self.choice, fitting.Options(device="cpu", **options))

    def few_labels(self):
        """Draws of the training series that keep their label."""
        random, classes = np.random.default_rng(0), self.train_classes
        return [few_of_each(classes, FEW_LABELS, random) for _ in range(DRAWS)]

    def marks(self, told):
        truth = self.test_classes
        f1 = {f"{average}_f1": f1_score(truth, told, average=average) for average in ("macro", "weighted")}
        return {"accuracy": float(np.mean(told == truth))} | f1


def few_of_each(classes, count, random):
    return np.concatenate(
        [random.permutation(np.flatnonzero(classes == each))[:count] for each in np.unique(classes)]
    )
