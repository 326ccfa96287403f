"""The paper's generator (its figure 4), which looks at all channels together."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from telefill.samples import LAST
from telefill_ground.models.attention_gan.scaling import Scaled
from telefill_ground.models.layers import CorrelationAttention, PartialConv1d
from telefill_ground.models.profile import Profile

WIDTH = 32
FEATURES_PER_CHANNEL = 6


class AcrossChannels(nn.Module):
    """Its sequence is the neighbours, and the attention's sum over time is the row being filled."""

    def __init__(self, profile: Profile, directions: int) -> None:
        super().__init__()
        self.partial = PartialConv1d(profile.channels, 2, WIDTH)
        self.conv = nn.Conv1d(WIDTH, WIDTH, 3, stride=2)
        self.lstm = nn.LSTM(WIDTH, WIDTH, bidirectional=True)
        self.to_channels = nn.Linear(2 * WIDTH, profile.channels)
        self.attention = CorrelationAttention(profile.correlation)
        self.situation = nn.Linear(2 * WIDTH + profile.channels + directions, 2 * WIDTH)
        self.dropout = nn.Dropout(0.1)
        self.to_features = nn.Linear(2 * WIDTH, (FEATURES_PER_CHANNEL - 1) * profile.channels)

    def forward(self, scaled: Scaled, present: Tensor) -> Tensor:
        """[FEATURES_PER_CHANNEL, rows, channels]; the first is the attention's output."""
        sequence = torch.cat(scaled.gap.sequence, 2).permute(1, 2, 0)  # [rows, 2 x channels, time]
        x = self.partial(sequence, (present * scaled.credible).permute(1, 2, 0))
        x = self.conv(functional.pad(x.relu(), (1, 0))).relu()
        x, _ = self.lstm(x.permute(2, 0, 1))  # [time, rows, 2 x WIDTH]
        attended = self.attention(self.to_channels(x))
        situation = self.situation(torch.cat([x[LAST // 2], scaled.rank, scaled.directions], 1)).relu()
        features = self.to_features(self.dropout(situation)).reshape(
            -1, FEATURES_PER_CHANNEL - 1, present.shape[2]
        )
        return torch.cat([attended[None], features.transpose(0, 1)])
