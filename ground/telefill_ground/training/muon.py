"""Muon (Jordan et al., 2024): momentum whose singular values are all brought near one."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from telefill_ground.training.precision import mixed_precision

MOMENTUM = 0.95
NEWTON_SCHULZ_STEPS, _COEFFICIENTS = 5, (3.4445, -4.7750, 2.0315)
# Updates get the root mean square of AdamW's, so that the two can share a learning rate.
_UPDATE_SIZE = 0.2
_BLOCK = 64  # matrices of as many such blocks on each side are worked on together


class Muon(torch.optim.Optimizer):
    """For matrices. Torch's own takes them one by one, uses bfloat16 even on CPUs that only emulate it, and
    reads its learning rate on the host, which a CUDA graph cannot."""

    def __init__(self, params: ParamsT, lr: float, weight_decay: float) -> None:
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        alike: dict[tuple[int, ...], list[tuple[dict[str, Any], Tensor, Tensor]]] = defaultdict(list)
        for group in self.param_groups:
            for weights in (each for each in group["params"] if each.grad is not None):
                if not (state := self.state[weights]):
                    state["momentum_buffer"] = torch.zeros_like(weights)
                momentum = state["momentum_buffer"].lerp_(weights.grad, 1 - MOMENTUM)
                blocks = tuple(sorted(-(-side // _BLOCK) for side in weights.shape))
                alike[blocks].append((group, _wide(weights), _wide(weights.grad.lerp(momentum, MOMENTUM))))
        for members in alike.values():
            updates = _orthogonalised([direction for *_, direction in members])
            for (group, weights, _), update in zip(members, updates, strict=True):
                update.mul_(_UPDATE_SIZE * weights.shape[1] ** 0.5).add_(weights, alpha=group["weight_decay"])
                weights.sub_(update.mul_(group["lr"]))


def _wide(matrix: Tensor) -> Tensor:
    return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix


def _orthogonalised(matrices: list[Tensor]) -> list[Tensor]:
    """The zeros that pad them to one shape change nothing."""
    x = matrices[0].new_zeros(len(matrices), *(max(each.shape[axis] for each in matrices) for axis in (0, 1)))
    places = [(number, slice(len(each)), slice(each.shape[1])) for number, each in enumerate(matrices)]
    for place, matrix in zip(places, matrices, strict=True):
        x[place] = matrix
    x /= x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    a, b, c = _COEFFICIENTS
    with mixed_precision(x.device):
        for _ in range(NEWTON_SCHULZ_STEPS):
            gram = x @ x.mT
            x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    x = x.float()
    return [x[place] for place in places]
