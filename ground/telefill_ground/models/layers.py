"""The paper's building blocks, shared by its generator and its discriminator."""

import torch
from torch import Tensor, nn
from torch.nn import functional


def squash(x: Tensor) -> Tensor:
    """Linear near zero and logarithmic far from it, so that no outlier dominates."""
    return torch.sign(x) * torch.log(1 + x.abs())


class CellLinear(nn.Linear):
    """A dense layer on [features, cells], the order in which features are built without copying."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        # Stored in the shape that it is used in, so that an export keeps its name.
        self.bias = nn.Parameter(self.bias.detach()[:, None])

    def forward(self, input: Tensor, added: Tensor | None = None) -> Tensor:
        output = torch.addmm(self.bias, self.weight, input)
        return output if added is None else output + added


class TwiceDifferentiableLSTM(nn.LSTM):
    """cuDNN's LSTM has no second derivative, which the gradient penalty needs."""

    def forward(self, input: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:  # type: ignore[override]
        with torch.backends.cudnn.flags(enabled=False):
            return super().forward(input)


class QuantileTransform(nn.Module):
    """Each channel's value as its rank among the training values, from -1 to 1 (section 2.3)."""

    starts: Tensor
    slopes: Tensor

    def __init__(self, quantiles: Tensor, narrowest: float = 1e-3) -> None:
        """`quantiles` is [knots, channels], and `narrowest` a share of each channel's range."""
        super().__init__()
        widths = quantiles.diff(dim=0)
        # A value that fills several quantiles gives a step, and a channel with no range gives nothing.
        smallest = (quantiles[-1] - quantiles[0]) * narrowest
        self.register_buffer("starts", quantiles[:-1, None].clone())
        self.register_buffer("slopes", torch.where(smallest > 0, 1 / widths.maximum(smallest), 0)[:, None])

    def forward(self, level: Tensor) -> Tensor:  # [rows, channels]
        return ((level - self.starts) * self.slopes).clamp(0, 1).mean(0) * 2 - 1


class PartialConv1d(nn.Module):
    """A convolution that sees only present samples, scaled up for those that are missing."""

    def __init__(self, channels: int, features: int, width: int, kernel: int = 3) -> None:
        super().__init__()
        self.features, self.kernel = features, kernel
        self.conv = nn.Conv1d(features * channels, width, kernel, padding=kernel // 2, bias=False)
        self.bias = nn.Parameter(torch.zeros(width, 1))

    def forward(self, x: Tensor, present: Tensor) -> Tensor:
        """[rows, features x channels, time] and [rows, channels, time] to [rows, width, time]."""
        share = functional.avg_pool1d(present.mean(1, keepdim=True), self.kernel, 1, self.kernel // 2)
        seen: Tensor = self.conv(x * torch.cat([present] * self.features, 1))
        return seen / share.clamp(min=0.05) + self.bias


class CorrelationAttention(nn.Module):
    """Attention over time through the positive and the negative correlations (equations 2 to 8)."""

    mixing: Tensor

    def __init__(self, correlation: Tensor) -> None:
        super().__init__()
        self.score = nn.Linear(len(correlation), 2 * len(correlation))
        self.register_buffer("mixing", torch.block_diag(correlation.relu(), (-correlation).relu()))

    def forward(self, x: Tensor) -> Tensor:
        """[time, rows, channels] to [rows, channels]."""
        positive, negative = (torch.tanh(self.score(x)) @ self.mixing).softmax(0).chunk(2, -1)
        return (x * (positive + negative)).sum(0)
