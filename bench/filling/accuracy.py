"""Train telefill and its peers on each fleet's train/ flights, and have the referee score them on test/.

Models and scores are kept in --out until what they follow from changes, so a stopped run resumes.
"""

from functools import partial
from pathlib import Path

import numpy as np

from common import against, markdown, publish
from filling import ours, rivals
from filling.scoring import MODES, by_quantity, fleets_parser, in_parallel, open_fleet, overall

TARGETS = {
    "dense": {"matrice": 0.72, "amovfly": 0.53, "dji": 0.68, "ecomapper": 0.90},
    "live": {"matrice": 0.52, "amovfly": 0.45, "dji": 0.66, "ecomapper": 0.85},
}
ATTITUDE = {"matrice": ["attitude"], "amovfly": ["attitude"], "dji": ["heading", "pitch", "roll"]}
SHARE_OF_BEST_PEER = 0.5
WORST_QUANTITY = 1.02
BAND = (0.85, 0.95)
LABELS = {
    "dense": {"Linear": "Linear interpolation", "Kalman": "Kalman smoother"},
    "live": {"Linear": "Linear extrapolation", "Kalman": "Kalman filter"},
}


def score_table(mode, found):
    rows = [
        [f"**telefill, {mode}**"]
        + [
            against(overall(each["ours"][mode]["ratios"]), TARGETS[mode][name])
            for name, each in found.items()
        ]
    ]
    peers = [each["peers"][mode] for each in found.values()]
    scores = {peer: [overall(each[peer]) for each in peers] for peer in peers[0]}
    for peer in sorted(scores, key=lambda peer: np.prod(scores[peer])):
        rows.append([LABELS[mode].get(peer, peer), *(f"{score:.3f}" for score in scores[peer])])
    return rows


def motion_table(found):
    aerial, rows = [name for name in found if name in ATTITUDE], []
    for what in ("Position", "Attitude"):
        for mode in MODES:
            rows.append([f"{what}, {mode}"])
            for name in aerial:
                quantities = ["position"] if what == "Position" else ATTITUDE[name]
                peers = {peer: overall(each, quantities) for peer, each in found[name]["peers"][mode].items()}
                share = overall(found[name]["ours"][mode]["ratios"], quantities) / min(peers.values())
                rows[-1].append(f"{against(share, SHARE_OF_BEST_PEER)} of {min(peers, key=peers.get)}")
    return markdown(["", *aerial], rows)


def _band(counts):
    """Over all linear channels, and in the lowest."""
    shares = {name: inside / hidden for name, (inside, hidden) in counts.items()}
    pooled, lowest = np.divide(*np.sum(list(counts.values()), 0)), min(shares, key=shares.get)
    return (
        f"{pooled:.1%}" + " (MISSED)" * (not BAND[0] <= pooled <= BAND[1]),
        f"`{lowest}` {shares[lowest]:.1%}" + " (MISSED)" * (shares[lowest] < BAND[0]),
    )


def details(found):
    column = {}
    for mode in MODES:
        scores = by_quantity(found["ours"][mode]["ratios"])
        column[f"Worst quantity, {mode}"] = f"`{scores.idxmax()}` {against(scores.max(), WORST_QUANTITY)}"
        column[f"The band holds, {mode}"], column[f"In the lowest channel, {mode}"] = _band(
            found["ours"][mode]["band"]
        )
        column[f"With `--model none`, {mode}"] = _band(found["plain"][mode]["band"])[0]
    return column


def training(args, work, seconds):
    column = {"telefill, s": f"{seconds:.0f}" if seconds else "not recorded"}
    for network in args.networks:
        record = rivals.training(args, work, network)
        column[f"{network}, CPU s (steps)"] = f"{record['cpu_s']:.0f} ({record['steps']:,})"
    return column


def side_by_side(args, columns):
    return markdown(["", *args.fleets], [[label, *(each[label] for each in columns)] for label in columns[0]])


def main():
    arguments = fleets_parser(__doc__)
    ours.add_training_options(arguments, minutes=10)
    arguments.add_argument("--peer-minutes", type=float, default=10, help="of CPU, a network (default: 10)")
    arguments.add_argument(
        "--networks", nargs="*", choices=rivals.NETWORKS, default=rivals.NETWORKS, help="(default: both)"
    )
    arguments.add_argument("--peers-python", type=Path, help="with PyPOTS (default: one is made under --out)")
    args = arguments.parse_args()
    fleets = [open_fleet(args, name) for name in args.fleets]
    tasks = [(fleet, work / "model.tfm", "--config", fleet.folder / "fleet.toml") for fleet, work in fleets]
    seconds = in_parallel(args, partial(ours.train, args), tasks)
    rivals.train(args, fleets)

    def measure(fleet, work):
        return {
            "ours": ours.scores(fleet, work, work / "model.tfm"),
            "plain": ours.scores(fleet, work, None),
            "peers": rivals.scores(args, fleet, work),
        }

    found = dict(zip(args.fleets, in_parallel(args, measure, fleets), strict=True))
    rows = [row for mode in MODES for row in score_table(mode, found)]
    publish(args, "accuracy", markdown(["", *found], rows))
    if ATTITUDE.keys() & found.keys():
        publish(args, "accuracy-motion", motion_table(found))
    publish(args, "accuracy-band", side_by_side(args, [details(each) for each in found.values()]))
    times = [training(args, work, each) for (_, work), each in zip(fleets, seconds, strict=True)]
    publish(args, "accuracy-training", side_by_side(args, times))


if __name__ == "__main__":
    main()
