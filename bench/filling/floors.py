"""Estimate each quantity's noise floor from train/ alone, as the score that no filler should beat.

The floor is the error of filling a single row, over the baseline's error on the same cells in each of the
referee's patterns. That row is filled by a regression (oracle.py) and by the fleet's model, and the lower
counts. telefill's scores beside it are on test/. Run `accuracy` first.
"""

from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from common import markdown, publish
from filling import oracle, ours
from filling.scoring import MODES, by_quantity, cached, digest, fleets_parser, open_fleet, overall
from telefill import Model, fill

BLOCK_ROWS, MOST_LEARNT = 100, 12_000  # every third block is scored, and the others are learnt from
SENSOR_ALONE = ("multirate", "outage")  # where other sensors may report in the hidden row


def _in_scored_block(rows):
    return np.arange(rows) // BLOCK_ROWS % 3 == 1


def by_regression(fleet, flights, mode):
    """The rows that are scored, and their estimates: with the whole row hidden, and with one sensor."""
    signals = [fleet.signals(each) for each in flights]
    parts = [
        oracle.surroundings(flight["time"].to_numpy(), each, mode)
        for flight, each in zip(flights, signals, strict=True)
    ]
    anchor, offsets = map(np.concatenate, zip(*parts, strict=True))
    target = np.concatenate(signals) - anchor
    usable = ~np.isnan(target + offsets.sum(2)).any(1)
    scored = usable & _in_scored_block(len(target))
    learnt = np.random.default_rng(0).permutation(np.flatnonzero(usable & ~scored))[:MOST_LEARNT]
    rows = np.append(learnt, np.flatnonzero(scored))
    levels = np.delete(anchor[rows], fleet.columns("latitude", "longitude", "angle"), 1)
    shared = np.c_[offsets[rows, :, :3].reshape(len(rows), -1), levels - levels.mean(0), np.ones(len(rows))]

    tables, ends = {}, np.cumsum([len(each) for each in flights])[:-1]
    for alone in (False, True):
        estimates = np.concatenate(signals)
        for column, sensor in enumerate(fleet.sensor_of):
            others = np.c_[shared, target[rows][:, (fleet.sensor_of != sensor) & alone]]
            found = oracle.predict(offsets[rows, column], others, target[rows, column], ~scored[rows])
            estimates[scored, column] = anchor[scored, column] + found
        tables[alone] = [
            pd.DataFrame(each / fleet.per_unit(flight), columns=list(fleet.channels))
            for each, flight in zip(np.split(estimates, ends), flights, strict=True)
        ]
    return np.split(scored, ends), tables


def by_model(model, fleet, flights, mode):
    """As `by_regression`, from a model that is shown the even rows and then the odd ones."""
    names, tables, scored = list(fleet.channels), [], [_in_scored_block(len(each)) for each in flights]
    for flight, rows in zip(flights, scored, strict=True):
        tables.append(flight[names].copy())
        for parity in (0, 1):
            hidden = rows & (np.arange(len(flight)) % 2 == parity)
            columns = {name: flight[name].mask(hidden).to_numpy() for name in names}
            delay_s = 0 if mode == "live" else None
            filled = fill(flight["time"].to_numpy(), columns, model=model, delay_s=delay_s).columns
            tables[-1][hidden] = pd.DataFrame(filled)[names].ffill().bfill()[hidden]
    return scored, {False: tables, True: tables}


def mean_errors(fleet, tables, flights, cells):
    """By quantity, over the chosen cells [rows, channels] of each flight."""
    found = defaultdict(list)
    for filled, truth, chosen in zip(tables, flights, cells, strict=True):
        for quantity, (column, error) in fleet.referee.errors(filled, truth, fleet.channels).items():
            found[quantity].append(error[chosen[:, list(fleet.channels).index(column)]])
    return pd.Series({quantity: pd.concat(each).mean() for quantity, each in found.items()})


def measure(fleet, mode, estimator):
    flights, rng, names = fleet.flights("train"), np.random.default_rng(0), list(fleet.channels)
    scored, tables = estimator(fleet, flights, mode)
    scored, ratios = [np.tile(each[:, None], len(names)) for each in scored], {}
    for pattern in fleet.referee.PATTERNS:
        kept = [fleet.kept(pattern, len(flight), rng) for flight in flights]
        hidden = [rows & ~each for rows, each in zip(scored, kept, strict=True)]
        gappy = (
            flight[names].where(each).assign(time=flight["time"])
            for flight, each in zip(flights, kept, strict=True)
        )
        method = "hold" if mode == "live" else "linear"
        baseline = mean_errors(
            fleet,
            [fleet.referee.classic_fill(each, fleet.channels, method) for each in gappy],
            flights,
            hidden,
        )
        noise = mean_errors(fleet, tables[pattern in SENSOR_ALONE], flights, hidden)
        # The baseline is a filler too, so no floor is above 1.
        ratios[pattern] = (noise / baseline)[baseline > 0].clip(upper=1).to_dict()
    return {"noise": mean_errors(fleet, tables[False], flights, scored).to_dict(), "ratios": ratios}


def floor(fleet, work, mode):
    code, model = (Path(__file__), Path(oracle.__file__)), work / "model.tfm"
    estimators = {
        "regression": (digest(*code), by_regression),
        "model": (digest(*code, model), partial(by_model, Model(model))),
    }
    found = [
        cached(work / f"floor-{name}-{mode}.json", key, partial(measure, fleet, mode, estimator))
        for name, (key, estimator) in estimators.items()
    ]
    return {
        "noise": pd.DataFrame(each["noise"] for each in found).min(),
        "ratios": pd.concat(pd.DataFrame(each["ratios"]) for each in found).groupby(level=0).min(),
    }


def quantity_table(fleet, floors, scores):
    units = {name: spec.get("unit", "") for name, spec in fleet.channels.items()}
    units |= {"position": "m", "attitude": "deg"}
    columns = [by_quantity(each[mode]["ratios"]) for mode in MODES for each in (floors, scores)]
    widest_first = (columns[0] * columns[2] / columns[1] / columns[3]).sort_values().index
    noise = floors["dense"]["noise"]
    return [
        [f"`{name}`", f"{noise[name]:.2g} {units[name]}".strip(), *(f"{each[name]:.2f}" for each in columns)]
        for name in widest_first
    ]


def main():
    args = fleets_parser(__doc__).parse_args()
    totals, rows = [], []
    for name in args.fleets:
        fleet, work = open_fleet(args, name)
        if not (work / "model.tfm").exists():
            raise SystemExit(f"{work / 'model.tfm'} is missing; run `python bench accuracy` first")
        floors = {mode: floor(fleet, work, mode) for mode in MODES}
        scores = ours.scores(fleet, work, work / "model.tfm")
        totals.append(
            [name, *(f"{overall(each[mode]['ratios']):.2f}" for mode in MODES for each in (floors, scores))]
        )
        rows += [[name, *row] for row in quantity_table(fleet, floors, scores)]
    header = ["Floor, dense", "telefill", "Floor, live", "telefill"]
    publish(args, "floors", markdown(["Fleet", *header], totals))
    publish(args, "floors-by-quantity", markdown(["Fleet", "Quantity", "Noise", *header], rows))


if __name__ == "__main__":
    main()
