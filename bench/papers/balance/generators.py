"""The sweep of alpha, the ablations and the paper's rivals. Only rows of the training part are used."""

import copy
from dataclasses import replace

import numpy as np
import torch

from common import markdown
from papers.balance.data import predictions, scores, split
from papers.balance.peers import PEERS, Peer
from telefill_ground.balance.drawing import Balancer
from telefill_ground.balance.rarity import find_rarity
from telefill_ground.balance.settings import PRESETS, Settings
from telefill_ground.balance.similarity import similarity
from telefill_ground.models.irgan.trainee import Irgan
from telefill_ground.training.balance import Run, fit_briefly, gan_stage

VARIANTS = {
    **{f"alpha {alpha:g}": {"alpha": alpha} for alpha in (0, 0.2, 0.4, 0.8, 1.2, 1.5)},
    "no agent": {"agent": False},
    "dense generator": {"recurrent": False},
    "no correction": {"agent": False, "kl_weight": 0, "corrected": False},
}
JITTER = 0.3


def generators(args, name, seed):
    train, test = split(args, name, seed, tuning=True)
    rarity, run = find_rarity(train.targets), Run(Settings(), seed, "cpu")
    default = Balancer(train, rarity, run)
    makers = {
        label: _variant(default, replace(run.settings, **changes)) for label, changes in VARIANTS.items()
    }
    rng = np.random.default_rng(seed)
    makers["noise for a generator"] = _proposing(
        default, lambda rows: rng.normal(rows, JITTER), corrected=True
    )
    makers["paper preset"] = Balancer(train, rarity, replace(run, settings=PRESETS["paper"]))
    for peer in PEERS:
        makers[peer] = _proposing(
            default, Peer(peer, default.codes, default.emphasis, run).draw, corrected=False
        )
    count = default.affordable_rows()
    made = {label: maker.draw(count).values for label, maker in makers.items()}
    tables = {label: (rows, None) for label, rows in {"none": train.values[:0], **made}.items()}
    errors = {
        label: scores(each, train, test, rarity)
        for label, each in predictions(train, test, run, tables).items()
    }
    real, unseen = (each.values[rarity.holds(each.targets)] for each in (train, test))
    compared = made | {
        "real rare rows": real,
        "their mean, repeated": default.coder.decode(default.coder.encode(real).mean(0)[None]),
    }
    return {
        label: {
            **(similarity(unseen, rows, train)._asdict() if len(rows) else {}),
            **(
                {key: errors[label][key] / errors["none"][key] for key in ("rare", "overall")}
                if label in made
                else {}
            ),
            **({"yield": len(rows) / count} if label in made else {}),
        }
        for label, rows in compared.items()
    }


def _variant(default, settings):
    """Another GAN beside the same correction module."""
    if settings == default.run.settings:
        return default
    other = copy.copy(default)
    other.run = replace(default.run, settings=settings)
    torch.manual_seed(other.run.seed)
    other.irgan = Irgan(default.codes, default.coder.widths, settings, torch.device("cpu"))
    for part in ("agent", "correction", "process"):
        setattr(other.irgan, part, getattr(default.irgan, part))
    fit_briefly(other.irgan, [gan_stage(other.irgan, default.emphasis)], other.run)
    return other


def _proposing(default, propose, *, corrected):
    """Another source of proposals, whose rows are rounded, filtered and shared out as IRGAN's are."""
    other = copy.copy(default)
    other.run = replace(default.run, settings=replace(default.run.settings, corrected=corrected))
    other.irgan = copy.copy(default.irgan)
    other.irgan.propose = lambda given, _shares: propose(given)
    return other


def show(results):
    def cell(runs, label, keys):
        found = [[each[label][key] for each in runs if key in each[label]] for key in keys]
        return " / ".join(f"{np.mean(each):.2f}" if each else "-" for each in found)

    every = [each for runs in results.values() for each in runs]
    for keys in (("js", "mmd", "cosine"), ("rare", "overall", "yield")):
        rows = [
            [label, *(cell(runs, label, keys) for runs in (*results.values(), every))] for label in every[0]
        ]
        print(markdown([" / ".join(keys), *results, "mean"], rows), end="\n\n")
