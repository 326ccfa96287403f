"""Train on each fleet's train/ flights, fill its test/ flights, and score them with the referee.

Use --holdout to try out a design: it scores on a quarter of train/ instead, and never reads test/.
"""

import re
import shutil
import sys
import time

import numpy as np
import pandas as pd

from common import FLEETS, TELEFILL, against, fleet_folder, markdown, parser, run
from telefill import load_config
from telefill.graph import BAND_STDS

TARGETS = {
    "dense": {"matrice": 0.81, "amovfly": 0.65, "dji": 0.78, "ecomapper": 0.96},
    "live": {"matrice": 0.63, "amovfly": 0.55, "dji": 0.78, "ecomapper": 0.96},
}
WORST_QUANTITY = 1.02
BAND = (0.85, 0.95)


def with_holdout(source, folder):
    """A copy of the fleet whose test/ is every fourth flight of its train/."""
    shutil.rmtree(folder, ignore_errors=True)
    for number, path in enumerate(sorted((source / "train").glob("*.csv"))):
        split = folder / ("test" if number % 4 == 2 else "train")
        split.mkdir(parents=True, exist_ok=True)
        (split / path.name).symlink_to(path.resolve())
    shutil.copyfile(source / "fleet.toml", folder / "fleet.toml")
    return folder


def coverage(source, filled):
    """The share of hidden true values within the 90% band, for each linear channel, and pooled."""
    names = [
        name for name, each in load_config(source / "fleet.toml").channels.items() if each.kind == "linear"
    ]
    inside, hidden = np.zeros(len(names)), np.zeros(len(names))
    for path in filled.glob("*/*.csv"):
        ours, truth = (pd.read_csv(each) for each in (path, source / "test" / path.name))
        marks, std = (ours[[name + end for name in names]].to_numpy() for end in ("_filled", "_std"))
        error = np.abs(ours[names].to_numpy() - truth[names].to_numpy())
        inside += ((marks == 1) & (error <= BAND_STDS * std)).sum(0)
        hidden += ((marks == 1) & ~np.isnan(error)).sum(0)
    return dict(zip(names, inside / hidden, strict=True)), inside.sum() / hidden.sum()


def score(args, source, work, mode, options):
    """Fill every gap pattern; return the score, the worst quantity, and the band's coverage."""
    live = mode == "live"
    for pattern in (work / "gappy").iterdir():
        run(*TELEFILL, "fill", pattern, "-o", work / mode / pattern.name, *options, *(["--delay", 0] * live))
    report = run(
        sys.executable,
        "-B",
        args.reference / "tools" / "referee.py",
        "score",
        source / "test",
        work / mode,
        *(["--live"] * live),
    )
    by_channel, pooled = coverage(source, work / mode)
    print(
        f"{source.name}, {mode}, {options[0]}:\n{report}band: "
        + " ".join(f"{k} {v:.2f}" for k, v in by_channel.items()),
        file=sys.stderr,
    )
    total, worst, quantity = re.search(r"score (\S+) worst (\S+) \((.+)\)", report).groups()
    return float(total), float(worst), quantity, pooled, min(by_channel.values())


def measure(args, fleet):
    source, work = fleet_folder(args, fleet), args.out / ("holdout" if args.holdout else "test") / fleet
    if args.holdout:
        source = with_holdout(source, work / fleet)
    model, config = work / "model.tfm", ["--config", source / "fleet.toml"]
    column = {}
    if not (args.keep_models and model.exists()):
        started = time.monotonic()
        table = run(
            *TELEFILL,
            "train",
            source / "train",
            "-o",
            model,
            "--minutes",
            args.minutes,
            *([] if args.no_config else config),
        )
        print(table, file=sys.stderr)
        column["Training, s"] = f"{time.monotonic() - started:.0f}"
    run(
        sys.executable, "-B", args.reference / "tools" / "referee.py", "hide", source / "test", work / "gappy"
    )

    for mode, baseline in (("dense", "linear"), ("live", "holding")):
        plain, _, _, plain_band, _ = score(args, source, work, mode, config)
        total, worst, quantity, pooled, lowest = score(args, source, work, mode, ["--model", model])
        column[f"Score, {mode} ({baseline} is 1)"] = against(total, TARGETS[mode][fleet])
        column[f"Worst quantity, {mode}"] = f"{quantity} {against(worst, WORST_QUANTITY)}"
        column[f"90% band holds, {mode}"] = f"{pooled:.1%}" + (
            "" if BAND[0] <= pooled <= BAND[1] else " (MISSED 85 to 95%)"
        )
        column[f"Lowest channel's band, {mode}"] = f"{lowest:.1%}"
        column[f"No model, {mode}: score, band"] = f"{plain:.3f}, {plain_band:.1%}"
    return column


def main():
    arguments = parser(__doc__)
    arguments.add_argument("fleets", nargs="*", default=FLEETS)
    arguments.add_argument("--minutes", type=float, default=10)
    arguments.add_argument("--holdout", action="store_true")
    arguments.add_argument("--no-config", action="store_true", help="train without fleet.toml")
    arguments.add_argument("--keep-models", action="store_true", help="score the models of an earlier run")
    args = arguments.parse_args()
    columns = [measure(args, fleet) for fleet in args.fleets]
    labels = dict.fromkeys(label for column in columns for label in column)
    print(
        markdown(
            ["", *args.fleets], [[label, *(each.get(label, "") for each in columns)] for label in labels]
        )
    )


if __name__ == "__main__":
    main()
