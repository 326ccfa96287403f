"""How the five train: as conditional GANs, with the paper's loss on one output (equations 9 to 11)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from telefill.samples import NEXT
from telefill_ground.models.batch import Batch, drawn_batches
from telefill_ground.models.direct.frames import Centred, Ranked
from telefill_ground.models.direct.graph import Generator, Graph
from telefill_ground.models.losses import band_loss, descend, gradient_penalty
from telefill_ground.models.profile import Profile, measure
from telefill_ground.models.trainee import Trainee
from telefill_ground.training.examples import Flights, Style
from telefill_ground.training.gaps import PATTERNS, Pattern
from telefill_ground.training.loop import Stage

BATCH_ROWS, EPOCHS = 64, 500  # the paper's, for all five
ROUND_STEPS = 32
LEARNING_RATE, DOUBT_LEARNING_RATE = 3e-3, 3e-2


@dataclass(frozen=True)
class Recipe:
    generator: Callable[[Profile], Generator]
    # From [rows, VIEWS x channels, NEIGHBOURS + 1] to log odds against real, [rows, generators].
    discriminator: Callable[[Profile], nn.Module]
    gradient_penalty: float = 0.0
    adversarial_weight: float = 0.02
    mse_weight: float = 0.05
    ranked: bool = False
    patterns: Sequence[Pattern] = tuple(PATTERNS.values())

    def build(
        self, flights: Flights, rng: np.random.Generator, device: torch.device, *, realistic: bool
    ) -> Trainee:
        """The texture is the same output with noise, so `realistic` has no stage to lengthen."""
        gan = DirectGan(self, flights, rng, device)
        stage = Stage("gan", 1, 1, EPOCHS * flights.rows // BATCH_ROWS, gan.optimizers, gan.rows, gan.step)
        return Trainee(gan, [stage], gan.graph, [])


class DirectGan(nn.Module):
    accuracy: Tensor  # the discriminator's, in the latest step

    def __init__(
        self, recipe: Recipe, flights: Flights, rng: np.random.Generator, device: torch.device
    ) -> None:
        super().__init__()
        self.recipe, self.flights, self.device = recipe, flights, device
        profile = measure(flights, np.array([-1.0, 1.0]) * flights.step_us, rng)
        frame = Ranked(flights, rng) if recipe.ranked else Centred(profile)
        self.graph = Graph(profile, frame, recipe.generator(profile))
        self.discriminator = recipe.discriminator(profile)
        self.to(device)
        fused = device.type != "meta"
        self.optimizers = [
            torch.optim.Adam(self.discriminator.parameters(), LEARNING_RATE / 3, (0.5, 0.99), fused=fused),
            torch.optim.Adam(self.graph.generator.parameters(), LEARNING_RATE, (0.9, 0.99), fused=fused),
            torch.optim.Adam([self.graph.doubt], DOUBT_LEARNING_RATE, fused=fused),
        ]

    def rows(self, rng: np.random.Generator) -> Iterator[Batch]:
        style = Style(patterns=self.recipe.patterns)
        return drawn_batches(
            self.flights, rng, np.empty(0), self.device, count=ROUND_STEPS, rows=BATCH_ROWS, style=style
        )

    def step(self, batch: Batch) -> Tensor:
        graph, hidden = self.graph, batch.hidden
        window = graph.frame.window(batch.inputs)
        sequence, real = graph.sequence(batch.inputs, window), graph.frame.values(batch.truth, window)
        fakes = graph.generator.decode(graph.generator.encode(sequence), torch.randn_like(real))
        for_discriminator, for_generator, for_doubt = self.optimizers

        def verdicts(rows: Tensor) -> Tensor:
            """[sets, rows, channels], each put between its neighbours, to log shares [sets, rows, makers].

            The first maker is the vehicle. With one generator this is the paper's sigmoid.
            """
            row = torch.cat([rows * hidden, hidden.expand_as(rows), torch.zeros_like(rows)], 2)[..., None]
            around = sequence.expand(len(rows), -1, -1, -1)
            odds = self.discriminator(
                torch.cat([around[..., :NEXT], row, around[..., NEXT:]], 3).flatten(0, 1)
            )
            return nn.functional.pad(odds, (1, 0)).log_softmax(1).reshape(len(rows), len(real), -1)

        judged = verdicts(torch.cat([real[None], fakes.detach()]))
        right = judged.diagonal(dim1=0, dim2=2).mean(0)  # [makers]
        judging = -right[0] - right[1:].mean()
        if self.recipe.gradient_penalty:
            judging = judging + self.recipe.gradient_penalty * gradient_penalty(
                lambda rows: -verdicts(rows[None])[0].diff()[:, 0], real, fakes[0].detach()
            )
        descend(for_discriminator, judging)
        called_real = (judged[..., 0].detach().exp() > 0.5).float()
        self.accuracy = (called_real[0].mean() + 1 - called_real[1:].mean()) / 2

        cells = hidden.sum().clamp(min=1)
        error = (fakes - real) * hidden
        reconstruction = (error.abs() + self.recipe.mse_weight * error.square()).mean(0).sum() / cells
        descend(
            for_generator, reconstruction - self.recipe.adversarial_weight * verdicts(fakes)[..., 0].mean()
        )

        missed = (graph.frame.offsets(fakes.detach().mean(0), window) - batch.truth).abs() / graph.unit
        descend(for_doubt, (band_loss(missed, graph.std(batch.inputs)) * hidden).sum() / cells)
        return reconstruction.detach()
