"""Training spread over the processes that `torchrun` starts. Without it, a team is one process.

Each draws its own gaps, and DistributedDataParallel averages their gradients. What they must agree on
goes between their CPUs, so no GPU is ever waited for.
"""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from telefill.errors import TelefillError
from telefill_ground.training.device import prepare_device


def size() -> int:
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if size() > 1 else 0


def leads() -> bool:
    """Only the first process prints, validates and writes."""
    return rank() == 0


@contextmanager
def joined(device_name: str) -> Iterator[None]:
    if "TORCHELASTIC_RUN_ID" not in os.environ or os.environ.get("WORLD_SIZE", "1") == "1":
        yield
        return
    on_gpus = prepare_device(device_name).type == "cuda"
    if on_gpus:
        if (processes := int(os.environ["LOCAL_WORLD_SIZE"])) > (gpus := torch.cuda.device_count()):
            raise TelefillError(
                f"each of torchrun's {processes} processes needs a GPU, and this machine has {gpus}; "
                "use --nproc-per-node gpu, or --device cpu"
            )
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpus else "gloo")
    if not leads():
        logging.disable(logging.WARNING)
    yield
    distributed.destroy_process_group()


def most(number: float) -> float:
    """The largest of every process's number."""
    if size() == 1:
        return number
    tensor = torch.tensor([number], dtype=torch.float64)
    with _in_touch():
        distributed.all_reduce(tensor, distributed.ReduceOp.MAX)
    return tensor.item()


def leaders(content: bytes) -> bytes:
    """What the first process gave. Torch would send an object as a pickle."""
    length = int(most(len(content) if leads() else 0))
    if size() == 1 or not length:
        return content[:length]
    tensor = torch.frombuffer(bytearray(content if leads() else length), dtype=torch.uint8)
    with _in_touch():
        distributed.broadcast(tensor, 0)
    return tensor.numpy().tobytes()


@torch.no_grad()
def align(tensors: Iterable[Tensor]) -> None:
    """Give these the values that they have in the first process."""
    if size() > 1 and (filled := [each for each in tensors if each.numel()]):
        flat = torch.cat([each.flatten().double() for each in filled])
        with _in_touch():
            distributed.broadcast(flat, 0)
        for each, part in zip(filled, flat.split([each.numel() for each in filled]), strict=True):
            each.copy_(part.view(each.shape))


class _Weights(nn.Module):
    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        super().__init__()
        self.weights = nn.ParameterList(each for group in optimizer.param_groups for each in group["params"])

    def forward(self, nothing: Tensor) -> Tensor:
        return nothing


def averaging(optimizers: Sequence[torch.optim.Optimizer]) -> Callable[[], None]:
    """What to call before each step, so that its backward passes average their gradients over the team.

    A GAN's step runs its networks several times and descends for each optimizer in turn, so there is no one
    forward pass to wrap. Each optimizer's weights get a wrapper, whose empty pass readies it for theirs.
    """
    if size() == 1:
        return lambda: None
    wrappers = [DistributedDataParallel(_Weights(optimizer)) for optimizer in optimizers]

    def ready() -> None:
        for wrapper in wrappers:
            wrapper(torch.empty(0))

    return ready


@contextmanager
def _in_touch() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise TelefillError("lost touch with another process of this run; see its own output") from error
