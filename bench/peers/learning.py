"""Train a PyPOTS network for a number of CPU seconds, on the referee's kinds of gap.

PyPOTS's own loop hides single cells at random and has no time limit, so only its networks and losses
are used. The loss on hidden cells is weighted as the referee weighs errors.
"""

import math
import sys
import time

import numpy as np
import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from peers.windows import STEPS, cut, padded, prepare

BATCH = 64
LEARNING_RATE = 6e-3
EPOCHS = 40  # equal shares of the time, each ended by validation
PATIENCE = 6  # epochs without a gain of LEAST_GAIN
LEAST_GAIN = 0.002
VALIDATION_WINDOWS = 1500


class Examples:
    """Flights end to end, from which windows are drawn with fresh gaps."""

    def __init__(self, fleet, flights, rng):
        times, signals = zip(
            *(padded(each["time"].to_numpy(), fleet.signals(each)) for each in flights), strict=True
        )
        self.time_s, self.signals, self.rng = np.concatenate(times), np.concatenate(signals), rng
        self.ends = np.flatnonzero(~np.isnan(self.signals).all(1))
        self.moving = fleet.columns("latitude", "longitude")
        self.kept = np.stack([fleet.kept(pattern, 50_000, rng) for pattern in fleet.referee.PATTERNS])

    def draw(self, count, usual_spread):
        """Windows, the truth, and each window's pattern."""
        ends, patterns = self.rng.choice(self.ends, count), np.arange(count) % len(self.kept)
        rows = self.rng.integers(self.kept.shape[1] - STEPS, size=(count, 1)) + np.arange(STEPS)
        truth = cut(self.signals, ends)
        gappy = truth.where(torch.from_numpy(self.kept[patterns[:, None], rows]), torch.nan)
        return prepare(cut(self.time_s, ends), gappy, self.moving, usual_spread), truth, patterns


def errors(windows, truth, dense, live):
    """Absolute error [dense and live, windows, channels], summed over the cells that each would fill."""
    known, target = ~truth.isnan(), ((truth - windows.centre) / windows.scale).nan_to_num().float()
    pairs = (dense, windows.inside), (live, windows.trailing)
    sums = [((estimate - target).abs() * (cells & known)).sum(1) for estimate, cells in pairs]
    return torch.stack(sums) * windows.scale[:, 0].float()


def by_pattern(error, patterns):
    """Mean error [dense and live, patterns, channels]."""
    return torch.stack([error[:, patterns == each].mean(1) for each in np.unique(patterns)], 1) + 1e-12


def train(network, fleet, budget_s, seed):
    """Returns the best epoch's weights, the channels' usual spread, and a record of the run."""
    started, rng = time.process_time(), np.random.default_rng(seed)
    flights = fleet.flights("train")
    examples = Examples(fleet, [each for number, each in enumerate(flights) if number % 6 != 2], rng)
    spread = examples.draw(4000, 0.0)[0].scale.mean(0)
    checks, *truths = Examples(fleet, flights[2::6], rng).draw(VALIDATION_WINDOWS, spread)
    # The referee takes a geometric mean, whose gradient divides each error by its own usual size.
    windows, truth, patterns = examples.draw(4000, spread)
    usual_error = by_pattern(errors(windows, truth, 0.0, 0.0), patterns)

    optimiser = torch.optim.AdamW(network.parameters(), LEARNING_RATE, weight_decay=0.05, fused=True)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(0.99))
    history, best, steps = [], None, 0
    for epoch in range(1, EPOCHS + 1):
        while (spent := (time.process_time() - started) / budget_s) < epoch / EPOCHS:
            steps += 1
            rate = LEARNING_RATE * min(steps / 50, 1) * (1 + math.cos(math.pi * spent)) / 2
            optimiser.param_groups[0]["lr"] = rate
            windows, truth, patterns = examples.draw(BATCH, spread)
            dense, live, own_loss = network(windows)
            error = by_pattern(errors(windows, truth, dense, live), patterns)
            usual_error = usual_error.lerp(error.detach(), 0.005)
            optimiser.zero_grad()
            ((error / usual_error).mean() + own_loss).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
            average.update_parameters(network)
        with torch.no_grad():
            error = errors(checks, truths[0], *average.module.eval()(checks)[:2])
        history.append(by_pattern(error, truths[1]).log().mean().exp().item())
        print(f"epoch {epoch}, {steps} steps: validation error {history[-1]:.5f}", file=sys.stderr)
        if history[-1] == min(history):
            best = {name: each.clone() for name, each in average.module.state_dict().items()}
        if epoch > PATIENCE and min(history) > min(history[:-PATIENCE]) * (1 - LEAST_GAIN):
            break
    return best, spread, {"cpu_s": time.process_time() - started, "steps": steps, "validation": history}
