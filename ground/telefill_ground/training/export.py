"""Exporting a network to ONNX, and proving that the export computes the same."""

import io
import warnings

import numpy as np

# Both are used only at the end. Importing them here names a missing one before any training.
import onnx  # noqa: F401
import onnxruntime  # noqa: F401
import torch
from torch import nn

from telefill.errors import TelefillError
from telefill.graph import INPUT_ROW_AXES, OUTPUTS
from telefill.model import Model
from telefill_ground.models.batch import Batch

# The newest that the ONNX Runtime builds for Jetson boards all load.
OPSET = 17
CHECKED_BATCH_SIZES = (1, 2, 7, 64)
TOLERANCE = 2e-3


def export(graph: nn.Module, example: Batch) -> bytes:
    axes = {name: {axis: "rows"} for name, axis in INPUT_ROW_AXES.items()} | {
        name: {0: "rows"} for name in OUTPUTS
    }
    file = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but the newer one takes twenty times as long and writes
        # graphs that older runtimes refuse. What its warnings are about, `check` tests.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            graph,
            tuple(example.inputs),
            file,  # type: ignore[arg-type]
            input_names=list(INPUT_ROW_AXES),
            output_names=list(OUTPUTS),
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )
    return file.getvalue()


@torch.no_grad()
def check(graph: nn.Module, model: Model, batch: Batch) -> None:
    """Compare ONNX Runtime with torch at several batch sizes: an export can freeze one silently."""
    expected = np.stack([output.numpy() for output in graph(*batch.inputs)])
    if not np.isfinite(expected).all():
        raise TelefillError("training diverged; look for absurd values in the logs, or try another --seed")
    scale = np.abs(expected) + np.abs(expected).mean((0, 1)) + 1e-12
    for rows in CHECKED_BATCH_SIZES:
        inputs = {
            name: tensor.narrow(INPUT_ROW_AXES[name], 0, rows).contiguous().numpy()
            for name, tensor in batch.inputs._asdict().items()
        }
        difference = (np.abs(np.stack(model.run(inputs)) - expected[:, :rows]) / scale[:, :rows]).max()
        if not difference <= TOLERANCE:
            raise TelefillError(
                f"the exported model differs from the trained one by {difference:.2g} at batch size {rows}; "
                "try another version of torch or onnxruntime"
            )
