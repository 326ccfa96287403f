"""Measures `telefill balance` on the IRGAN paper's four tables and on matrice's battery current.

errors      rare-range and overall error beside SMOGN, weights and oversampling, over five seeds
generators  the sweep of alpha, ablations, CGAN, VAE and CVAE-GAN, on validation rows
sensor      the command itself on matrice, and its virtual sensor on the test flights
"""

import json
import time

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from common import markdown, parser
from papers.balance import generators, resampling, sensor
from papers.balance.data import SETS, TABLES, predictions, scores, split
from telefill_ground.balance.drawing import Balancer
from telefill_ground.balance.rarity import find_rarity
from telefill_ground.balance.settings import Settings
from telefill_ground.measures.distances import nearest_distances
from telefill_ground.training.balance import Run

RIVALS = ("oversampling", "weights", "SMOGN")
MOST_RARE, MOST_OVERALL = 0.75, 1.15


def errors(args, name, seed, *, tuning=False):
    train, test = split(args, name, seed, tuning=tuning)
    rarity, run, rng = find_rarity(train.targets), Run(Settings(), seed, "cpu"), np.random.default_rng(seed)
    started_s = time.process_time()
    balancer = Balancer(train, rarity, run)
    made = balancer.draw(balancer.affordable_rows()).values
    cpu_s = time.process_time() - started_s
    nothing = train.values[:0]
    predicted = predictions(
        train,
        test,
        run,
        {
            "none": (nothing, None),
            "oversampling": (resampling.oversampling(train, rarity, rng), None),
            "weights": (nothing, resampling.dense_weights(train.targets, train.targets)),
            "SMOGN": resampling.smogn(train, rarity, rng),
            "IRGAN": (made, None),
            "as many copies": (nothing, 1 + len(made) * rarity.shares / rarity.shares.sum()),
        },
    )
    predicted["correction module alone"] = balancer.predict(test.values)
    for label, rows in (("trees", train.values), ("trees, balanced", np.concatenate([train.values, made]))):
        trees = HistGradientBoostingRegressor(max_iter=200, early_stopping=False, random_state=seed)
        predicted[label] = trees.fit(rows[:, :-1], rows[:, -1]).predict(test.inputs)

    def inputs(values):
        return balancer.coder.encode(values)[:, :-1]

    real, unseen = inputs(train.values), test.values[rarity.holds(test.targets)]
    known = set(map(tuple, train.inputs.tolist()))
    return {
        "methods": {method: scores(each, train, test, rarity) for method, each in predicted.items()},
        "real rows": len(train),
        "rare rows": int(rarity.holds(train.targets).sum()),
        "synthetic rows": len(made),
        "copies": sum(row in known for row in map(tuple, made[:, :-1].tolist())),
        "synthetic to nearest real": float(np.median(nearest_distances(inputs(made[:1000]), real))),
        "rare test row to nearest real": float(np.median(nearest_distances(inputs(unseen[:1000]), real))),
        "CPU s": cpu_s,
    }


def show_errors(results):
    def measure(name, method, key):
        return np.array([each["methods"][method][key] for each in results[name]])

    def ratio(name, method, key):
        return measure(name, method, key).mean() / measure(name, "none", key).mean()

    methods = list(next(iter(results.values()))[0]["methods"])
    for keys in (("rare", "overall"), ("rare MSE", "MSE"), ("SERA",)):
        plain = [" / ".join(f"{measure(name, 'none', key).mean():.3g}" for key in keys) for name in results]
        rows = [
            [method, *(" / ".join(f"{ratio(name, method, key):.2f}" for key in keys) for name in results)]
            for method in methods[1:]
        ]
        print(markdown([" / ".join(keys), *results], [["none, in its unit", *plain], *rows]), end="\n\n")
    rows = []
    for name, runs in results.items():
        rare, by_seed = (
            ratio(name, "IRGAN", "rare"),
            measure(name, "IRGAN", "rare") / measure(name, "none", "rare"),
        )
        met = [rare <= MOST_RARE, all(rare < ratio(name, rival, "rare") for rival in RIVALS)]
        met.append(ratio(name, "IRGAN", "overall") <= MOST_OVERALL)
        facts = [f"{np.mean([each[key] for each in runs]):.5g}" for key in list(runs[0])[1:]]
        spread = f"{by_seed.min():.2f} to {by_seed.max():.2f}"
        rows.append([name, *("met" if each else "MISSED" for each in met), spread, *facts])
    header = ["", "25% lower", "below rivals", "overall", "rare, by seed", *list(runs[0])[1:]]
    print(markdown(header, rows), end="\n\n")
    rows = [
        [name, method, *(f"{each:.3g}" for each in np.nanmean(measure(name, method, "bins"), 0))]
        for name in results
        for method in ("none", "IRGAN")
    ]
    print(markdown(["Error by fifth of the target's range", "", *range(1, 6)], rows), end="\n\n")


def cached(args, measure, name, seed):
    path = args.out / "balance" / f"{measure.__name__}-{name}-{seed}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(measure(args, name, seed)))
    return json.loads(path.read_text())


def main():
    arguments = parser(__doc__)
    arguments.add_argument(
        "part", nargs="?", choices=["errors", "generators", "sensor"], help="(default: all)"
    )
    arguments.add_argument("--seeds", type=int, help="(default: 5 for errors, 1 for generators)")
    args = arguments.parse_args()
    if args.part in ("errors", None):
        seeds = range(args.seeds or 5)
        show_errors({name: [cached(args, errors, name, seed) for seed in seeds] for name in SETS})
    if args.part in ("generators", None):
        seeds, measure = range(100, 100 + (args.seeds or 1)), generators.generators
        generators.show({name: [cached(args, measure, name, seed) for seed in seeds] for name in TABLES})
    if args.part in ("sensor", None):
        sensor.main(args)


if __name__ == "__main__":
    main()
