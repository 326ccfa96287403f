"""Choosing where to train, and setting it up for speed and repeatable results."""

import ctypes
import os
import platform

import torch

from telefill.errors import TelefillError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# The tensors of a step are too small for more threads to pay for their hand-over.
MOST_USEFUL_THREADS = 8


def prepare_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise TelefillError(
            "--device cuda: torch sees no GPU; install a CUDA build of torch, or use --device cpu"
        )
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each step's tensors go back to the kernel, and faulting them in again takes a third of it.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(_M_TRIM_THRESHOLD, 512 * 2**20)
    torch.set_num_threads(min(torch.get_num_threads(), MOST_USEFUL_THREADS))
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)
    # That would also fill every new tensor, at a launch each.
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    return torch.device("cuda")
