"""The paper's controls, made of TCGAN's own networks: a supervised classifier and an autoencoder."""

import math

import torch
from torch import nn

from telefill_ground.models.tcgan.encoders import PaperEncoder
from telefill_ground.models.tcgan.game import adam
from telefill_ground.models.tcgan.networks import NOISE, Discriminator, Generator, recalibrate
from telefill_ground.training.loop import Budget
from telefill_ground.training.regimes import train


def as_series(signals):
    return torch.as_tensor(signals, dtype=torch.float32).transpose(1, 2).contiguous()


def minimise(name, network, discriminator, series, loss_of, steps):
    optimizer = adam(network.parameters())

    def step(batch):
        loss = loss_of(batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    train(name, network, [optimizer], step, len(series), Budget(math.inf, steps), seed=0)
    # A short fit leaves the running statistics far behind, which would be unfair to a control.
    recalibrate(discriminator.convolutions, series)


def supervised(signals, classes, test, steps):
    """The discriminator with a softmax output, trained from scratch. Its classes for `test`."""
    torch.manual_seed(0)
    series, targets = as_series(signals), torch.as_tensor(classes)
    network = Discriminator(*series.shape[1:], outputs=int(classes.max()) + 1)

    def loss_of(batch):
        return nn.functional.cross_entropy(network(series[batch]), targets[batch])

    minimise("supervised", network, network, series, loss_of, steps)
    with torch.no_grad():
        return network(as_series(test)).argmax(1).numpy()


def autoencoder(signals, steps):
    """The discriminator encodes and the generator decodes. A function from signals to features."""
    torch.manual_seed(0)
    series = as_series(signals)
    encoder = Discriminator(*series.shape[1:], outputs=NOISE)
    network = nn.Sequential(encoder, Generator(*series.shape[1:]))

    def loss_of(batch):
        return nn.functional.mse_loss(network(series[batch]), series[batch])

    minimise("autoencoder", network, encoder, series, loss_of, steps)
    return lambda each: PaperEncoder(encoder.convolutions)(as_series(each)).detach().numpy()
