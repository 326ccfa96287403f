"""The cost of a step, and of the exported graph, for every architecture on each device that is present."""

import copy
import time
from itertools import islice

import numpy as np
import torch

from common import markdown
from telefill import Model
from telefill_ground import simulator
from telefill_ground.models import ARCHITECTURES
from telefill_ground.training import acceleration
from telefill_ground.training.bundling import exported
from telefill_ground.training.dataset import prepare
from telefill_ground.training.device import MOST_USEFUL_THREADS
from telefill_ground.training.pipeline import Options, Run

REPEATS, STEPS = 3, 8


def devices():
    threads = min(torch.get_num_threads(), MOST_USEFUL_THREADS)
    found = {"cpu": f"CPU, {threads} thread{'s' * (threads > 1)}"}
    return found | ({"cuda": torch.cuda.get_device_name()} if torch.cuda.is_available() else {})


def least_ms(action):
    """`action` gives the things that it made, and the time is for one."""
    times = []
    for _ in range(REPEATS):
        started_s = time.perf_counter()
        count = len(action())
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times.append((time.perf_counter() - started_s) / count)
    return 1e3 * min(times)


def stage_cells(networks, stage):
    def draw():
        return list(stage.batches(np.random.default_rng(0)))

    def step_ms(way):
        return f"{least_ms(lambda: [way.step(batch) for batch in batches]):.1f}"

    batches = list(islice(draw(), STEPS))
    plain, chosen = acceleration.plain(stage), acceleration.fastest(networks, stage, repeatable=False)
    rows = len(getattr(batches[0], "batch", batches[0]).truth)
    faster = "" if chosen.name == plain.name else f"{step_ms(chosen)} ({chosen.name})"
    return [rows, f"{least_ms(draw):.1f}", step_ms(plain), faster]


def inference_us(run, trainee):
    """For a row, by ONNX Runtime's provider for the device."""
    example = run.example(trainee)
    on_cpu = trainee._replace(graph=copy.deepcopy(trainee.graph).eval())
    bundle = exported(on_cpu, example, run.dataset, run.options.architecture, {}).bundle
    model = Model(bundle, provider=run.device.type)
    if not model.provider_is_as_asked:
        return f"fell back to {model.provider}"
    inputs = {name: each.numpy() for name, each in example.inputs._asdict().items()}
    return f"{1e3 * least_ms(lambda: [model.run(inputs) for _ in range(STEPS)]) / len(example.truth):.0f}"


def table(args):
    flights = {str(number): each for number, each in enumerate(simulator.simulate(64, 120))}
    dataset, rows = prepare(flights, simulator.CONFIG), []
    for device, label in devices().items():
        for architecture in ARCHITECTURES:
            run = Run(dataset, args.out / "unused", Options(architecture=architecture, device=device), 0)
            trainee = run.build(dataset.training)
            inference = inference_us(run, trainee)
            for stage in trainee.stages:
                name = f"`{architecture}`" + (f", {stage.name}" if len(trainee.stages) > 1 else "")
                rows.append([label, name, *stage_cells(trainee.networks, stage), inference])
                inference = ""
    if "cuda" not in devices():
        rows.append(["GPU", "not run: there was none", *[""] * 5])
    header = ["Rows a step", "Draw, ms", "Step in float32, ms", "Accelerated, ms", "ONNX Runtime, µs a row"]
    return markdown(["Device", "Architecture", *header], rows)
