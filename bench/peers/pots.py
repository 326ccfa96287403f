"""Train one PyPOTS network on a fleet, and fill the referee's test cases with it, dense and live.

It runs in the peers' environment. Weights that are already in the folder are used, not trained again.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from peers.fleet import Fleet
from peers.learning import train
from peers.networks import NETWORKS
from peers.windows import STEPS, cut, padded, prepare

BATCH = 256
# A window knows most about its middle, and little about a gap that it does not hold both ends of.
MIDDLE_WEIGHT = torch.hann_window(STEPS + 2, periodic=False)[1:-1, None]
OPEN_GAP_WEIGHT = 1e-6


@torch.no_grad()
def fill(network, usual_spread, fleet, gappy):
    """One window ends at each row. Live is its last row; dense is the mean of all that cover a row."""
    time_s, signals = padded(gappy["time"].to_numpy(), fleet.signals(gappy))
    total, weights, live = np.zeros_like(signals), np.zeros_like(signals), np.zeros_like(signals)
    for start in range(STEPS - 1, len(signals), BATCH):
        ends = np.arange(start, min(start + BATCH, len(signals)))
        windows = prepare(
            cut(time_s, ends), cut(signals, ends), fleet.columns("latitude", "longitude"), usual_spread
        )
        dense, causal = (windows.restore(each) for each in network(windows)[:2])
        sampled = windows.seen.any(1, keepdim=True)
        live[ends] = causal.where(sampled, torch.nan)[:, -1].numpy()
        weight = MIDDLE_WEIGHT * torch.where(windows.inside, 1.0, OPEN_GAP_WEIGHT) * sampled
        for step in range(STEPS):
            total[ends - (STEPS - 1) + step] += (dense[:, step] * weight[:, step]).numpy()
            weights[ends - (STEPS - 1) + step] += weight[:, step].numpy()
    dense = total / np.where(weights > 0, weights, np.nan)
    return {"dense": dense[STEPS - 1 :], "live": live[STEPS - 1 :]}


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("network", choices=NETWORKS)
    for name in ("fleet", "referee", "folder"):
        arguments.add_argument(name, type=Path)
    arguments.add_argument("seconds", type=float)
    args = arguments.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    fleet, stored = Fleet(args.fleet, args.referee), args.folder / "weights.safetensors"
    network = NETWORKS[args.network](len(fleet.channels))
    if not stored.exists():
        args.folder.mkdir(parents=True, exist_ok=True)
        weights, usual_spread, record = train(network, fleet, args.seconds, seed=0)
        (args.folder / "training.json").write_text(json.dumps(record))
        save_file(weights | {"usual_spread": usual_spread}, stored)

    weights, started = load_file(stored), time.process_time()
    usual_spread = weights.pop("usual_spread")
    network.load_state_dict(weights)
    filled = {
        f"{mode}/{pattern}/{name}": signals
        for pattern, name, _, gappy in fleet.cases("test")
        for mode, signals in fill(network.eval(), usual_spread, fleet, gappy).items()
    }
    np.savez(args.folder / "filling.npz", **filled)
    (args.folder / "filling.npz").replace(args.folder / "filled.npz")
    print(f"filled in {time.process_time() - started:.0f} CPU s")


if __name__ == "__main__":
    main()
