"""Train each fleet twice for the same time, with its fleet.toml and with no config, and compare the scores.

Neither is given a config to fill with: each model carries the channels that it was told of, or guessed.
"""

from functools import partial

from common import against, markdown, publish
from filling import ours
from filling.scoring import MODES, fleets_parser, in_parallel, open_fleet, overall

MOST_RATIO = 1.03


def main():
    arguments = fleets_parser(__doc__)
    ours.add_training_options(arguments, minutes=2)
    args = arguments.parse_args()
    trainings, fillings = [], []
    for fleet, work in (open_fleet(args, name) for name in args.fleets):
        for arm, options in (("config", ["--config", fleet.folder / "fleet.toml"]), ("no-config", [])):
            model = work / f"{arm}-{args.minutes * 60:g}s.tfm"
            trainings.append((fleet, model, *options))
            fillings.append((fleet, work, model))
    in_parallel(args, partial(ours.train, args), trainings)
    found, rows = in_parallel(args, ours.scores, fillings), []
    for mode in MODES:
        scores = [overall(each[mode]["ratios"]) for each in found]
        pairs = list(zip(scores[::2], scores[1::2], strict=True))
        rows.append([f"With; without, {mode}", *(f"{told:.3f}; {guessed:.3f}" for told, guessed in pairs)])
        rows.append([f"Without over with, {mode}", *(against(b / a, MOST_RATIO) for a, b in pairs)])
    publish(args, "no-config", markdown([f"{args.minutes:g} min of training", *args.fleets], rows))


if __name__ == "__main__":
    main()
