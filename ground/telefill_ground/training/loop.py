"""The one training loop: seeding, schedule, time budget, progress and checkpoints."""

import math
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from telefill_ground.training import team
from telefill_ground.training.acceleration import fastest
from telefill_ground.training.checkpoint import Checkpoint, Position
from telefill_ground.training.stage import Stage as Stage

CHECKPOINT_EVERY_S, SHOW_EVERY_S = 20.0, 0.2
SHORTEST_STAGE_FOR_A_TRIAL_S = 4.0
WARM_UP_SHARE, COOL_DOWN_SHARE = 0.03, 0.7


@dataclass(frozen=True)
class Budget:
    seconds: float
    steps: int | None


def fit(
    networks: nn.Module,
    stages: Sequence[Stage],
    budget: Budget,
    seed: int,
    checkpoint: Checkpoint,
    *,
    accelerate: bool = False,
) -> Position:
    """Train every stage. An interrupt saves the checkpoint and then raises KeyboardInterrupt.

    Each round draws its randomness from the seed and its own number, and checkpoints fall between
    rounds, so a resumed run ends exactly where an uninterrupted one would.

    To `accelerate`, a step must do the same operations on tensors of the same shapes every time.
    """
    optimizers = [optimizer for stage in stages for optimizer in stage.optimizers]
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["peak_lr"] = group["lr"]
    position = checkpoint.restore(networks, optimizers)
    team.align([*networks.parameters(), *networks.buffers()])
    started_s = saved_s = time.monotonic()
    spent_before_s = position.spent_s
    deadline_s = started_s + budget.seconds - spent_before_s

    networks.train()
    with _stop_requests() as stop:
        while position.stage < len(stages):
            stage, now_s = stages[position.stage], time.monotonic()
            share = stage.time_share / sum(later.time_share for later in stages[position.stage :])
            end_s = now_s + (deadline_s - now_s) * share
            if accelerate:
                stage = _accelerated(networks, stage, budget, end_s - now_s)
            for _ in _rounds(stage, position, budget, end_s, seed):
                # Running averages differ with each process's gaps, and a checkpoint holds only the first's.
                team.align(networks.buffers())
                position.spent_s = spent_before_s + time.monotonic() - started_s
                stopping = team.most(stop.is_set())
                if stopping or time.monotonic() - saved_s > CHECKPOINT_EVERY_S:
                    checkpoint.save(networks, optimizers, position)
                    saved_s = time.monotonic()
                if stopping:
                    raise KeyboardInterrupt
            position.next_stage()
    networks.eval()
    checkpoint.save(networks, optimizers, position)
    return position


def _accelerated(networks: nn.Module, stage: Stage, budget: Budget, seconds: float) -> Stage:
    brief = not budget.steps and seconds < SHORTEST_STAGE_FOR_A_TRIAL_S
    if brief and next(networks.parameters()).is_cuda:
        return stage
    way = fastest(networks, stage, repeatable=bool(budget.steps))
    return replace(stage, name=f"{stage.name} ({way.name})", step=way.step)


def _rounds(stage: Stage, position: Position, budget: Budget, end_s: float, seed: int) -> Iterator[None]:
    steps = math.ceil(budget.steps * stage.step_share) if budget.steps else stage.enough_steps
    expect_gradients = team.averaging(stage.optimizers)
    started_s = shown_s = time.monotonic()
    progress_before = position.progress
    with _progress_bar(stage.name, position.progress) as bar:
        while position.progress < 1:
            rng = np.random.default_rng([seed, position.stage, position.round, team.rank()])
            torch.manual_seed(int(rng.integers(2**63)))
            losses = []
            for batch in stage.batches(rng):
                _set_learning_rates(stage.optimizers, position.progress)
                expect_gradients()
                losses.append(stage.step(batch))
                position.steps[-1] += 1
                used = team.most((time.monotonic() - started_s) / max(end_s - started_s, 1e-3))
                # With a step count the clock may stop training, but must not steer it.
                by_time = float(used >= 1) if budget.steps else progress_before + (1 - progress_before) * used
                position.progress = min(max(position.steps[-1] / steps, by_time), 1.0)
                if position.progress == 1:
                    break
            position.round += 1
            # Reading the loss is the one wait for a GPU, and keeps the clock from running far ahead of it.
            if position.progress == 1 or time.monotonic() - shown_s > SHOW_EVERY_S:
                loss, shown_s = torch.stack(losses).mean().item(), time.monotonic()
                bar.set_postfix_str(f"step {position.steps[-1]}, loss {loss:.3f}", refresh=False)
                bar.update(position.progress - bar.n)
            yield


def _set_learning_rates(optimizers: Sequence[torch.optim.Optimizer], progress: float) -> None:
    factor = min(0.02 + progress / WARM_UP_SHARE, 1.0, (1 - progress) / COOL_DOWN_SHARE)
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["lr"] = group["peak_lr"] * factor


def _progress_bar(name: str, done: float) -> "tqdm[Any]":
    return tqdm(
        desc=name,
        total=1.0,
        initial=done,
        bar_format="{desc} {percentage:3.0f}%|{bar:20}| {elapsed}<{remaining}{postfix}",
        disable=not team.leads(),
        mininterval=SHOW_EVERY_S if sys.stderr.isatty() else 10,
        miniters=0,
    )


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Turns Ctrl-C and SIGTERM into a flag, so that training stops between rounds."""
    stop = threading.Event()
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    previous = {number: signal.signal(number, lambda *_: stop.set()) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
