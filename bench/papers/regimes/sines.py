"""The paper's generation test: how near TCGAN's series come to simulated sines as it trains."""

import math
from functools import partial

import numpy as np
import torch

import common
from papers.regimes.archive import cached
from telefill_ground.measures.tsne import save_tsne
from telefill_ground.models.tcgan.game import Game
from telefill_ground.regimes.fitting import likeness
from telefill_ground.training.device import prepare_device
from telefill_ground.training.loop import Budget
from telefill_ground.training.regimes import train

SHAPES = ((5, 24), (1, 100))  # channels, steps
SERIES, COMPARED, PLOTTED = 10_000, 1000, 150
LOOKS = (100, 500, 2000)  # steps


def sines(count, channels, steps, random):
    frequency, phase = random.uniform(0, 0.1, (2, count, channels, 1))
    return (np.sin(frequency * np.arange(steps) + phase) + 1) / 2


def learn(channels, steps, picture):
    random = np.random.default_rng(0)
    series = torch.as_tensor(sines(SERIES, channels, steps, random), dtype=torch.float32)
    fresh = sines(COMPARED, channels, steps, random)
    torch.manual_seed(0)
    game, losses = Game(channels, steps, prepare_device("cpu")), []

    def step(batch):
        losses.append(game.step(series[batch]))
        return losses[-1]

    rows, panels = {}, {}
    for look in LOOKS:
        train("tcgan", game, game.optimizers, step, SERIES, Budget(math.inf, look - len(losses)), seed=look)
        generated = game.generator.draw_trained(COMPARED).numpy()
        recent = torch.stack(losses[-100:]).mean(0).tolist()
        rows[f"{look} steps"] = [*likeness(fresh, generated).values(), *recent]
        panels[f"{look} steps"] = {"real": fresh[:PLOTTED], "generated": generated[:PLOTTED]}
    save_tsne(panels, picture)
    flat = series.flatten(1).numpy()
    others = {
        "Gaussian of each value": random.normal(flat.mean(0), flat.std(0), (COMPARED, flat.shape[1])),
        "other real sines": flat[:COMPARED],
    }
    return {"rows": rows | {name: [*likeness(fresh, each).values()] for name, each in others.items()}}


def main():
    args = common.parser(__doc__).parse_args()
    rows = []
    for channels, steps in SHAPES:
        name = f"sines-{channels}x{steps}"
        figures = cached(args, name, partial(learn, channels, steps, args.out / "regimes" / f"{name}.png"))
        for method, values in figures["rows"].items():
            rows.append([name, method, *(f"{value:.4f}" for value in values), *["-"] * (5 - len(values))])
    header = [
        "",
        "",
        "MMD",
        "Generated to real",
        "Real to generated",
        "Generator's loss",
        "Discriminator's loss",
    ]
    print(common.markdown(header, rows))


if __name__ == "__main__":
    main()
