"""Where the samples leave no doubt, the default model must not add any error of its own."""

import torch
from torch import Tensor

from telefill.samples import LAST, NEXT
from telefill_ground.models.attention_gan.blind import Blind

# In the cubic's likely errors. An estimate that lies further from the cubic gives way to it.
LEEWAY = 3.0
# That is only where its likely error is below this share of the neighbours' range.
SMOOTH_WITHIN = 0.003


class Restrained(Blind):
    """It adds no parameter, so training for a fleet can start from its weights."""

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        estimate, std, texture = super().forward(*inputs)
        present, offset_s, local, *_ = inputs
        cubic, likely_error = _cubic(present, offset_s, local)
        smooth = likely_error < SMOOTH_WITHIN * local.abs().amax(0) * present[NEXT]
        away = torch.where(smooth, estimate - cubic, 0.0)
        excess = (away.detach() / (LEEWAY * likely_error + 1e-9)).clamp(-1e3, 1e3).square().square()
        estimate = estimate - away * (excess / (1 + excess))

        # A value that rests, as a stick or a saturated sensor does, stays exactly where it is.
        # A missing neighbour repeats the nearest, so with none ahead only the two before count.
        before, ahead, beyond = (local[place] == 0 for place in (LAST - 1, NEXT, NEXT + 1))
        rests = ahead & (before | (beyond & (present[NEXT + 1] > 0)))
        return torch.where(rests, local[LAST], estimate), std, texture


def _cubic(present: Tensor, offset_s: Tensor, local: Tensor) -> tuple[Tensor, Tensor]:
    """Newton's cubic through three samples before and one after, and its next term at its largest."""
    places = slice(LAST - 3, None)
    time = offset_s[places] / (offset_s[NEXT] - offset_s[LAST - 1]).clamp(min=1e-7)
    time = time.clamp(-1e3, 1e3)  # so that no product overflows
    differences, terms = local[places], []
    for order in range(1, 5):
        spans = (time[order:] - time[:-order]).clamp(min=1e-4)
        differences = (differences[1:] - differences[:-1]) / spans
        terms.append(differences[4 - order])  # the one that ends at the sample after
    cubic, product = local[NEXT], -time[4]
    for order, term in enumerate(terms[:3], 1):
        cubic, product = cubic + term * product, product * -time[4 - order]
    return cubic, (differences.abs() * present[NEXT:]).amax(0) * product.abs()
