"""More rows in a step, where a GPU or a team takes them in about the same time, and so fewer steps."""

import torch

from telefill_ground.training import team

# However many rows each has, a network needs about this many steps to settle.
FEWEST_WIDE_STEPS = 6000
WIDEST_ON_A_GPU = 8


def batch_width(enough_steps: int, device: torch.device) -> int:
    """In the batches of a CPU, which would take `enough_steps`."""
    return min(max(enough_steps // FEWEST_WIDE_STEPS, 1), WIDEST_ON_A_GPU) if device.type == "cuda" else 1


def shared_steps(enough_steps: int) -> int:
    """How many a team needs, where one process would take `enough_steps`."""
    return max(enough_steps // team.size(), min(enough_steps, FEWEST_WIDE_STEPS))
