"""What networks are shown: the graph's inputs as tensors, and for training the answers too."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from telefill import plain
from telefill.arrays import Floats
from telefill.graph import INPUT_ROW_AXES, Noise, graph_inputs
from telefill.samples import LAST, NEXT
from telefill_ground.training.examples import Questions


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


def batches(
    questions: Questions, context_us: Floats, rows: int, device: torch.device, noise: Noise | None = None
) -> Iterator[Batch]:
    for start in range(0, len(questions.pattern), rows):
        part = slice(start, start + rows)
        queries = questions.queries.take(part)
        near = questions.samples.around(queries, context_us)
        anchor = plain.estimates(near)[plain.PCHIP]
        arrays = graph_inputs(near, anchor, noise.at(queries.time_us) if noise else None)
        inputs = Inputs(**{name: torch.from_numpy(arrays[name]).to(device) for name in INPUT_ROW_AXES})
        truth, hidden = (
            torch.from_numpy(array.astype(np.float32)).to(device) for array in questions.answers(near, part)
        )
        yield Batch(inputs, truth, hidden, torch.from_numpy(questions.pattern[part]).to(device))
