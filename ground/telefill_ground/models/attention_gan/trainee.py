"""How the attention GAN trains: first its best estimate, then its texture against the discriminator.

The paper sums both losses on one output. The adversarial term pulls against mean error, so here it
has an output of its own, and cannot make the estimate worse.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from telefill import default
from telefill.bundle import load_bundle
from telefill_ground.models.attention_gan.adversary import Adversary, RunBatch
from telefill_ground.models.attention_gan.coupling import CONTEXT_STEPS
from telefill_ground.models.attention_gan.generator import Estimator, Generator
from telefill_ground.models.batch import Batch, batches, drawn_batches
from telefill_ground.models.losses import Reconstruction
from telefill_ground.models.profile import measure
from telefill_ground.models.trainee import Trainee
from telefill_ground.training import weights
from telefill_ground.training.examples import PIECES, Flights
from telefill_ground.training.loop import Stage
from telefill_ground.training.muon import Muon
from telefill_ground.training.precision import mixed_precision
from telefill_ground.training.widening import batch_width

BATCH_ROWS, ROUND_STEPS = 256, 16
ENOUGH_PASSES, FEWEST_STEPS = 150, 600
LEARNING_RATE = 3e-3
DECAY_ROWS, LEAST_DECAY, MOST_DECAY = 4000, 0.05, 0.4
THINNING = 0.07  # of the coupling's learning rate
COUPLING_CELLS = 140_000


def build(flights: Flights, rng: np.random.Generator, device: torch.device, *, realistic: bool) -> Trainee:
    gan = AttentionGan(flights, rng, device)
    texture_share = 0.3 if realistic else 0.06
    enough = max(ENOUGH_PASSES * flights.rows // gan.batch_rows, FEWEST_STEPS)
    stages = [
        Stage(
            "estimate",
            1 - texture_share,
            1,
            enough,
            gan.estimate_optimizers,
            gan.rows,
            gan.estimate_step,
            bears_bfloat16=True,
        ),
        Stage(
            "texture",
            texture_share,
            texture_share,
            round(enough * texture_share),
            gan.texture_optimizers,
            gan.runs,
            gan.texture_step,
        ),
    ]
    return Trainee(gan, stages, gan.generator, CONTEXT_STEPS)


class AttentionGan(nn.Module):
    def __init__(self, flights: Flights, rng: np.random.Generator, device: torch.device) -> None:
        super().__init__()
        self.flights, self.device = flights, device
        self.batch_rows = BATCH_ROWS * batch_width(ENOUGH_PASSES * flights.rows // BATCH_ROWS, device)
        self.context_us = np.array(CONTEXT_STEPS) * flights.step_us
        profile = measure(flights, self.context_us, rng)
        self.generator = Generator(profile)
        self.adversary = Adversary(profile)
        self.reconstruction = Reconstruction(profile)
        self._start(rng)
        self.to(device)

        self.estimate_optimizers = _optimizers(self.generator.estimator, flights.rows, device)
        self.texture_optimizers = self.adversary.optimizers(self.generator)

    def rows(self, rng: np.random.Generator) -> Iterator[Batch]:
        rows, pieces = self.batch_rows, PIECES * self.batch_rows // BATCH_ROWS
        return drawn_batches(
            self.flights, rng, self.context_us, self.device, count=ROUND_STEPS, rows=rows, pieces=pieces
        )

    def runs(self, rng: np.random.Generator) -> Iterator[RunBatch]:
        return self.adversary.runs(self.flights, self.context_us, rng)

    def estimate_step(self, batch: Batch) -> Tensor:
        estimator = self.generator.estimator
        with mixed_precision(self.device):
            estimate = estimator(batch.inputs)
        loss: Tensor = self.reconstruction(
            estimate.value, estimate.std, estimator.scaling.in_units(batch.truth), batch
        )
        estimator.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(estimator.parameters(), 1.0)
        for optimizer in self.estimate_optimizers:
            optimizer.step()
        estimator.coupling.thin(THINNING * self.estimate_optimizers[0].param_groups[0]["lr"])
        return loss.detach()

    def texture_step(self, runs: RunBatch) -> Tensor:
        return self.adversary.step(self.generator, self.texture_optimizers, runs)

    def _start(self, rng: np.random.Generator) -> None:
        """From the default model, and a linear fit of the coupling."""
        estimator = self.generator.estimator
        weights.copy_named(estimator.cell, "cell.", load_bundle(default.PATH).graph)
        rows = max(min(COUPLING_CELLS // len(self.flights.schema), 4 * self.flights.rows, 8192), 2048)
        questions = self.flights.draw(rng, rows, pieces=rows // 32)
        estimator.coupling.fit(
            estimator.scaling, batches(questions, self.context_us, BATCH_ROWS, torch.device("cpu"))
        )


def _optimizers(estimator: Estimator, rows: int, device: torch.device) -> list[torch.optim.Optimizer]:
    cell, meeting, coupling = estimator.cell, estimator.meeting, estimator.coupling.weights
    layers = (cell.first, cell.second, cell.third, cell.fourth, estimator.notice, meeting.tell, meeting.hear)
    dense = [layer.weight for layer in layers]
    rest = [each for each in estimator.parameters() if all(each is not other for other in (*dense, coupling))]
    groups: list[dict[str, Any]] = [{"params": [coupling], "lr": LEARNING_RATE / 5}, {"params": rest}]
    # The fewer the rows, the sooner they come round again, and the sooner a weight must be forgotten.
    decay = float(np.clip(DECAY_ROWS / rows, LEAST_DECAY, MOST_DECAY))
    return [
        torch.optim.AdamW(
            groups, LEARNING_RATE, betas=(0.9, 0.98), weight_decay=decay, fused=device.type != "meta"
        ),
        # Orthogonalised updates reach the same error in fewer steps than AdamW's on these dense layers.
        Muon(dense, 2 * LEARNING_RATE, weight_decay=decay),
    ]
