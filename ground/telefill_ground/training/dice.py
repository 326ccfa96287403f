"""Random numbers and small constants on a device, for which the host never waits."""

from functools import cache

import numpy as np
import torch
from torch import Tensor


@cache
def constant(values: tuple[float, ...], device: torch.device, dtype: torch.dtype = torch.long) -> Tensor:
    """Made once, as a copy to a GPU waits for all that the GPU has yet to do."""
    return torch.tensor(values, dtype=dtype, device=device)


class Dice:
    def __init__(self, rng: np.random.Generator, device: torch.device) -> None:
        self.device = device
        self._generator = torch.Generator(device if device.type == "cuda" else "cpu")
        self._generator.manual_seed(int(rng.integers(2**63)))

    def uniform(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.rand(shape, generator=self._generator, device=self.device, dtype=dtype)

    def below(self, limit: int | Tensor, *shape: int) -> Tensor:
        """Whole numbers from zero."""
        return (self.uniform(*shape, dtype=torch.float64) * limit).long()

    def choice(self, options: tuple[int, ...], *shape: int) -> Tensor:
        return constant(options, self.device)[self.below(len(options), *shape)]

    def order(self, count: int) -> Tensor:
        return self.uniform(count, dtype=torch.float64).argsort()
