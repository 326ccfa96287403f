"""The generators that the IRGAN paper compares with, each given the target as its condition."""

import torch
from torch import nn
from torch.nn import functional

from telefill_ground.models.irgan.trainee import descend
from telefill_ground.training.balance import fit_briefly, picks
from telefill_ground.training.loop import Stage

PEERS = ("CGAN", "VAE", "CVAE-GAN")
LATENT, WIDTH = 8, 96
KL_WEIGHT, GAN_WEIGHT = 0.05, 0.1


def _dense(inputs, outputs):
    return nn.Sequential(
        nn.Linear(inputs, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU(), nn.Linear(WIDTH, outputs)
    )


class Peer(nn.Module):
    """Mirza and Osindero (2014); Kingma and Welling (2013); Bao and others (2017), less their classifier."""

    def __init__(self, name, codes, emphasis, run):
        super().__init__()
        torch.manual_seed(run.seed)
        self.name, self.real, slots = name, torch.from_numpy(codes), codes.shape[1]
        self.encoder, self.decoder = _dense(slots, 2 * LATENT), _dense(LATENT + 1, slots - 1)
        self.critic = _dense(slots, 1)
        makers = [*self.encoder.parameters(), *self.decoder.parameters()]
        self.making = torch.optim.Adam(makers, 1e-3 if name == "CGAN" else 3e-3, (0.5, 0.99), fused=True)
        self.judging = torch.optim.Adam(self.critic.parameters(), 2e-3, (0.5, 0.99), fused=True)
        batches = picks([emphasis], run.settings.batch_size, torch.device("cpu"))
        fit_briefly(self, [Stage(name, 1, 1, 0, [self.making, self.judging], batches, self.step)], run)

    def forward(self, real, latent=None):
        latent = torch.randn(len(real), LATENT) if latent is None else latent
        return torch.cat([self.decoder(torch.cat([latent, real[:, -1:]], 1)), real[:, -1:]], 1)

    def step(self, rows):
        real, loss = self.real[rows[0]], 0
        if self.name != "CGAN":
            mean, log_variance = self.encoder(real).chunk(2, 1)
            restored = self(real, mean + torch.randn_like(mean) * (log_variance / 2).exp())
            divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum(1).mean() / 2
            loss = (restored - real).square().sum(1).mean() / 2 + KL_WEIGHT * divergence
        if self.name != "VAE":
            fake = self(real)
            softplus = functional.softplus
            descend(
                self.judging, (softplus(-self.critic(real)) + softplus(self.critic(fake.detach()))).mean()
            )
            loss = loss + (1 if self.name == "CGAN" else GAN_WEIGHT) * softplus(-self.critic(fake)).mean()
        return descend(self.making, loss)

    @torch.no_grad()
    def draw(self, given):
        return self(torch.from_numpy(given)).numpy()
