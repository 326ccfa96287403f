"""Regimes on the fleets' test flights: found without labels, learnt from a few, and named on a stream.

The flights have no true regimes. They are rule-labelled, by the rule that also names the clusters.
"""

import contextlib
import sys
import time
from functools import partial

import numpy as np
from sklearn.metrics import f1_score

import common
from papers.regimes.archive import DRAWS, cached, few_of_each
from telefill import Sampler, Stream, cli
from telefill.derived import Subject
from telefill.regimes import RegimeModel
from telefill.signals import compute
from telefill_ground.regimes import description_of, fitting, heads, label_windows, naming
from telefill_ground.series import read_series

FEW_LABELS = 5
STREAMED_FLIGHTS, STREAMED_ROWS, VEHICLES = 2, 2000, 100


def fit(args, fleet, path):
    folder = common.fleet_folder(args, fleet)
    with contextlib.redirect_stdout(sys.stderr):
        if cli.main(
            list(
                map(str, ["regimes", "fit", folder / "train", "--config", folder / "fleet.toml", "-o", path])
            )
        ):
            raise SystemExit(1)
    return {}


def offline(args, fleet, model):
    folder, motion = common.fleet_folder(args, fleet), model.manifest.signals
    train, test = (read_series([folder / split], like=description_of(model)) for split in ("train", "test"))
    seen = [compute(motion, model.schema, each.values, each.rate_hz) for each in (train, test)]
    means = [naming.mean_motion(motion, each) for each in seen]
    ruled, truth = map(naming.by_rule, means)
    thresholds = [naming.THRESHOLDS[signal.name] for signal in motion]
    plain = [(np.sign(each) * np.log1p(np.abs(each) / thresholds)).reshape(len(each), -1) for each in seen]

    def marks(told):
        return [np.mean(told == truth), f1_score(truth, told, average="macro")]

    def few(known, unknown):
        names, classes = np.unique(ruled, return_inverse=True)
        draws = [few_of_each(classes, FEW_LABELS, np.random.default_rng(seed)) for seed in range(DRAWS)]
        fitted = [
            heads.classifier("logistic", known[each], classes[each], literal=False, seed=0) for each in draws
        ]
        return np.mean([marks(names[head.choose(unknown)]) for head in fitted], 0).tolist()

    head = heads.clusters(plain[0], fitting.FLIGHT_CLUSTERS, 0)
    names = np.array(naming.cluster_names(means[0], head.choose(plain[0]), len(head.biases)))
    return {
        "No labels": marks(label_windows(model, test)),
        "The same k-means on the signals": marks(names[head.choose(plain[1])]),
        f"{FEW_LABELS} labelled windows a regime": few(model.encode(train.values), model.encode(test.values)),
        "The same head on the signals": few(*plain),
    }


def messages(table):
    for row, time_s in enumerate(table.time_s[:STREAMED_ROWS].tolist()):
        yield {"timestamp": time_s} | {name: float(cells[row]) for name, cells in table.columns.items()}


def streamed(config, model, table, *, sampled):
    """By stream, its rows."""
    stream, sampler, rows = Stream(model=None, config=config, derivations=[model]), Sampler(config), []
    for message in messages(table):
        now_s = message["timestamp"]
        for payload in sampler.push(message, now_s) if sampled else [message]:
            stream.push("v", payload, now_s)
        rows += stream.pull(now_s)
    return {name: [row.fields for row in rows if row.stream == name] for name in ("live", "dense")}


def online(args, fleet, model):
    config, tables = common.fleet_flights(args, fleet, "test")
    same = {"Live": [], "Dense, behind the sampler": [], "Live, behind the sampler": []}
    for table in tables[:STREAMED_FLIGHTS]:
        whole, thin = (streamed(config, model, table, sampled=each) for each in (False, True))
        truth = {row["timestamp"]: row["regime"] for row in whole["dense"] if "regime" in row}
        for agreed, rows in zip(same.values(), (whole["live"], thin["dense"], thin["live"]), strict=True):
            agreed += [
                row.get("regime") == truth[row["timestamp"]] for row in rows if row["timestamp"] in truth
            ]

    memories, rows = [{} for _ in range(VEHICLES)], whole["dense"][:200]
    ticks = [[Subject(dict(row), memory) for memory in memories] for row in rows]
    started_s = time.process_time()
    for tick in ticks:
        model.add_to(tick, config.rate_hz)
    cost_us = 1e6 * (time.process_time() - started_s) / (VEHICLES * len(rows))
    return {name: [np.mean(agreed)] for name, agreed in same.items()} | {"Microseconds a row": [cost_us]}


def main():
    args = common.parser(__doc__).parse_args()
    columns = []
    for fleet in common.FLEETS:
        path = args.out / "regimes" / f"{fleet}.tfm"
        figures = {"Seconds to fit": [cached(args, f"{fleet}-fit", partial(fit, args, fleet, path))["cpu_s"]]}
        for part in (offline, online):
            figures |= cached(args, f"{fleet}-{part.__name__}", partial(part, args, fleet, RegimeModel(path)))
        del figures["cpu_s"]
        columns.append(
            {name: " / ".join(f"{each:.2f}" for each in values) for name, values in figures.items()}
        )
    common.publish(
        args,
        "regimes-flights",
        common.markdown(
            ["", *common.FLEETS], [[name, *(each[name] for each in columns)] for name in columns[0]]
        ),
    )


if __name__ == "__main__":
    main()
