"""Choosing how a stage takes its steps: in float32 or mixed precision, launched one by one or replayed."""

import logging
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from telefill_ground.training import team
from telefill_ground.training.cuda_graphs import Replayed
from telefill_ground.training.precision import allowing_bfloat16, has_bfloat16
from telefill_ground.training.stage import Stage, Step

TRIAL_STEPS = 4
TRIAL_RATE_SHARE = 0.05  # of the learning rates, for the first of those steps
NEEDED_GAIN = 0.1  # in time
# A replay must move every tensor as the plain step does, and mixed precision must reach its losses.
MOVE_TOLERANCE, LOSS_TOLERANCE = 0.1, 0.05

log = logging.getLogger(__name__)


class Way(NamedTuple):
    name: str
    step: Step


class _Result(NamedTuple):
    way: Way
    seconds: float
    losses: Tensor
    moves: list[Tensor]  # of each parameter and buffer


def plain(stage: Stage) -> Way:
    return Way("float32", stage.step)


def mixed(stage: Stage) -> Way:
    return Way("bfloat16", allowing_bfloat16()(stage.step))


def fastest(networks: nn.Module, stage: Stage, *, repeatable: bool) -> Way:
    """Where a run must be `repeatable`, no timing has a say. The networks are left as they were."""
    device = next(networks.parameters()).device
    may_mix = stage.bears_bfloat16 and has_bfloat16(device)
    if device.type != "cuda":
        return mixed(stage) if may_mix else plain(stage)
    others = [mixed(stage)] if may_mix and not repeatable else []
    # Were a capture to fail in one process only, the others would wait for it for ever.
    return Trial(networks, stage).winner(others, replay=team.size() == 1, timed=not repeatable)


class Trial:
    """Takes the same few steps in each way, and undoes them."""

    def __init__(self, networks: nn.Module, stage: Stage) -> None:
        self._stage = stage
        self._tensors = [each.detach() for each in (*networks.parameters(), *networks.buffers())]
        self._batches = list(islice(stage.batches(np.random.default_rng(0)), TRIAL_STEPS))

    def winner(self, others: list[Way], *, replay: bool, timed: bool) -> Way:
        best = reference = self._result(plain(self._stage))
        try:
            for result in self._results(reference, others, replay):
                if not timed or result.seconds < (1 - NEEDED_GAIN) * best.seconds:
                    best = result
        except Exception as error:  # whatever a driver or a version refuses, the plain step has worked
            reason = (str(error).strip() or type(error).__name__).splitlines()[0]
            log.info("%s: stays with %s, as a faster way failed: %s", self._stage.name, best.way.name, reason)
        return best.way

    def _results(self, reference: _Result, others: list[Way], replay: bool) -> Iterator[_Result]:
        """Of the ways that compute the same."""
        for way in (reference.way, *others):
            launched = reference if way is reference.way else self._result(way)
            if not torch.allclose(launched.losses, reference.losses, LOSS_TOLERANCE):
                continue
            yield launched
            if replay:
                with self._undone(), warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    step = Replayed(way.step, self._stage.optimizers, self._batches[0])
                replayed = self._result(Way(f"{way.name}, as a CUDA graph", step))
                pairs = zip(replayed.moves, launched.moves, strict=True)
                if not all((ours - own).norm() <= MOVE_TOLERANCE * own.norm() for ours, own in pairs):
                    raise RuntimeError("a replayed step differs from the plain one")
                yield replayed

    def _result(self, way: Way) -> _Result:
        before = [each.double().clone() for each in self._tensors]
        losses, seconds = [], []
        with self._undone() as rates:
            torch.manual_seed(0)
            for number, batch in enumerate(self._batches, 1):
                for group, rate in zip(self._groups(), rates, strict=True):
                    group["lr"] = rate * TRIAL_RATE_SHARE * number
                started_s = time.perf_counter()
                losses.append(way.step(batch).cpu())
                seconds.append(time.perf_counter() - started_s)
            moves = [now - was for now, was in zip(self._tensors, before, strict=True)]
        return _Result(way, min(seconds), torch.stack(losses), moves)

    @contextmanager
    def _undone(self) -> Iterator[list[float]]:
        """In place, as a graph keeps addresses. An optimizer's state of zeros is as good as a new one."""
        saved = {each: each.clone() for each in (*self._tensors, *self._states())}
        rates = [group["lr"] for group in self._groups()]
        try:
            yield rates
        finally:
            for each in self._states():
                each.zero_()
            for each, was in saved.items():
                each.copy_(was)
            for group, rate in zip(self._groups(), rates, strict=True):
                group["lr"] = rate

    def _groups(self) -> list[dict[str, float]]:
        return [group for optimizer in self._stage.optimizers for group in optimizer.param_groups]

    def _states(self) -> list[Tensor]:
        states = [state for optimizer in self._stage.optimizers for state in optimizer.state.values()]
        return [tensor for state in states for tensor in state.values()]
