"""Exporting a network to ONNX, and proving that the export computes the same."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

# Both are used only at the end. Importing them here names a missing one before any training.
import onnx  # noqa: F401
import onnxruntime  # noqa: F401
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from telefill.errors import TelefillError
from telefill.graph import INPUT_ROW_AXES, OUTPUTS
from telefill.model import Model
from telefill_ground.models.batch import Batch

# The newest that the ONNX Runtime builds for Jetson boards all load.
OPSET = 17
CHECKED_BATCH_SIZES = (1, 2, 7, 64)
TOLERANCE = 2e-3


def to_onnx(
    graph: nn.Module,
    example: Mapping[str, Tensor],
    outputs: Sequence[str],
    row_axes: Mapping[str, int] | None = None,
    *,
    any_channels: bool = False,
) -> bytes:
    """Any number of rows may run. They lie on each tensor's first axis, unless `row_axes` says otherwise.

    With `any_channels`, so may any number of channels, on the axis after that.
    """
    free = ["rows", "channels"] if any_channels else ["rows"]
    axes = {name: dict(enumerate(free, (row_axes or {}).get(name, 0))) for name in (*example, *outputs)}
    file = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but the newer one takes twenty times as long and writes
        # graphs that older runtimes refuse. What its warnings are about, `check_equal` tests.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            graph,
            tuple(example.values()),
            file,  # type: ignore[arg-type]
            input_names=list(example),
            output_names=list(outputs),
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )
    return file.getvalue()


@torch.no_grad()
def check_equal(
    graph: Callable[..., Tensor | Sequence[Tensor]],
    run: Callable[[dict[str, NDArray[Any]]], Sequence[NDArray[Any]]],
    example: Mapping[str, Tensor],
    row_axes: Mapping[str, int] | None = None,
) -> None:
    """Compare ONNX Runtime with torch at several batch sizes: an export can freeze one silently."""
    outputs = graph(*example.values())
    expected = [output.numpy() for output in ((outputs,) if isinstance(outputs, Tensor) else outputs)]
    if not all(np.isfinite(output).all() for output in expected):
        raise TelefillError("training diverged; look for absurd values in the logs, or try another --seed")
    for rows in sorted({min(size, len(expected[0])) for size in CHECKED_BATCH_SIZES}):
        inputs = {
            name: tensor.narrow((row_axes or {}).get(name, 0), 0, rows).contiguous().numpy()
            for name, tensor in example.items()
        }
        for actual, output in zip(run(inputs), expected, strict=True):
            # The last axis holds channels, each in its own unit.
            usual = np.abs(output).mean(tuple(range(max(output.ndim - 1, 1))))
            scale = np.abs(output[:rows]) + usual + 1e-12
            difference = (np.abs(actual - output[:rows]) / scale).max()
            if not difference <= TOLERANCE:
                raise TelefillError(
                    f"the exported model differs from the trained one by {difference:.2g} at batch size "
                    f"{rows}; try another version of torch or onnxruntime"
                )


def export(graph: nn.Module, example: Batch) -> bytes:
    return to_onnx(graph, example.inputs._asdict(), OUTPUTS, INPUT_ROW_AXES)


def check(graph: nn.Module, model: Model, batch: Batch) -> None:
    def stacked(*inputs: Tensor) -> Tensor:
        # A texture can be all but zero, so the three outputs are judged on one scale.
        return torch.stack(graph(*inputs), 1)

    check_equal(
        stacked, lambda inputs: [np.stack(model.run(inputs), 1)], batch.inputs._asdict(), INPUT_ROW_AXES
    )
