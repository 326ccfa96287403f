"""IH-TCGAN on AReM: quality beside other methods, the distances' ablation, scarcity and imbalance.

python bench synth [quality] [ablation] [scarcity] [imbalance] [--timegan PYTHON]
"""

from functools import partial

import numpy as np
from msgspec.structs import replace

from common import markdown, parser
from papers.synth.methods import JITTER, Trees, arem_folds, cached, fitted, resampled, timegan
from telefill_ground.series.series import joined
from telefill_ground.synth import scores
from telefill_ground.synth.nearness import nearness, standardised
from telefill_ground.synth.settings import PRESETS
from telefill_ground.training.synth_judges import Judges

SHORT_STEPS, PAPER_STEPS = 600, 200
FEW, RARE = 10, "sitting"
COLUMNS = ["F1", "Precision", "Recall", "Discriminative", "Held out", "Trees", "Predictive"]
COLUMNS += ["To real", "From real", "Copies", "CPU s"]


def recognised(learnt, train, test, seeds):
    both = standardised(learnt, train), learnt.labels, standardised(test, train), test.labels
    return np.mean([scores.recognition(*both, Judges(seed=seed, device="cpu")) for seed in seeds], 0)


def measure(make, train, test, fold, brief=False):
    """Without `make`, the real training series stand in for synthetic ones."""
    draw, seconds = make() if make else (None, None)
    judges, scaled = Judges(seed=fold, device="cpu"), partial(standardised, like=train)
    drawn = draw(train.labels.tolist(), fold) if draw else train
    precision, recall, f1 = recognised(drawn, train, test, [fold] if brief else [fold, fold + 10])
    row = {"F1": f1, "Precision": precision, "Recall": recall, "CPU s": seconds}
    row["Predictive"] = scores.predictive_score(scaled(drawn), scaled(test), judges)

    def told_from(real, judge):
        real = real.without_overlap()
        others = draw(real.labels.tolist(), fold + 10) if draw else train.without_overlap()
        return scores.discriminative_score(scaled(real), scaled(others), judge)

    if not brief:
        row["Held out"] = told_from(test, judges)
    if draw:
        row |= {"Discriminative": told_from(train, judges), "Trees": told_from(train, Trees(fold))}
        row |= dict(zip(COLUMNS[7:], nearness(scaled(train), scaled(test), scaled(drawn)), strict=False))
    return row


def table(results, columns):
    def cell(rows, column):
        values = [row[column] for row in rows if row.get(column) is not None]
        return f"{np.mean(values):.{0 if column == 'CPU s' else 3}f}" if values else ""

    lines = [[name, *(cell(rows, column) for column in columns)] for name, rows in results.items()]
    return markdown(["", *columns], lines)


def quality(args, folds):
    results = {}
    for fold, train, test in folds:
        for name, make in {
            "real": None,
            "default": partial(fitted, args, f"default-{fold}", train, seed=fold),
            "jitter": partial(resampled, train, JITTER),
            "oversampling": partial(resampled, train),
        }.items():
            results.setdefault(name, []).append(
                cached(args, f"{name}-{fold}", measure, make, train, test, fold)
            )
    print(table(results, COLUMNS))
    for column in ("F1", "Discriminative"):
        print(f"{column} by fold:", *(f"{row[column]:.3f}" for row in results["default"]))
    print("F1 of real by fold:", *(f"{row['F1']:.3f}" for row in results["real"]))
    held = [scores.persistence_score(standardised(test, train)) for _, train, test in folds]
    print(f"Repeating the last step: {np.mean(held):.3f}")


def ablation(args, folds):
    fold, train, test = folds[0]
    unfed = replace(PRESETS["default"], feedback=False)
    variants = {
        "default": (PRESETS["default"], SHORT_STEPS),
        **{
            f"no feedback, {kind}": (replace(unfed, distance=kind), SHORT_STEPS)
            for kind in ("ih", "hausdorff", "l2", "frobenius")
        },
        "no feedback, literal loss": (replace(unfed, literal=True, mu=PRESETS["paper"].mu), SHORT_STEPS),
        "paper": (PRESETS["paper"], PAPER_STEPS),
    }
    makers = {
        name: partial(fitted, args, f"short {name}", train, settings=settings, steps=steps)
        for name, (settings, steps) in variants.items()
    }
    if args.timegan:
        makers["timegan"] = partial(timegan, args, "timegan", train)
    results = {
        name: [cached(args, f"short {name}", measure, make, train, test, fold, True)]
        for name, make in makers.items()
    }
    print(table(results, [column for column in COLUMNS if column not in ("Held out", "Precision", "Recall")]))


def f1_table(args, part, folds, training_sets):
    """`training_sets` names, for one fold, the ways to make what a classifier learns from."""
    results = {}
    for fold, train, test in folds:
        for name, learnt in training_sets(args, fold, train).items():
            f1 = cached(
                args,
                f"{part} {name}-{fold}",
                lambda *given: recognised(*given)[2],
                learnt,
                train,
                test,
                [fold],
            )
            results.setdefault(name, []).append(f1)
    lines = [
        [name, f"{np.mean(each):.3f}", ", ".join(f"{f1:.2f}" for f1 in each)]
        for name, each in results.items()
    ]
    print(markdown([part, "F1", "By fold"], lines))


def cut_down(train, classes, seed):
    """`classes` keep FEW of their series each."""
    shuffled = train.take(np.random.default_rng(seed).permutation(len(train)))
    dropped = [np.flatnonzero(shuffled.labels == name)[FEW:] for name in classes]
    return shuffled.take(np.delete(np.arange(len(train)), np.concatenate(dropped)))


def scarce_sets(args, fold, train):
    draw, _ = fitted(args, f"default-{fold}", train, seed=fold)
    order, sets = np.random.default_rng(fold).permutation(len(train)), {}
    for percent in (0, 25, 50, 75, 100):
        replaced, kept = (train.take(rows) for rows in np.split(order, [len(train) * percent // 100]))
        sets[f"{percent}% synthetic"] = joined([kept, draw(replaced.labels.tolist())]) if percent else kept
    few = cut_down(train, train.classes, fold)
    more = few.labels.tolist() * 10
    return sets | {
        "few": few,
        "few and jitter": joined([few, resampled(few, JITTER)[0](more)]),
        "few and synthetic": joined([few, fitted(args, f"few-{fold}", few, seed=fold)[0](more)]),
    }


def imbalanced_sets(args, fold, train):
    skewed = cut_down(train, [RARE], fold)
    draw, _ = fitted(args, f"skewed-{fold}", skewed, seed=fold, steps=SHORT_STEPS)

    def raised(draw, percent):
        missing = round((len(skewed) - FEW) * percent / (100 - percent)) - FEW
        return joined([skewed, draw([RARE] * missing)])

    return {
        "as it is": skewed,
        **{f"synthetic to {percent}%": raised(draw, percent) for percent in (5, 15, 30)},
        "oversampled to 15%": raised(resampled(skewed)[0], 15),
        "jittered to 15%": raised(resampled(skewed, JITTER)[0], 15),
    }


PARTS = {
    "quality": quality,
    "ablation": ablation,
    "scarcity": lambda args, folds: f1_table(args, "scarcity", folds, scarce_sets),
    "imbalance": lambda args, folds: f1_table(args, "imbalance", folds, imbalanced_sets),
}

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)} (default: all)")
    arguments.add_argument("--timegan", metavar="PYTHON", help="of an environment with fg-data-synthetic")
    args = arguments.parse_args()
    folds = list(arem_folds(args))
    for part in args.parts or PARTS:
        PARTS[part](args, folds)
        print(flush=True)
