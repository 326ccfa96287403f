"""Checks for a machine with an NVIDIA GPU: `./scripts/cuda-check`."""

import importlib

import numpy as np
import pytest
import torch

from architectures import each_other, trained
from helpers import every, telefill_command
from telefill import Config, Model, fill
from telefill_ground.models import ARCHITECTURES
from telefill_ground.training.acceleration import fastest
from telefill_ground.training.cuda_graphs import forbidding_waits, record
from telefill_ground.training.dataset import prepare
from telefill_ground.training.device import prepare_device
from telefill_ground.training.dice import Dice
from telefill_ground.training.examples import Style
from test_drawing import CONTEXT_US, assert_as_served, awkward
from test_team import torchrun

pytestmark = [
    pytest.mark.cuda,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU"),
]


def test_training_on_cuda_repeats_and_learns_as_on_the_cpu(logs, model, tmp_path):
    for name in ("first", "second"):
        assert telefill_command("train", logs, "-o", tmp_path / name, "--steps", 300) == 0
    manifest = Model(tmp_path / "first").manifest
    assert manifest.training["device"] == "cuda"
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    ratios = [
        each.bridged.errors["model"] / model.manifest.validation[name].bridged.errors["model"]
        for name, each in manifest.validation.items()
    ]
    assert 0.85 < np.mean(ratios) < 1.15


@each_other
def test_every_architecture_trains_on_cuda_and_runs_there(architecture, logs, flight, tmp_path):
    options = ["--arch", architecture, "--steps", 40, "--device", "cuda", "--no-fallback"]
    assert telefill_command("train", logs, "-o", tmp_path / "model", *options) == 0
    on_gpu, reference = Model(tmp_path / "model", provider="cuda"), trained(architecture, logs)
    assert (on_gpu.manifest.training["device"], on_gpu.provider) == ("cuda", "CUDAExecutionProvider")
    sparse = every(flight, 2)
    ours, theirs = (
        np.abs(
            fill(sparse.time_s, sparse.columns, model=each).columns["roll"] - flight.columns["roll"]
        ).mean()
        for each in (on_gpu, reference)
    )
    assert 0.5 < ours / theirs < 2


def test_the_cuda_provider_fills_as_the_cpu_does(model_path, model, flight):
    on_gpu, sparse = Model(model_path, provider="cuda"), every(flight, 4)
    assert on_gpu.provider == "CUDAExecutionProvider"
    ours, reference = (fill(sparse.time_s, sparse.columns, model=each).columns for each in (on_gpu, model))
    for name in ("alt", "vx", "roll", "voltage"):
        assert (np.abs(ours[name] - reference[name]) <= 0.05 * reference[name + "_std"] + 1e-6).all()


def test_the_gpu_gathers_what_serving_would():
    dice = Dice(np.random.default_rng(0), prepare_device("cuda"))
    assert_as_served(awkward(), dice, Style(), CONTEXT_US)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_no_round_waits_for_the_gpu_and_every_step_becomes_a_graph(architecture, flights, caplog):
    caplog.set_level("INFO", "telefill_ground")
    training = prepare({"a": flights[0], "b": flights[1]}, Config()).training
    build = importlib.import_module(ARCHITECTURES[architecture]).build
    trainee = build(training, np.random.default_rng(0), prepare_device("cuda"), realistic=False)
    for stage in trainee.stages:
        way = fastest(trainee.networks, stage, repeatable=True)
        assert way.name == "float32, as a CUDA graph", caplog.text
        with forbidding_waits():
            batches = stage.batches(np.random.default_rng(1))
            losses = [stage.step(next(batches)), *map(way.step, batches)]
        assert torch.stack(losses).isfinite().all()


def test_a_spoilt_capture_leaves_the_gpu_usable():
    device, stream = prepare_device("cuda"), torch.cuda.current_stream()

    def work():
        noise = torch.rand(4, device=device)
        torch.cuda.synchronize()
        return noise

    with pytest.raises(RuntimeError):
        record(work, work)
    assert torch.cuda.current_stream() == stream
    torch.manual_seed(0)
    assert work().isfinite().all()


@pytest.mark.parametrize("options", [[], ["--no-acceleration"]])
def test_a_timed_run_learns_with_and_without_acceleration(logs, tmp_path, options):
    assert telefill_command("train", logs, "-o", tmp_path / "model", "--minutes", 0.4, *options) == 0
    assert Model(tmp_path / "model").manifest.validation["alt"].bridged.method == "model"


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_gpus_train_one_model(logs, tmp_path):
    with torchrun("-m", "telefill", "train", logs, "-o", tmp_path / "model", "--steps", 150) as run:
        printed = run.communicate()[0]
    assert run.returncode == 0, printed
    manifest = Model(tmp_path / "model").manifest
    assert (manifest.training["device"], manifest.training["processes"]) == ("cuda", 2)
    assert manifest.validation["alt"].bridged.method == "model"
