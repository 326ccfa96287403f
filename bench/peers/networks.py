"""PyPOTS's SAITS and BRITS behind one call: (dense estimate, live estimate, the network's own loss)."""

import torch
from pypots.imputation import BRITS, SAITS

from peers.windows import STEPS


class Saits(torch.nn.Module):
    LAYERS, WIDTH = 1, 96

    def __init__(self, channels):
        super().__init__()
        head = self.WIDTH // 4
        self.core = SAITS(STEPS, channels, self.LAYERS, self.WIDTH, 4, head, head, 128, device="cpu").model

    def forward(self, windows):
        given, seen = windows.given, windows.seen.float()
        found = self.core({"X": given, "missing_mask": seen})
        stages = [found[f"X_tilde_{stage}"] for stage in (1, 2, 3)]
        return stages[-1], stages[-1], sum(self.core.training_loss(each, given, seen) for each in stages) / 3


class Brits(torch.nn.Module):
    WIDTH = 128

    def __init__(self, channels):
        super().__init__()
        self.core = BRITS(STEPS, channels, self.WIDTH, device="cpu").model

    def forward(self, windows):
        given, seen = windows.given, windows.seen
        found = self.core(
            {"forward": _direction(given, seen), "backward": _direction(given.flip(1), seen.flip(1))}
        )
        # Live, the backward half has seen nothing yet, and would only spoil the mean of the two.
        own_loss = found["reconstruction_loss"] / 2 + found["consistency_loss"]
        return found["reconstruction"], found["f_reconstruction"], own_loss


def _direction(given, seen):
    """BRITS's inputs. PyPOTS counts the steps since the last sample too, but a window at a time."""
    step = torch.arange(STEPS)[:, None]
    latest = (step * seen).cummax(1).values.roll(1, 1)
    return {"X": given, "missing_mask": seen.float(), "deltas": (step - latest).clamp(min=0).float()}


NETWORKS = {"SAITS": Saits, "BRITS": Brits}
