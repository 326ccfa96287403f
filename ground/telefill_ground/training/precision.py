"""Mixed precision: a step marks what can bear it, and the training loop decides."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

import torch

_ALLOWED = ContextVar("bfloat16", default=False)


def mixed_precision(device: torch.device) -> AbstractContextManager[object]:
    """Matrix products within are in bfloat16, if the loop allows it.

    That keeps under three digits, so a network needs `full_precision` around products of raw offsets.
    """
    if not _ALLOWED.get():
        return nullcontext()
    # A CUDA graph cannot use the cache of cast weights.
    return torch.autocast(device.type, torch.bfloat16, cache_enabled=False)


def full_precision(device: torch.device) -> AbstractContextManager[object]:
    return torch.autocast(device.type, enabled=False) if _ALLOWED.get() else nullcontext()


@contextmanager
def allowing_bfloat16() -> Iterator[None]:
    token = _ALLOWED.set(True)
    try:
        yield
    finally:
        _ALLOWED.reset(token)


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is several times slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()
