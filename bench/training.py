"""Time training steps on each device that is present, on simulated flights of 18 channels."""

import time

import numpy as np
import torch

from common import markdown
from telefill_ground import simulator
from telefill_ground.models.attention_gan.trainee import build
from telefill_ground.training.dataset import prepare
from telefill_ground.training.device import prepare_device

ROUNDS = 12


def ms_per_step(stage):
    for number in range(-1, ROUNDS):
        if number == 0:  # the round before was a warm-up
            started, steps = time.perf_counter(), 0
        losses = [stage.step(batch) for batch in stage.batches(np.random.default_rng(number + 1))]
        torch.stack(losses).sum().item()
        steps = steps + len(losses) if number >= 0 else 0
    return f"{(time.perf_counter() - started) / steps * 1e3:.1f}"


def main():
    flights = {str(number): table for number, table in enumerate(simulator.simulate(16, 120))}
    dataset, rows = prepare(flights, simulator.CONFIG), []
    for name in ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]:
        trainee = build(dataset.training, np.random.default_rng(0), prepare_device(name), realistic=False)
        label = torch.cuda.get_device_name() if name == "cuda" else f"CPU, {torch.get_num_threads()} threads"
        rows.append([label, *map(ms_per_step, trainee.stages)])
    print(markdown(["Device", *(f"ms per {stage.name} step" for stage in trainee.stages)], rows))


if __name__ == "__main__":
    main()
