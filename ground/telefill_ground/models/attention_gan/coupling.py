"""Linear coupling between sensors: position from velocity, attitude from gyros, voltage from current."""

import torch
from torch import Tensor, nn

from telefill_ground.models.attention_gan.scaling import Scaled
from telefill_ground.models.profile import Profile

CONTEXT_STEPS = [*range(-26, -10, 2), *range(-10, 11), *range(12, 27, 2)]
GUIDES = 6
# Beyond this the cost would grow with the square of the channels, so the best correlated serve.
MAX_SOURCES = 32
RIDGE = 1000.0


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

    def __init__(self, profile: Profile, directions: int) -> None:
        super().__init__()
        usefulness = profile.correlation.abs().sum(0) + profile.continuous
        sources = usefulness.topk(min(MAX_SOURCES, profile.channels)).indices.sort().values
        steps = torch.tensor(CONTEXT_STEPS, dtype=torch.float32)
        self.register_buffer("sources", sources)
        self.register_buffer("steps", steps)
        self.register_buffer("filters", _filters(steps))
        terms = 9 * len(sources) + directions
        self.register_buffer("term_scale", torch.ones(profile.channels, terms, 2 * GUIDES))
        self.weights = nn.Parameter(torch.randn(profile.channels, terms, 2 * GUIDES) * 0.3 / terms**0.5)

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
        guides = self.terms(scaled) @ (self.weights * self.term_scale)
        when_bridged, when_live = guides.permute(2, 1, 0).chunk(2)
        return when_bridged * scaled.gap.bridged + when_live * (1 - scaled.gap.bridged)

    @torch.no_grad()
    def fit(self, terms: Tensor, bridged: Tensor, target: Tensor, counted: Tensor) -> None:
        """Start each mode's first guide at the least-absolute-error fit, which descent is slow to find.

        `terms` is [channels, rows, terms]; the rest are [rows, channels].
        """
        for channel, x in enumerate(terms):
            for first, mode in ((0, bridged), (GUIDES, 1 - bridged)):
                rows = (counted * mode)[:, channel] > 0
                if rows.sum() < 32:
                    continue
                y, size = target[rows, channel], target[rows, channel].abs().mean().clamp(min=0.1)
                scale = 1 / x[rows].abs().mean(0).clamp(min=0.05)
                solution = _least_absolute_fit(x[rows] * scale, y / size)
                self.term_scale[channel, :, first : first + GUIDES] = (scale * size)[:, None]
                self.weights[channel, :, first] = solution


def _least_absolute_fit(x: Tensor, y: Tensor) -> Tensor:
    residual = y
    leverage = 1 + x.abs().mean(1)
    for _ in range(4):
        weighted = x / (residual.abs() + 0.05 * leverage)[:, None]
        penalty = RIDGE * torch.eye(x.shape[1], device=x.device)
        solution: Tensor = torch.linalg.solve(
            (weighted.T @ x + penalty).double(), (weighted.T @ y).double()
        ).float()
        residual = y - x @ solution
    return solution
