"""Linear coupling between sensors: position from velocity, attitude from gyros, voltage from current."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from telefill_ground.models.attention_gan.scaling import Scaled, Scaling
from telefill_ground.models.batch import Batch
from telefill_ground.models.profile import Profile

CONTEXT_STEPS = [*range(-26, -10, 2), *range(-10, 11), *range(12, 27, 2)]
GUIDES = 5  # the last of them turns with the vehicle
# Beyond these the cost would grow with the square of the channels, so the best correlated serve.
MAX_SOURCES, MAX_PAIRS = 32, 3200
RIDGE, SPARSITY = 1000.0, 30.0
TRIED_PRODUCTS = 48


def _filters(steps: Tensor) -> Tensor:
    """[instants, filters x intervals] from a signal to the increments of itself, its running
    integral, its derivative and its delayed self."""
    identity = torch.eye(len(steps))
    integral = torch.cat([identity[:1] * 0, torch.cumulative_trapezoid(identity, steps, dim=0)])
    (derivative,) = torch.gradient(identity, spacing=(steps,), dim=0)
    delayed = torch.cat([identity[:1], identity[:1], identity[:-2]])
    return torch.cat([each.diff(dim=0) for each in (identity, integral, derivative, delayed)]).T.contiguous()


class Coupling(nn.Module):
    """Asks what every source did across the target's gap that a straight line would have missed."""

    sources: Tensor
    steps: Tensor
    filters: Tensor
    term_scale: Tensor

    def __init__(self, profile: Profile, scaling: Scaling) -> None:
        super().__init__()
        usefulness = profile.correlation.abs().sum(0) + profile.continuous
        count = min(MAX_SOURCES, MAX_PAIRS // profile.channels, profile.channels)
        sources = usefulness.topk(count).indices.sort().values
        steps = torch.tensor(CONTEXT_STEPS, dtype=torch.float32)
        self.register_buffer("sources", sources)
        self.register_buffer("steps", steps)
        self.register_buffer("filters", _filters(steps))
        terms = 9 * len(sources) + scaling.directions
        weights = torch.randn(profile.channels, terms, 2, GUIDES - 1 + scaling.bearings) * 0.3 / terms**0.5
        weights[..., GUIDES - 1 :] = 0
        self.weights = nn.Parameter(weights)  # [channels, terms, bridged or live, maps]
        self.register_buffer("term_scale", torch.ones_like(weights[..., :1]))

    def terms(self, scaled: Scaled) -> Tensor:
        """[channels, rows, terms]"""
        gap, context, level = scaled.gap, scaled.context, scaled.level
        channels, sources, intervals = level.shape[1], len(self.sources), len(self.steps) - 1
        increments = (context[:, self.sources] @ self.filters).reshape(-1, 4 * sources, intervals)
        increments = increments.transpose(1, 2).contiguous()

        # The value at any instant is a sum of increments, each counted by how much of it has passed.
        ends = torch.stack([gap.start, gap.other], -1).clamp(CONTEXT_STEPS[0], CONTEXT_STEPS[-1])
        passed = ((ends[..., None] - self.steps[:-1]) / (self.steps[1:] - self.steps[:-1])).clamp(0, 1)
        start, width = ends[..., 0], ends[..., 1] - ends[..., 0]
        share = -start * width / (width * width).clamp(min=0.25)
        since_start = (self.steps[1:] <= 0).float() - passed[:, :, 0]
        off_line = since_start - share[..., None] * (passed[:, :, 1] - passed[:, :, 0])
        weights = torch.stack([off_line, since_start], 2).reshape(-1, 2 * channels, intervals)
        moves = (weights @ increments).reshape(-1, channels, 8 * sources)

        # With nothing ahead, a level (a velocity, a tilt) acts for as long as the gap has lasted.
        pushes = (start * (gap.bridged - 1))[..., None] * torch.cat(
            [level[:, self.sources], scaled.directions], 1
        )[:, None]
        return torch.cat([moves, pushes], -1).transpose(0, 1)

    def forward(self, scaled: Scaled) -> Tensor:
        """[GUIDES, rows, channels] suggested departures from the straight line."""
        both = self.terms(scaled) @ (self.weights * self.term_scale).flatten(2)
        when_bridged, when_live = both.permute(2, 1, 0).chunk(2)
        maps = when_bridged * scaled.gap.bridged + when_live * (1 - scaled.gap.bridged)
        # A tilt or a stick moves the vehicle along its own axes, and its velocity is logged in the world's.
        turned = (maps[GUIDES - 1 :] * scaled.bearings.T[..., None]).sum(0, keepdim=True)
        return torch.cat([maps[:1] + turned, maps[1 : GUIDES - 1], turned])

    @torch.no_grad()
    def fit(self, scaling: Scaling, batches: Iterable[Batch]) -> None:
        """Start the first guide at the least-absolute-error fit, which descent is slow to find."""
        terms, parts = [], []
        for batch in batches:
            scaled = scaling(batch.inputs)
            off_line = scaling.in_units(batch.truth) - scaled.gap.line
            terms.append(self.terms(scaled))
            parts.append((off_line, batch.hidden, scaled.gap.bridged, scaled.bearings))
        target, counted, bridged, bearings = map(torch.cat, zip(*parts, strict=True))
        for place, mode in enumerate((bridged, 1 - bridged)):
            cells = counted * mode
            # A term that one channel's gaps never showed must not be magnified: in service it may turn up.
            sums = [
                part.T.flatten() @ each.abs().flatten(0, 1)
                for part, each in zip(cells.split([each.shape[1] for each in terms]), terms, strict=True)
            ]
            smallest = (0.5 * torch.stack(sums).sum(0) / cells.sum().clamp(min=1)).clamp(min=0.05)
            for channel, pieces in enumerate(zip(*terms, strict=True)):
                x, rows = torch.cat(pieces), cells[:, channel] > 0
                if rows.sum() < 32:
                    continue
                y, size = target[rows, channel], target[rows, channel].abs().mean().clamp(min=0.1)
                scale = 1 / x[rows].abs().mean(0).maximum(smallest)
                plain, turned = _sparse_fit(x[rows] * scale, bearings[rows], y / size)
                self.term_scale[channel, :, place, 0] = scale * size
                self.weights[channel, :, place, 0] = plain
                self.weights[channel, :, place, GUIDES - 1 :] = turned

    @torch.no_grad()
    def thin(self, amount: Any) -> None:
        """Moves every weight towards zero, where those that only fit the training flights then stay.

        `amount` is a number, or in a CUDA graph a tensor.
        """
        self.weights.sub_(self.weights.clamp(-amount, amount))


def _sparse_fit(terms: Tensor, bearings: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """Weights [terms] and [terms, bearings], by reweighted least squares. Few sensors really are coupled, so
    small weights are driven to zero, and only the likeliest products with a bearing are tried."""
    leverage = 0.05 * (1 + terms.abs().mean(1))

    def solved(x: Tensor, residual: Tensor, penalty: Tensor) -> tuple[Tensor, Tensor]:
        weighted = x / (residual.abs() + leverage)[:, None]
        solution = torch.linalg.solve((weighted.T @ x + penalty.diag()).double(), (weighted.T @ y).double())
        return solution.float(), y - x @ solution.float()

    _, residual = solved(terms, y, torch.full_like(terms[0], RIDGE))
    weight = 1 / (residual.abs() + leverage)[:, None]
    energy = terms.square().T @ (bearings.square() * weight) + RIDGE
    promise = ((terms.T @ (bearings * weight * residual[:, None])).square() / energy).flatten()
    best = promise.topk(min(TRIED_PRODUCTS, len(promise))).indices
    term, bearing = torch.unravel_index(best, energy.shape) if len(best) else (best, best)
    x = torch.cat([terms, terms[:, term] * bearings[:, bearing]], 1)
    penalty = torch.full_like(x[0], RIDGE)
    for _ in range(4):
        solution, residual = solved(x, residual, penalty)
        penalty = SPARSITY / (solution.abs() + 1e-3)
    plain, products = solution.split([terms.shape[1], len(best)])
    return plain, torch.zeros_like(energy).index_put((term, bearing), products)
