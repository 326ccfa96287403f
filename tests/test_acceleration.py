"""What a GPU needs of a step, shown without one, and that a faster way is taken only where it works."""

import importlib
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import torch

import replaying
from telefill import Config
from telefill_ground.models import ARCHITECTURES, DEFAULT_ARCHITECTURE
from telefill_ground.training import acceleration
from telefill_ground.training.acceleration import Trial, Way
from telefill_ground.training.dataset import prepare
from telefill_ground.training.muon import Muon
from telefill_ground.training.precision import mixed_precision
from telefill_ground.training.stage import Stage


@pytest.fixture(autouse=True)
def graphs_on_the_cpu(monkeypatch, caplog):
    caplog.set_level("INFO", "telefill_ground")
    monkeypatch.setattr("telefill_ground.training.cuda_graphs.record", replaying.record)
    monkeypatch.setattr(acceleration, "TRIAL_STEPS", 2)
    # Its LSTM keeps a workspace that only autograd can fill.
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    # Only on the CPU does it read its input, to check the range.
    monkeypatch.setattr(
        torch.nn.functional,
        "one_hot",
        lambda labels, count: (labels[..., None] == torch.arange(count)).long(),
    )


def built(architecture, flights):
    training = prepare({"a": flights[0], "b": flights[1]}, Config()).training
    build = importlib.import_module(ARCHITECTURES[architecture]).build
    return build(training, np.random.default_rng(0), torch.device("cpu"), realistic=False)


def copied(networks):
    return [each.clone() for each in networks.state_dict().values()]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_no_step_waits_for_the_device_and_each_can_be_replayed(architecture, flights, caplog):
    trainee = built(architecture, flights)
    before = copied(trainee.networks)
    for stage in trainee.stages:
        way = Trial(trainee.networks, stage).winner([], replay=True, timed=False)
        assert way.name == "float32, as a CUDA graph", caplog.text
    assert all(map(torch.equal, before, copied(trainee.networks)))
    with replaying.NoWaiting():
        next(trainee.stages[0].batches(np.random.default_rng(1)))


def test_mixed_precision_gives_nearly_the_same_loss_and_float32_weights(flights):
    trainee = built(DEFAULT_ARCHITECTURE, flights)
    stage = trainee.stages[0]
    way = Trial(trainee.networks, stage).winner([acceleration.mixed(stage)], replay=False, timed=False)
    assert way.name == "bfloat16"
    assert way.step(next(stage.batches(np.random.default_rng(0)))).dtype == torch.float32
    assert {each.dtype for each in trainee.networks.parameters()} == {torch.float32}


def toy(twist=lambda loss: loss):
    torch.manual_seed(0)
    network = torch.nn.Sequential(
        torch.nn.Linear(3, 8), torch.nn.Dropout(), torch.nn.Linear(8, 1, bias=False)
    )
    optimizers = [
        torch.optim.AdamW(network[0].parameters(), 0.1, fused=True),
        Muon(network[2].parameters(), 0.1, weight_decay=0.1),
    ]

    def step(batch):
        with mixed_precision(batch.device):
            output = network(batch)
        loss = twist((output.float() - 1).square().mean())
        network.zero_grad()
        loss.backward()
        for optimizer in optimizers:
            optimizer.step()
        return loss.detach()

    def batches(rng):
        return iter(torch.from_numpy(rng.normal(size=(6, 32, 3))).float())

    return network, Stage("toy", 1, 1, 1, optimizers, batches, step)


def trained(network, stage):
    torch.manual_seed(1)
    for number, batch in enumerate(stage.batches(np.random.default_rng(1))):
        for optimizer in stage.optimizers:
            optimizer.param_groups[0]["lr"] = 0.125 / 2**number
        stage.step(batch)
    return copied(network)


def flipping():
    signs = (sign for _ in count() for sign in (1, -1))
    return lambda loss: loss * next(signs)


@pytest.mark.parametrize(
    ("twist", "reason"),
    [
        (lambda loss: loss, None),
        (lambda loss: loss * (loss.item() > 0), "would wait"),
        (flipping(), "differs"),
    ],
)
def test_training_ends_the_same_whether_or_not_a_step_can_be_replayed(twist, reason, caplog):
    network, stage = toy(twist)
    way = Trial(network, stage).winner([], replay=True, timed=False)
    assert way.name == ("float32" if reason else "float32, as a CUDA graph")
    assert not reason or reason in caplog.text
    torch.testing.assert_close(trained(network, replace(stage, step=way.step)), trained(*toy(twist)))


@pytest.mark.parametrize(
    ("seconds", "error", "winner"), [(0.5, 0, "other"), (0.95, 0, "float32"), (0.5, 0.2, "float32")]
)
def test_another_way_must_be_both_faster_and_right(seconds, error, winner, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(acceleration.time, "perf_counter", lambda: clock[0])
    network, stage = toy()

    def taking(seconds, error=0):
        def step(batch):
            clock[0] += seconds
            return stage.step(batch) * (1 + error)

        return step

    trial = Trial(network, replace(stage, step=taking(1)))
    assert trial.winner([Way("other", taking(seconds, error))], replay=False, timed=True).name == winner


@pytest.mark.parametrize("shape", [(8, 24), (24, 8)])
def test_muon_steps_as_torchs_own_does(shape):
    start, *gradients = torch.randn(4, *shape, generator=torch.manual_seed(0))
    ours, theirs = (torch.nn.Parameter(start.clone()) for _ in range(2))
    optimizers = Muon([ours], 0.1, 0.3), torch.optim.Muon([theirs], 0.1, 0.3, adjust_lr_fn="match_rms_adamw")
    for gradient in gradients:
        ours.grad, theirs.grad = gradient.clone(), gradient.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()
