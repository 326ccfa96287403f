"""Synthetic manoeuvres of a real fleet, by discovered regime: their scores, and what `train` makes of them.

python bench synth-flights [--fleet matrice] [commands] [ablation]
"""

import os
from dataclasses import replace
from functools import partial

import msgspec

from common import TELEFILL, fleet_folder, parser, run
from papers.synth.arem import measure, table
from papers.synth.methods import JITTER, cached, fitted, resampled
from telefill import load_config
from telefill_ground.regimes import label_windows
from telefill_ground.series import Reading, read_series
from telefill_ground.synth.model import Synthesiser
from telefill_ground.synth.settings import PRESETS

REGIMES, REGIME_STEPS, DRAWN, TRAIN_STEPS, SHORT_STEPS = 6, 200, 600, 400, 1000


def timed(*command):
    before = sum(os.times()[2:4])
    printed = run(*TELEFILL, *command)
    return f"{printed}({sum(os.times()[2:4]) - before:.0f} CPU s)\n"


def step(args, name, *command):
    print(cached(args, f"{args.fleet} {name}", timed, *command), flush=True)


def commands(args, folder, regimes):
    model, drawn, filler = (
        regimes.with_name(f"{args.fleet}{end}") for end in (".tfm", ".csv", "-filler.tfm")
    )
    flights, config = folder / "train", ["--config", folder / "fleet.toml"]
    # The steps that a default fit takes, without its time limit, which a busy machine would reach.
    steps = ["--steps", PRESETS["default"].most_steps]
    step(args, "fit", "synth", "fit", flights, *config, "--regimes", regimes, *steps, "-o", model)
    step(args, "score", "synth", "score", folder / "test", "--model", model, "--fitted", flights,
         "--regimes", regimes, "--plot", model.with_suffix(".png"))  # fmt: skip
    classes = Synthesiser.load(model).manifest.classes
    rare = [word for name in sorted(classes, key=classes.get)[:3] for word in ("--label", name)]
    step(args, "draw", "synth", "draw", "--model", model, "-n", DRAWN, *rare, "-o", drawn)
    step(args, "train", "train", flights, drawn, *config, "--steps", TRAIN_STEPS, "-o", filler)


def ablation(args, folder, regimes):
    reading = Reading(config=load_config(folder / "fleet.toml"))
    train, test = (
        replace(series := read_series([folder / split], reading), labels=label_windows(regimes, series))
        for split in ("train", "test")
    )
    alone = msgspec.structs.replace(PRESETS["default"], discrimination_weight=0, classification_weight=0)
    makers = {
        name: partial(fitted, args, f"{args.fleet} {name}", train, settings=settings, steps=SHORT_STEPS)
        for name, settings in {"default": PRESETS["default"], "step loss alone": alone}.items()
    } | {"jitter": partial(resampled, train, JITTER)}
    results = {
        name: [cached(args, f"{args.fleet} {name}", measure, make, train, test, 0, True)]
        for name, make in makers.items()
    }
    print(table(results, ["F1", "Discriminative", "Trees", "Predictive", "To real", "From real", "CPU s"]))


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("parts", nargs="*", help="commands, ablation (default: both)")
    arguments.add_argument("--fleet", default="matrice")
    args = arguments.parse_args()
    folder, regimes = fleet_folder(args, args.fleet), args.out / "synth" / f"{args.fleet}-regimes.tfm"
    step(args, "regimes", "regimes", "fit", folder / "train", "--config", folder / "fleet.toml",
         "--clusters", REGIMES, "--steps", REGIME_STEPS, "-o", regimes)  # fmt: skip
    for part in (commands, ablation):
        if part.__name__ in args.parts or not args.parts:
            part(args, folder, regimes)
