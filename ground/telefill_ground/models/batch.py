"""What networks are shown: the graph's inputs as tensors, and for training the answers too."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from telefill import plain
from telefill.arrays import Floats
from telefill.channels import Schema
from telefill.graph import INPUT_ROW_AXES, NOISE_SIZE, Noise, graph_inputs
from telefill.samples import LAST, NEXT
from telefill_ground.training.dice import Dice, constant
from telefill_ground.training.examples import PIECES, Flights, Puzzles, Questions, Style
from telefill_ground.training.gathering import Gatherer
from telefill_ground.training.geometry import geometry_of

CELLS_IN_CACHE = 24_000


class Inputs(NamedTuple):
    """See `telefill.graph` for shapes and meanings."""

    present: Tensor
    offset_s: Tensor
    local: Tensor
    context: Tensor
    anchor: Tensor
    level: Tensor
    noise: Tensor


class Batch(NamedTuple):
    inputs: Inputs
    truth: Tensor  # [rows, channels], local offsets
    hidden: Tensor  # [rows, channels], 1 where the truth is known and was withheld
    pattern: Tensor  # [rows]

    @property
    def bridged(self) -> Tensor:
        return self.inputs.present[LAST] * self.inputs.present[NEXT]


def drawn_batches(
    flights: Flights,
    rng: np.random.Generator,
    context_us: Floats,
    device: torch.device,
    *,
    count: int,
    rows: int,
    pieces: int = PIECES,
    style: Style | None = None,
) -> Iterator[Batch]:
    """`count` batches of `rows` rows, with no noise. All is done on `device`, and the host never waits."""
    dice, style = Dice(rng, device), style or Style()
    pieces = min(pieces, flights.most_pieces(style))
    puzzles = flights.puzzles(dice, pieces, -(-count * rows // (pieces * style.run)), style)
    return gathered(puzzles, puzzles.shuffled(dice, count * rows), flights.schema, context_us, rows)


def gathered(
    puzzles: Puzzles, asked: tuple[Tensor, Tensor, Tensor], schema: Schema, context_us: Floats, rows: int
) -> Iterator[Batch]:
    """What `batches` gives for the same questions. `asked` is from `Puzzles.shuffled`."""
    device = puzzles.truth.device
    instants_us = constant(tuple(context_us.tolist()), device, torch.float64)
    gatherer = Gatherer(puzzles, geometry_of(schema, device), instants_us)
    no_noise = torch.zeros(rows, len(schema), NOISE_SIZE, device=device)
    # A CPU works fastest within its cache, and a GPU in few launches.
    at_once = rows * max(CELLS_IN_CACHE // (rows * len(schema)), 1) if device.type == "cpu" else len(asked[0])
    for piece, *rest in zip(*(each.split(at_once) for each in asked), strict=True):
        inputs, truth, hidden = gatherer.gather(piece, *rest)
        pattern = puzzles.pattern[piece]
        for start in range(0, len(piece), rows):
            size = min(rows, len(piece) - start)
            own = {name: each.narrow(INPUT_ROW_AXES[name], start, size) for name, each in inputs.items()}
            answers = (each[start : start + size] for each in (truth, hidden, pattern))
            yield Batch(Inputs(**own, noise=no_noise[:size]), *answers)


def batches(
    questions: Questions, context_us: Floats, rows: int, device: torch.device, noise: Noise | None = None
) -> Iterator[Batch]:
    """Gathered on the host, by the code that serves."""
    for start in range(0, len(questions.pattern), rows):
        part = slice(start, start + rows)
        queries = questions.queries.take(part)
        near = questions.samples.around(queries, context_us)
        anchor = plain.estimates(near)[plain.PCHIP]
        arrays = graph_inputs(near, anchor, noise.at(queries.time_us) if noise else None)
        inputs = Inputs(**{name: sent(arrays[name], device) for name in INPUT_ROW_AXES})
        truth, hidden = (sent(array.astype(np.float32), device) for array in questions.answers(near, part))
        yield Batch(inputs, truth, hidden, sent(questions.pattern[part], device))


def sent(array: NDArray[Any], device: torch.device) -> Tensor:
    """From pinned memory, a copy to a GPU joins its queue and the host goes on."""
    tensor = torch.from_numpy(array)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)
