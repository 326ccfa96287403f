"""What an architecture hands to the training pipeline."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import nn

from telefill_ground.training.loop import Stage


class Trainee(NamedTuple):
    networks: nn.Module  # all that a checkpoint must hold
    stages: Sequence[Stage]
    graph: nn.Module  # the part that is exported; see `telefill.graph`
    context_steps: Sequence[float]
