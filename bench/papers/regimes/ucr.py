"""Classification and clustering on the UCR sets, beside the controls and MiniRocket.

`seen` is the paper's setting: the GAN and k-means also get the test series, without their labels.
`unseen` fits everything on TRAIN, and scores on TEST.
"""

import json
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import normalized_mutual_info_score

import common
from papers.regimes import controls
from papers.regimes.archive import FEW_LABELS, UCR_SETS, Archive, cached
from telefill_ground.models.tcgan.encoders import ScanningEncoder
from telefill_ground.models.tcgan.networks import Convolutions, recalibrate
from telefill_ground.regimes import fitting, heads
from telefill_ground.training.regimes import steps_for

OTHER_SETS = ("MedicalImages", "BasicMotions")
PAPER_HEADS = ("svm", "softmax")  # beside logistic regression
CONTROL_STEPS, FEW_LABEL_STEPS = 400, 60


def scores(data, encode, setting, *, literal, other_heads=()):
    train, test = encode(data.train), encode(data.test)

    def marks(head=None, chosen=slice(None)):
        head = head or fitting.default_head(train[chosen], data.choice, literal=literal)
        classifier = heads.classifier(
            head, train[chosen], data.train_classes[chosen], literal=literal, seed=0
        )
        return data.marks(classifier.choose(test))

    if setting == "seen":
        both, truth = np.concatenate([train, test]), data.both_classes
        found = heads.clusters(both, data.class_count, 0).choose(both)
    else:
        found, truth = heads.clusters(train, data.class_count, 0).choose(test), data.test_classes
    figures = marks() | {head: marks(head)["accuracy"] for head in other_heads}
    few = np.mean([marks(chosen=chosen)["accuracy"] for chosen in data.few_labels()])
    return figures | {"nmi": normalized_mutual_info_score(truth, found), "few": few}


def unlabelled(data, setting):
    return data.both if setting == "seen" else data.train


def default(data, setting):
    """The presets play the same game, so one GAN serves the paper's encoder and then the default."""
    started_s = time.process_time()
    learner, notes = data.represent(unlabelled(data, setting), literal=True, steps=fitting.DEFAULT_STEPS)
    fit_s = time.process_time() - started_s
    other_heads = PAPER_HEADS if setting == "seen" else ()
    paper = scores(data, learner.encode, setting, literal=True, other_heads=other_heads)
    learner.build_encoder(literal=False)
    return notes | scores(data, learner.encode, setting, literal=False) | {"fit_s": fit_s, "paper": paper}


def paper(data, most_steps):
    steps = min(steps_for(fitting.PAPER_EPOCHS, len(data.both)), most_steps)
    learner, notes = data.represent(data.both, literal=True, steps=steps)
    return notes | scores(data, learner.encode, "seen", literal=True, other_heads=PAPER_HEADS)


def untrained(data, setting):
    torch.manual_seed(0)
    series = controls.as_series(unlabelled(data, setting))[:500]
    convolutions = Convolutions(series.shape[1])
    recalibrate(convolutions, series)
    encoder = ScanningEncoder(convolutions, series)

    @torch.no_grad()
    def encode(network, signals):
        return torch.cat([network(part) for part in controls.as_series(signals).split(16)]).numpy()

    deep = scores(data, partial(encode, encoder.deep), setting, literal=True)
    return scores(data, partial(encode, encoder), setting, literal=False) | {"paper": deep}


def raw(data, setting):
    return scores(data, lambda signals: signals.reshape(len(signals), -1), setting, literal=True)


def autoencoder(data, setting):
    return scores(data, controls.autoencoder(unlabelled(data, setting), CONTROL_STEPS), setting, literal=True)


def supervised(data):
    def marks(chosen, steps):
        return data.marks(
            controls.supervised(data.train[chosen], data.train_classes[chosen], data.test, steps)
        )

    few = np.mean([marks(chosen, FEW_LABEL_STEPS)["accuracy"] for chosen in data.few_labels()])
    return marks(slice(None), CONTROL_STEPS) | {"few": few}


def minirocket(args, sets):
    paths = {name: args.out / "regimes" / f"{name}-minirocket.npz" for name in sets}
    if missing := [name for name, path in paths.items() if not path.with_suffix(".json").exists()]:
        for name in missing:
            data = sets[name]
            np.savez(
                paths[name],
                train=data.train,
                test=data.test,
                classes=data.train_classes,
                few=data.few_labels(),
            )
        common.run(args.aeon, Path(__file__).with_name("minirocket.py"), *(paths[name] for name in missing))
    figures = {}
    for name, path in paths.items():
        whole, *few = (
            sets[name].marks(np.array(told))
            for told in json.loads(path.with_suffix(".json").read_text())["told"]
        )
        figures[name] = whole | {"few": np.mean([each["accuracy"] for each in few])}
    return figures


def measure(args):
    """By method and setting, each set's figures."""
    sets = {name: Archive(args, name) for name in (*UCR_SETS, *OTHER_SETS)}

    def each_set(label, method, *settings, names=sets):
        return {
            name: cached(args, f"{name}-{label}", partial(method, sets[name], *settings)) for name in names
        }

    found = {}
    for setting in ("unseen", "seen"):
        for label, method in {"default": default, "untrained": untrained, "raw": raw}.items():
            names = sets if setting == "unseen" else UCR_SETS
            found[label, setting] = figures = each_set(f"{label}-{setting}", method, setting, names=names)
            if label != "raw":
                found[f"{label}, the paper's encoder", setting] = {
                    name: figures[name]["paper"] for name in names
                }
    if args.aeon:
        found["MiniRocket", "unseen"] = minirocket(args, sets)
    found["supervised", "unseen"] = each_set("supervised", supervised)
    found["autoencoder", "seen"] = each_set("autoencoder-seen", autoencoder, "seen", names=UCR_SETS)
    if steps := args.paper_steps:
        found["paper preset", "seen"] = each_set(f"paper{steps}-seen-0", paper, steps, names=UCR_SETS)
    return found


def main():
    parser = common.parser(__doc__)
    parser.add_argument(
        "--aeon", type=Path, metavar="PYTHON", help="of an environment with aeon, for MiniRocket"
    )
    parser.add_argument(
        "--paper-steps", type=int, default=4000, help="the most of the paper's 300 epochs; 0 skips"
    )
    found = measure(parser.parse_args())

    def mean(figures, key, names=UCR_SETS):
        values = [figures.get(name, {}).get(key) for name in names]
        return "-" if None in values else f"{np.mean(values):.3f}"

    keys = {
        "Accuracy": "accuracy",
        "NMI": "nmi",
        f"{FEW_LABELS} labels a class": "few",
        "SVM": "svm",
        "Softmax": "softmax",
    }
    rows = [[*method, *(mean(figures, key) for key in keys.values())] for method, figures in found.items()]
    print(common.markdown(["Method", "Test series", *keys], rows), end="\n\n")
    tables = [(key, UCR_SETS) for key in ("accuracy", "nmi", "fit_s")]
    for key, names in [*tables, *((key, OTHER_SETS) for key in ("accuracy", "macro_f1", "weighted_f1"))]:
        rows = [
            [*method, *(mean(figures, key, [name]) for name in names)] for method, figures in found.items()
        ]
        print(common.markdown([key, "", *names], [row for row in rows if row[2] != "-"]), end="\n\n")


if __name__ == "__main__":
    main()
