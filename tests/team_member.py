"""One process of the team in test_team.py. Each has a folder of its own, as on two machines."""

import signal
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch import distributed

from architectures import OTHERS
from telefill import Config, Model, TelefillError
from telefill_ground.logs import find_logs, read_log
from telefill_ground.models import DEFAULT_ARCHITECTURE
from telefill_ground.training import team
from telefill_ground.training.checkpoint import Checkpoint
from telefill_ground.training.dataset import prepare
from telefill_ground.training.loop import Budget, Stage, fit
from telefill_ground.training.pipeline import Options, Run, train
from telefill_ground.training.retraining import retrain


def everyones(tensor):
    tensors = [torch.empty_like(tensor) for _ in range(team.size())]
    distributed.all_gather(tensors, tensor)
    return tensors


def weights(networks):
    return torch.cat([each.detach().flatten() for each in networks.parameters()])


def gradients_are_averaged_and_a_slow_clock_changes_no_step(folder):
    network, drawn = torch.nn.Linear(1, 1, bias=False), []
    optimizer = torch.optim.SGD(network.parameters(), 0.1)

    def step(x):
        optimizer.zero_grad()
        (loss := network(x).sum()).backward()
        drawn.append(torch.cat([x, network.weight.grad[0], torch.tensor([optimizer.param_groups[0]["lr"]])]))
        optimizer.step()
        return loss.detach()

    stage = Stage(
        "toy", 1, 1, 10**6, [optimizer], lambda rng: iter(torch.tensor(rng.random((5, 1))).float()), step
    )
    fit(network, [stage], Budget(0.3 + 5 * team.rank(), None), 0, Checkpoint(folder / "toy", ""))
    (x, gradient, rate), (other_x, other_gradient, other_rate) = (
        each.T for each in everyones(torch.stack(drawn))
    )
    assert not torch.equal(x, other_x)
    assert torch.equal(rate, other_rate)
    torch.testing.assert_close([gradient, other_gradient], [(x + other_x) / 2] * 2)


def fitted(dataset, path, architecture, steps, interrupt=False):
    trainee = Run(dataset, path, Options(architecture=architecture, device="cpu"), 0).build(dataset.training)
    first, *others = trainee.stages

    def interrupted(batch):
        signal.raise_signal(signal.SIGINT)
        return first.step(batch)

    stages = [replace(first, step=interrupted) if interrupt else first, *others]
    fit(trainee.networks, stages, Budget(100, steps), 0, Checkpoint(path, architecture), accelerate=True)
    return weights(trainee.networks)


def every_architecture_stays_in_step(dataset, folder):
    for architecture in OTHERS:
        assert torch.equal(*everyones(fitted(dataset, folder / architecture, architecture, 3))), architecture


def a_resumed_run_ends_where_a_whole_one_does(dataset, folder):
    whole = fitted(dataset, folder / "whole", DEFAULT_ARCHITECTURE, 20)
    assert torch.equal(*everyones(whole))
    with pytest.raises(KeyboardInterrupt):
        fitted(dataset, folder / "resumed", DEFAULT_ARCHITECTURE, 20, interrupt=not team.leads())
    assert torch.equal(fitted(dataset, folder / "resumed", DEFAULT_ARCHITECTURE, 20), whole)


def main(logs, root):
    (folder := root / str(team.rank())).mkdir()
    tables = {path.name: read_log(path).table for path in find_logs([logs])}
    old, new = (dict(list(tables.items())[part]) for part in (slice(3), slice(3, None)))
    dataset, options = prepare(old, Config()), Options(architecture="dcgan", steps=3, device="cpu")
    gradients_are_averaged_and_a_slow_clock_changes_no_step(folder)
    every_architecture_stays_in_step(dataset, folder)
    a_resumed_run_ends_where_a_whole_one_does(dataset, folder)
    with pytest.raises(TelefillError, match="differ in their logs"):
        train(old if team.leads() else new, folder / "never", Config(), options, started_s=time.monotonic())

    incumbent = root / "0" / "model.tfm"
    try:
        train(old, incumbent, Config(), options, started_s=time.monotonic())
    except SystemExit:
        assert not team.leads()
    distributed.barrier()
    retrain(new, Model(incumbent), folder / "tuned.tfm", Config(), options, started_s=time.monotonic())


if __name__ == "__main__":
    with team.joined("cpu"):
        main(*map(Path, sys.argv[1:]))
