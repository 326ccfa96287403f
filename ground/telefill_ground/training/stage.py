"""What a model hands to the training loop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

Step: TypeAlias = Callable[[Any], Tensor]  # learns from a batch, and gives the loss


@dataclass(frozen=True)
class Stage:
    """A model brings its networks and one of these for each thing they learn in turn."""

    name: str
    time_share: float
    step_share: float  # its steps for each one of `--steps`
    enough_steps: int  # more would only memorise the flights
    optimizers: Sequence[torch.optim.Optimizer]  # each descends once a step
    batches: Callable[[np.random.Generator], Iterator[Any]]  # a round: a second's work or less
    step: Step
    bears_bfloat16: bool = False  # whether the step uses `precision.mixed_precision`
