"""The one training loop: seeding, schedule, time budget, progress and checkpoints."""

import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from telefill_ground.training.checkpoint import Checkpoint, Position

CHECKPOINT_EVERY_S = 20.0
WARM_UP_SHARE, COOL_DOWN_SHARE = 0.03, 0.7


@dataclass(frozen=True)
class Stage:
    """A model brings its networks and one of these for each thing they learn in turn."""

    name: str
    time_share: float
    step_share: float  # its steps for each one of `--steps`
    enough_steps: int  # more would only memorise the flights
    optimizers: Sequence[torch.optim.Optimizer]
    batches: Callable[[np.random.Generator], Iterator[Any]]  # a round: a second's work or less
    step: Callable[[Any], Tensor]


@dataclass(frozen=True)
class Budget:
    seconds: float
    steps: int | None


def fit(
    networks: nn.Module, stages: Sequence[Stage], budget: Budget, seed: int, checkpoint: Checkpoint
) -> Position:
    """Train every stage. An interrupt saves the checkpoint and then raises KeyboardInterrupt.

    Each round draws its randomness from the seed and its own number, and checkpoints fall between
    rounds, so a resumed run ends exactly where an uninterrupted one would.
    """
    optimizers = [optimizer for stage in stages for optimizer in stage.optimizers]
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["peak_lr"] = group["lr"]
    position = checkpoint.restore(networks, optimizers)
    started_s = saved_s = time.monotonic()
    spent_before_s = position.spent_s
    deadline_s = started_s + budget.seconds - spent_before_s

    networks.train()
    with _stop_requests() as stop:
        while position.stage < len(stages):
            stage, now_s = stages[position.stage], time.monotonic()
            share = stage.time_share / sum(later.time_share for later in stages[position.stage :])
            for _ in _rounds(stage, position, budget, (deadline_s - now_s) * share, seed):
                position.spent_s = spent_before_s + time.monotonic() - started_s
                if stop.is_set() or time.monotonic() - saved_s > CHECKPOINT_EVERY_S:
                    checkpoint.save(networks, optimizers, position)
                    saved_s = time.monotonic()
                if stop.is_set():
                    raise KeyboardInterrupt
            position.next_stage()
    networks.eval()
    checkpoint.save(networks, optimizers, position)
    return position


def _rounds(stage: Stage, position: Position, budget: Budget, seconds: float, seed: int) -> Iterator[None]:
    steps = math.ceil(budget.steps * stage.step_share) if budget.steps else stage.enough_steps
    started_s, progress_before = time.monotonic(), position.progress
    with _progress_bar(stage.name, position.progress) as bar:
        while position.progress < 1:
            rng = np.random.default_rng([seed, position.stage, position.round])
            torch.manual_seed(int(rng.integers(2**63)))
            losses = []
            for batch in stage.batches(rng):
                _set_learning_rates(stage.optimizers, position.progress)
                losses.append(stage.step(batch))
                position.steps[-1] += 1
                used = (time.monotonic() - started_s) / max(seconds, 1e-3)
                # With a step count the clock may stop training, but must not steer it.
                by_time = float(used >= 1) if budget.steps else progress_before + (1 - progress_before) * used
                position.progress = min(max(position.steps[-1] / steps, by_time), 1.0)
                if position.progress == 1:
                    break
            position.round += 1
            bar.set_postfix_str(
                f"step {position.steps[-1]}, loss {torch.stack(losses).mean():.3f}", refresh=False
            )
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
        mininterval=0.2 if sys.stderr.isatty() else 10,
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
