"""The texture's training: against the paper's discriminator and a judge of each channel."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from telefill.arrays import Floats
from telefill.graph import Noise
from telefill_ground.models.attention_gan.discriminator import Discriminator
from telefill_ground.models.attention_gan.gap import SCALARS, SHARE
from telefill_ground.models.attention_gan.generator import Generator
from telefill_ground.models.attention_gan.likeness import ChannelJudge, Runs, Statistics, energy_score
from telefill_ground.models.batch import Batch, batches, sent
from telefill_ground.models.layers import squash
from telefill_ground.models.losses import descend, gradient_penalty
from telefill_ground.models.profile import Profile
from telefill_ground.training.examples import Flights
from telefill_ground.training.gaps import PATTERNS

RUN_ROWS, RUNS_PER_BATCH, ROUND_ROWS = 16, 32, 4096
# A texture is mostly wanted where whole logs are filled up to a higher rate.
GAPS = (*PATTERNS.values(), *[PATTERNS["long stride"]] * 5, PATTERNS["short stride"])
LIVE_SHARE = 0.15
GRADIENT_PENALTY_WEIGHT = 0.1
DISCRIMINATOR_WEIGHT, JUDGE_WEIGHT = 1.0, 10.0


class RunBatch(NamedTuple):
    batch: Batch
    steps: Tensor  # [rows, channels], each true reading's offset from the row before


class Adversary(nn.Module):
    quantity: Tensor
    accuracy: Tensor  # the discriminator's, in the latest step

    def __init__(self, profile: Profile) -> None:
        super().__init__()
        self.register_buffer("quantity", profile.quantity)
        self.discriminator = Discriminator(profile)
        self.statistics = Statistics(profile)
        self.judge = ChannelJudge(profile.channels, self.statistics.size)

    def optimizers(self, generator: Generator) -> list[torch.optim.Optimizer]:
        fused = not self.quantity.is_meta
        return [
            torch.optim.AdamW(self.parameters(), 5e-3, betas=(0.5, 0.99), weight_decay=0.1, fused=fused),
            torch.optim.Adam(generator.texture.parameters(), 1e-2, betas=(0.8, 0.99), fused=fused),
        ]

    def runs(self, flights: Flights, context_us: Floats, rng: np.random.Generator) -> Iterator[RunBatch]:
        schema, device, rows = flights.schema, self.quantity.device, RUN_ROWS * RUNS_PER_BATCH
        noise = Noise(int(rng.integers(2**32)), flights.step_us, len(schema))
        questions = flights.draw(rng, ROUND_ROWS, run=RUN_ROWS, pieces=120, patterns=GAPS, live=LIVE_SHARE)
        truth, before = questions.truth, np.roll(questions.truth, 1, 0)
        known = ~np.isnan(truth + before)
        steps = schema.offset_of(np.where(known, truth, 1), np.where(known, before, 1)) * known
        parts = sent(steps.astype(np.float32), device).split(rows)
        return map(RunBatch, batches(questions, context_us, rows, device, noise), parts)

    def step(self, generator: Generator, optimizers: list[torch.optim.Optimizer], given: RunBatch) -> Tensor:
        runs = self._drawn(generator, given)
        statistics, hidden = self.statistics(runs), runs.hidden
        real, fake = squash(runs.residual[:2])
        for_judges, for_texture = optimizers

        # Softplus of a logit is the binary cross-entropy of the paper's sigmoid output.
        whole = self.discriminator(torch.cat([real, fake.detach()]), hidden.repeat(2, 1, 1)).reshape(2, -1)
        judging = torch.stack(
            [
                functional.softplus(-logits[0]).mean() + functional.softplus(logits[1:]).mean()
                for logits in (whole, self.judge(statistics.detach(), runs.setting))
            ]
        ).sum()
        penalty = gradient_penalty(lambda x: self.discriminator(x, hidden), real.detach(), fake.detach())
        descend(for_judges, judging + GRADIENT_PENALTY_WEIGHT * penalty)
        self.accuracy = torch.cat([whole[0] > 0, whole[1] <= 0]).float().mean()

        fooling = DISCRIMINATOR_WEIGHT * functional.softplus(-self.discriminator(fake, hidden)).mean()
        fooling += JUDGE_WEIGHT * functional.softplus(-self.judge(statistics[1:], runs.setting)).mean()
        loss = fooling + energy_score(runs, statistics)
        descend(for_texture, loss)
        return loss.detach()

    def _drawn(self, generator: Generator, given: RunBatch) -> Runs:
        """The real runs, and two textures for each."""
        batch, in_units = given.batch, generator.estimator.scaling.in_units
        with torch.no_grad():
            estimate = generator.estimator.eval()(batch.inputs)
        # The next run's noise is as good as a new draw.
        noises = torch.stack([batch.inputs.noise, batch.inputs.noise.roll(RUN_ROWS, 0)])
        textures = generator.texture(estimate.state, estimate.gap, noises) * estimate.std
        hidden = _as_runs(batch.hidden)
        residual = _as_runs(torch.cat([(in_units(batch.truth) - estimate.value)[None], textures])) * hidden

        std = _as_runs((estimate.std.square() @ self.quantity).sqrt() @ self.quantity.T)
        mean = hidden / hidden.sum(2, keepdim=True).clamp(min=1)
        scale = (std * mean).sum(2, keepdim=True) + 1e-2
        steps = _as_runs(in_units(given.steps))[..., 1:] + (residual - residual[0]).diff()
        scalars = _as_runs(estimate.gap.features[-SCALARS:])
        setting = (scalars * mean).sum(3).permute(1, 2, 0)
        return Runs(residual / scale, steps / scale, hidden, scalars[SHARE], setting - setting.mean(0))


def _as_runs(cells: Tensor) -> Tensor:
    """[..., rows, channels] to [..., runs, channels, time]"""
    runs: Tensor = cells.unflatten(-2, (-1, RUN_ROWS)).mT
    return runs
