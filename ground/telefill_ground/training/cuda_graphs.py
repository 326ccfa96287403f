"""A training step recorded as a CUDA graph, which launches its hundreds of small kernels as one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from telefill_ground.training.stage import Step

WARM_UP_STEPS = 2


class Replayed:
    """A step that reads its batch and its learning rates from tensors that stay in place.

    Making one takes a few real steps. Batches are tensors of fixed shapes, in named tuples.
    """

    def __init__(self, step: Step, optimizers: Sequence[torch.optim.Optimizer], example: Any) -> None:
        batch = _cloned(example)
        self._tensors = _tensors(batch)
        self._groups = [group for optimizer in optimizers for group in optimizer.param_groups]
        self._rates = [
            torch.tensor(float(each["lr"]), device=self._tensors[0].device) for each in self._groups
        ]

        def work() -> Tensor:
            with self._rates_on_the_device():
                return step(batch)

        self._replay, self._loss = record(lambda: step(batch), work)

    def __call__(self, batch: Any) -> Tensor:
        for fixed, new in zip(self._tensors, _tensors(batch), strict=True):
            fixed.copy_(new)
        for group, rate in zip(self._groups, self._rates, strict=True):
            rate.fill_(group["lr"])
        self._replay()
        return self._loss.clone()

    @contextmanager
    def _rates_on_the_device(self) -> Iterator[None]:
        before = [dict(group) for group in self._groups]
        for group, rate in zip(self._groups, self._rates, strict=True):
            group.update(lr=rate, capturable=True)
        try:
            yield
        finally:
            for group, settings in zip(self._groups, before, strict=True):
                group.clear()
                group.update(settings)


def record(warm_up: Callable[[], Tensor], work: Callable[[], Tensor]) -> tuple[Callable[[], None], Tensor]:
    """What repeats `work`, and the tensor in which each repeat leaves its result."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    generator = torch.cuda.default_generators[torch.cuda.current_device()]
    untouched = generator.clone_state()
    torch.cuda.synchronize()
    try:
        # A failed capture does not leave its stream, so the way out is kept here.
        with torch.cuda.stream(stream):
            for _ in range(WARM_UP_STEPS):
                warm_up()
            # A wait for the GPU then raises before it can spoil the capture.
            with torch.cuda.graph(graph, stream=stream), forbidding_waits():
                result = work()
    except Exception:
        # In some versions it also leaves the generator refusing every later draw.
        generator.graphsafe_set_state(untouched)
        raise
    finally:
        torch.cuda.synchronize()
    return graph.replay, result


@contextmanager
def forbidding_waits() -> Iterator[None]:
    before = torch.cuda.get_sync_debug_mode()
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)


def _tensors(batch: Any) -> list[Tensor]:
    if isinstance(batch, tuple):
        return [tensor for part in batch for tensor in _tensors(part)]
    return [] if batch is None else [batch]


def _cloned(batch: Any) -> Any:
    if isinstance(batch, tuple):
        return type(batch)(*map(_cloned, batch))
    return None if batch is None else batch.clone()
