"""How the attention GAN trains: first its best estimate, then its texture against the discriminator.

The paper sums both losses on one output. The adversarial term pulls against mean error, so here it
has an output of its own, and cannot make the estimate worse.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from telefill_ground.models.attention_gan.adversary import Adversary, RunBatch
from telefill_ground.models.attention_gan.coupling import CONTEXT_STEPS
from telefill_ground.models.attention_gan.generator import Generator
from telefill_ground.models.batch import Batch, batches, drawn_batches
from telefill_ground.models.losses import Reconstruction
from telefill_ground.models.profile import measure
from telefill_ground.models.trainee import Trainee
from telefill_ground.training.examples import PIECES, Flights
from telefill_ground.training.loop import Stage
from telefill_ground.training.muon import Muon
from telefill_ground.training.precision import mixed_precision
from telefill_ground.training.widening import batch_width

BATCH_ROWS, ROUND_STEPS = 256, 16
ENOUGH_PASSES, FEWEST_STEPS = 200, 600
LEARNING_RATE = 3e-3
COUPLING_CELLS = 200_000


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
        self._fit_coupling(rng)
        self.to(device)

        estimator = self.generator.estimator
        trunk = [layer.weight for layer in estimator.trunk.modules() if isinstance(layer, nn.Linear)]
        coupling = [estimator.coupling.weights]
        rest = [
            each for each in estimator.parameters() if all(each is not other for other in trunk + coupling)
        ]
        groups: list[dict[str, Any]] = [{"params": coupling, "lr": LEARNING_RATE / 5}, {"params": rest}]
        self.estimate_optimizers = [
            torch.optim.AdamW(
                groups, LEARNING_RATE, betas=(0.9, 0.98), weight_decay=0.05, fused=device.type != "meta"
            ),
            # Orthogonalised updates reach the same error in fewer steps than AdamW's on these dense layers.
            Muon(trunk, 2 * LEARNING_RATE, weight_decay=0.05),
        ]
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
        return loss.detach()

    def texture_step(self, runs: RunBatch) -> Tensor:
        return self.adversary.step(self.generator, self.texture_optimizers, runs)

    @torch.no_grad()
    def _fit_coupling(self, rng: np.random.Generator) -> None:
        rows = max(min(COUPLING_CELLS // len(self.flights.schema), 4 * self.flights.rows, 16_384), 2048)
        questions = self.flights.draw(rng, rows, pieces=rows // 32)
        (batch,) = batches(questions, self.context_us, rows, torch.device("cpu"))
        estimator = self.generator.estimator
        scaled = estimator.scaling(batch.inputs)
        target = estimator.scaling.in_units(batch.truth) - scaled.gap.line
        estimator.coupling.fit(estimator.coupling.terms(scaled), scaled.gap.bridged, target, batch.hidden)
