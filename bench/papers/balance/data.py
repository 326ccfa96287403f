"""The five data sets of errors.py, split before anything is generated, and how a table is scored."""

from functools import cache

import numpy as np

from common import fleet_folder
from papers.balance.resampling import dense_weights
from telefill import load_config
from telefill_ground.balance.choosing import choose_cases
from telefill_ground.balance.rarity import BINS
from telefill_ground.balance.tables import read_source
from telefill_ground.logs import find_logs
from telefill_ground.training.balance import fit_regressors

TABLES = {
    "airfoil": "airfoil_self_noise.dat",
    "abalone": "abalone.data",
    "yacht": "yacht_hydrodynamics.data",
    "concrete": "Concrete_Data.xls",
}
SETS = (*TABLES, "matrice")


def split(args, name, seed, *, tuning=False):
    """Training and test cases. For tuning, both come from the training part."""
    if name == "matrice":
        folder = fleet_folder(args, name)
        train = _flights(folder, "train")
        if tuning:
            aside = np.random.default_rng(seed).permutation(train.groups.max() + 1)[train.groups] % 5 == 0
            return train.take(~aside), train.take(aside)
        return train, _flights(folder, "test")
    train, test = _seventy_thirty(_table(args.reference / "data" / "papers" / "tables" / TABLES[name]), seed)
    return _seventy_thirty(train, seed) if tuning else (train, test)


def predictions(train, test, run, tables):
    """`tables` gives each method's extra rows and its weights for the real ones. All else is the same."""
    owners = np.repeat(list(tables), [len(rows) for rows, _ in tables.values()])
    weights = [
        np.concatenate([np.ones(len(train)) if real is None else real, owners == method])
        for method, (_, real) in tables.items()
    ]
    extra = np.concatenate([rows for rows, _ in tables.values()])
    return dict(zip(tables, fit_regressors(train, extra, weights, run).predict(test.inputs), strict=True))


def scores(predicted, train, test, rarity):
    errors, rare = np.abs(predicted - test.targets), rarity.holds(test.targets)
    fifths = rarity.bins(test.targets) * 5 // BINS
    return {
        "rare": errors[rare].mean(),
        "overall": errors.mean(),
        "rare MSE": np.square(errors[rare]).mean(),
        "MSE": np.square(errors).mean(),
        # Ribeiro and Moniz (2020): the area under squared error by relevance is this sum.
        "SERA": np.square(errors) @ dense_weights(train.targets, test.targets),
        "bins": [errors[fifths == at].mean() if (fifths == at).any() else np.nan for at in range(5)],
    }


@cache
def _flights(folder, part):
    source = read_source(find_logs([folder / part]))
    return choose_cases(source, "current", config=load_config(folder / "fleet.toml"))


@cache
def _table(path):
    cases = choose_cases(read_source(find_logs([path])), "-1")
    return cases.take(np.sort(np.unique(cases.values, axis=0, return_index=True)[1]))


def _seventy_thirty(cases, seed):
    """As in the paper, in each interval of the target: three of every ten rows in its order are tested on."""
    rng = np.random.default_rng(seed)
    order = np.lexsort([rng.random(len(cases)), cases.targets])
    places = np.concatenate([rng.permutation(10) for _ in range(0, len(cases), 10)])[: len(cases)]
    return cases.take(np.sort(order[places >= 3])), cases.take(np.sort(order[places < 3]))
