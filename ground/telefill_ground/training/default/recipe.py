"""The default model's loss and optimizers, and the bundle that they lead to."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from telefill.bundle import Bundle, Manifest
from telefill.graph import BAND_STDS, INPUT_ROW_AXES, OUTPUTS
from telefill.model import Model
from telefill.samples import NEXT
from telefill_ground.models.batch import Inputs
from telefill_ground.models.losses import band_loss
from telefill_ground.training import export
from telefill_ground.training.checkpoint import Checkpoint
from telefill_ground.training.default.lessons import Series, draw
from telefill_ground.training.default.restraint import Restrained
from telefill_ground.training.loop import Budget, Stage, fit

CELLS_PER_STEP, SERIES_PER_ROUND = 2048, 400
MUON_RATE, ADAM_RATE, WEIGHT_DECAY, BAND_WEIGHT = 4e-3, 3e-3, 0.02, 0.3
# A miss counts this much more for the part by which it is worse than the plain method's.
LIVE_REGRET, BRIDGED_REGRET = 0.4, 0.05
# Ten samples cannot always tell noise from a signal, and the band must hold in the noisy channels too.
MISSED_BAND_WEIGHT = 1.4
CREDIT = (
    "Trained on simulated signals and on DJI Matrice 100 flights by Rodrigues, Patrikar, Choudhry and "
    "others, Carnegie Mellon University, doi:10.1184/R1/12683453, CC BY 4.0"
)


class Step(NamedTuple):
    inputs: Inputs
    truth: Tensor
    weight: Tensor


def train(recorded: Sequence[Series], steps: int, seed: int, checkpoint: Path) -> Bundle:
    """A run that is stopped resumes from `checkpoint`."""
    torch.manual_seed(seed)
    graph = Restrained()
    cell = graph.cell
    hidden = [layer.weight for layer in (cell.first, cell.second, cell.third, cell.fourth)]
    others = [each for each in graph.parameters() if all(each is not matrix for matrix in hidden)]
    optimizers = [
        torch.optim.Muon(hidden, MUON_RATE, WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, ADAM_RATE, weight_decay=WEIGHT_DECAY, fused=True),
    ]

    def step(batch: Step) -> Tensor:
        graph.zero_grad()
        (loss := _loss(graph, batch)).backward()
        torch.nn.utils.clip_grad_norm_(graph.parameters(), 1.0)
        for optimizer in optimizers:
            optimizer.step()
        return loss.detach()

    stage = Stage("default", 1.0, 1.0, steps, optimizers, lambda rng: _round(rng, recorded), step)
    fit(graph, [stage], Budget(math.inf, steps), seed, Checkpoint(checkpoint, f"default {steps} {seed}"))

    example = next(_round(np.random.default_rng(seed), recorded)).inputs._asdict()
    manifest = Manifest(
        architecture="default",
        rate_hz=1,
        channels={},
        step_s=1,
        context_steps=[],
        validation={},
        training={"credit": CREDIT, "steps": steps, "seed": seed},
    )
    bundle = Bundle(manifest, export.to_onnx(graph, example, OUTPUTS, INPUT_ROW_AXES, any_channels=True))
    # As rows of one channel, so that an output near zero is judged beside the others.
    turned = {name: example[name].transpose(axis, axis + 1) for name, axis in INPUT_ROW_AXES.items()}
    export.check_equal(graph, Model(bundle).run, turned, INPUT_ROW_AXES)
    return bundle


def _round(rng: np.random.Generator, recorded: Sequence[Series]) -> Iterator[Step]:
    """Each cell is shown once each way up."""
    lesson = draw(rng, recorded, SERIES_PER_ROUND)
    order = rng.permutation(len(lesson.truth))
    steps = []
    for part in np.array_split(order, max(len(order) // CELLS_PER_STEP, 1)):
        inputs = {name: torch.from_numpy(each) for name, each in lesson.cells.take(part).inputs().items()}
        answers = (torch.from_numpy(each[part]).float() for each in (lesson.truth, lesson.weight))
        steps.append(Step(Inputs(**inputs), *answers))
    yield from steps
    for given, truth, weight in steps:
        yield Step(given._replace(local=-given.local, anchor=-given.anchor), -truth, weight)


def _loss(graph: Restrained, batch: Step) -> Tensor:
    estimate, std, _ = graph(*batch.inputs)
    error = (estimate - batch.truth).abs()
    regret = (error - (batch.inputs.anchor - batch.truth).abs()).relu()
    regret_weight = LIVE_REGRET + (BRIDGED_REGRET - LIVE_REGRET) * batch.inputs.present[NEXT]
    band = band_loss(error.detach(), std) * torch.where(error > BAND_STDS * std, MISSED_BAND_WEIGHT, 1.0)
    loss: Tensor = ((error + regret_weight * regret) * batch.weight + BAND_WEIGHT * band).mean()
    return loss
