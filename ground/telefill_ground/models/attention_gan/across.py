"""What sees all of a row's channels together: the paper's generator (its figure 4), and their meeting."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from telefill.samples import LAST, NEIGHBOURS
from telefill_ground.models.attention_gan import blind
from telefill_ground.models.attention_gan.scaling import Scaled
from telefill_ground.models.layers import CellLinear, CorrelationAttention, PartialConv1d
from telefill_ground.models.profile import Profile

WIDTH, MEETING_WIDTH = 16, 192
# Of a cell, and of a whole row: where there are many channels each says less, or the bundle would be huge.
WIDEST_MESSAGE, ROW_MESSAGES = 16, 640
DROPOUT = 0.15


class AcrossChannels(nn.Module):
    """Its sequence is the neighbours, and the attention's sum over time is the row being filled."""

    def __init__(self, profile: Profile) -> None:
        super().__init__()
        self.partial = PartialConv1d(profile.channels, 2, WIDTH)
        self.conv = nn.Conv1d(WIDTH, WIDTH, 3, stride=2)
        self.lstm = nn.LSTM(WIDTH, WIDTH, bidirectional=True)
        self.to_channels = nn.Linear(2 * WIDTH, profile.channels)
        self.attention = CorrelationAttention(profile.correlation)

    def forward(self, scaled: Scaled, present: Tensor) -> tuple[Tensor, Tensor]:
        """The attention's output [rows, channels], and the LSTM's at the gap [rows, 2 x WIDTH]."""
        gap = scaled.gap
        distance = gap.features[:NEIGHBOURS] * (gap.spread / (1 + gap.spread))
        sequence = torch.cat([distance, scaled.age], 2).permute(1, 2, 0)  # [rows, 2 x channels, time]
        x = self.partial(sequence, (present * scaled.credible).permute(1, 2, 0))
        x = self.conv(functional.pad(x.relu(), (1, 0))).relu()
        x, _ = self.lstm(x.permute(2, 0, 1))  # [time, rows, 2 x WIDTH]
        return self.attention(self.to_channels(x)).float(), x[LAST // 2]


class Meeting(nn.Module):
    """Each cell tells what it sees. It hears from its own sensor, and from a layer that hears them all."""

    def __init__(self, profile: Profile, directions: int) -> None:
        super().__init__()
        self.width = width = min(max(ROW_MESSAGES // profile.channels, 2), WIDEST_MESSAGE)
        told = width * profile.channels
        self.tell = CellLinear(blind.WIDTH, width)
        siblings = profile.same_sensor / profile.same_sensor.sum(0)
        self.listen = nn.Parameter(siblings.repeat(width, 1, 1))
        self.gather = nn.Linear(told + 2 * WIDTH + profile.channels + directions, MEETING_WIDTH)
        self.dropout = nn.Dropout(DROPOUT)
        self.answer = nn.Linear(MEETING_WIDTH, told)
        self.hear = CellLinear(2 * width, blind.WIDTH)

    def forward(self, state: Tensor, scaled: Scaled, sequence: Tensor) -> Tensor:
        """A hint for each cell. `sequence` is the LSTM's."""
        channels = scaled.credible.shape[1]
        told = self.tell(state).reshape(-1, *scaled.credible.shape) * scaled.credible.type_as(state)
        situation = torch.cat([scaled.rank, scaled.directions], 1).type_as(state)
        row = torch.cat([told.transpose(0, 1).flatten(1), sequence.type_as(state), situation], 1)
        answers = self.answer(self.dropout(self.gather(row).relu_())).reshape(-1, self.width, channels)
        hint: Tensor = self.hear(torch.cat([told @ self.listen, answers.transpose(0, 1)]).flatten(1))
        return hint
