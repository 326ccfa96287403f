"""Every peer's scores on a fleet, dense and live. Each is kept until its code or its weights change."""

import json
import os
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np

from common import ROOT, run
from filling.scoring import cached, digest, in_parallel, judge, write_table
from peers.environment import peers_python
from peers.extrapolation import extrapolate
from peers.kalman import Kalman

NETWORKS = ("SAITS", "BRITS")
RECIPE = 1  # raise it with any change to how the networks are trained, so that they are trained again
PEERS = ROOT / "bench" / "peers"


def _folder(args, work, network):
    return work / f"{network}-{args.peer_minutes * 60:g}s-recipe{RECIPE}"


def train(args, fleets):
    """The networks that have not filled yet. The peers' environment is made only if there are any."""
    commands = [
        ("-m", "peers.pots", network, fleet.folder, fleet.referee_path, folder, args.peer_minutes * 60)
        for fleet, work in fleets
        for network in args.networks
        if not ((folder := _folder(args, work, network)) / "filled.npz").exists()
    ]
    if commands:
        environment = os.environ | {"PYTHONPATH": str(PEERS.parent), "OMP_NUM_THREADS": "1"}
        in_parallel(args, partial(run, peers_python(args), env=environment), commands)


def training(args, work, network):
    """Its CPU seconds, steps and validation error by epoch."""
    return json.loads((_folder(args, work, network) / "training.json").read_text())


def scores(args, fleet, work):
    """By mode and peer, the referee's ratios."""
    kalman = cache(partial(Kalman, fleet))

    def classic(method):
        return lambda gappy, *_: gappy.fillna(fleet.referee.classic_fill(gappy, fleet.channels, method))

    def by_line(gappy, *_):
        return fleet.table(extrapolate(gappy["time"].to_numpy(), fleet.signals(gappy)), gappy)

    def by_kalman(gappy, mode, _):
        return fleet.table(kalman().fill(gappy, mode), gappy)

    def stored(path):
        filled = cache(partial(np.load, path))
        return lambda gappy, mode, case: fleet.table(filled()[f"{mode}/{case}"], gappy)

    # Each peer, with the file that its results follow from.
    both = {"Hold": (classic("hold"), fleet.referee_path), "Kalman": (by_kalman, PEERS / "kalman.py")}
    for network in args.networks:
        folder = _folder(args, work, network)
        both[network] = stored(folder / "filled.npz"), folder / "weights.safetensors"
    lines = {name: (classic(name.lower()), fleet.referee_path) for name in ("Linear", "PCHIP")}
    peers = {"dense": lines | both, "live": {"Linear": (by_line, PEERS / "extrapolation.py")} | both}
    return {
        mode: {
            name: cached(work / f"{name}-{mode}.json", digest(file), partial(_score, fleet, work, fill, mode))
            for name, (fill, file) in each.items()
        }
        for mode, each in peers.items()
    }


def _score(fleet, work, fill, mode):
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        for pattern, name, _, gappy in fleet.cases("test"):
            write_table(fill(gappy, mode, f"{pattern}/{name}"), Path(scratch, pattern, name))
        return judge(fleet, Path(scratch), mode)
