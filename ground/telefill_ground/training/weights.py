"""Taking a network's weights back out of its exported graph, so that a bundle needs no second copy.

The exporter keeps most tensors under their names. The rest it folds into nameless constants: transposed,
stacked in another order, multiplied by a scale, or differenced. Exporting the network with those tensors
set to one, to their elements' serial numbers and to the squares of those shows what became of each element.
"""

import copy
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import numpy_helper
from torch import Tensor, nn

from telefill.errors import TelefillError
from telefill.model import Model
from telefill_ground.models.batch import Batch
from telefill_ground.training import export
from telefill_ground.training.texture_branch import all_nodes

# A constant that no probe changes has a ratio of one, so that cannot be a serial number.
FIRST_SERIAL = 2

# A constant's module, its operator, which of that module's such operators it is, and which input.
Place: TypeAlias = tuple[str, str, int, int]


@torch.no_grad()
def restore(graph: nn.Module, model: Model, example: Batch) -> bool:
    """Give `graph` the weights and scales of `model` if it then computes the same, and say whether it did."""
    twin = copy.deepcopy(graph).cpu().eval()
    named, stored = _constants(model.bundle.graph)
    fused = _hold_batch_norms(graph)
    folded = {}
    for name, tensor in _tensors(twin).items():
        if name in named and named[name].shape == tensor.shape:
            tensor.copy_(torch.tensor(named[name]))
        elif tensor.is_floating_point() and name not in fused:
            folded[name] = tensor
    parameters: list[Tensor] = [each for each in folded.values() if isinstance(each, nn.Parameter)]
    buffers = [each for each in folded.values() if not isinstance(each, nn.Parameter)]

    # Weights that were folded with a scale are solved again once that scale is known.
    for rounds in ([parameters], [buffers, parameters]):
        for tensors in filter(None, rounds):
            _unfold(twin, tensors, stored, example)
        if _agrees(twin, model, example):
            break
    else:
        return False
    graph.load_state_dict(twin.state_dict())
    return True


def copy_named(module: nn.Module, prefix: str, graph: bytes) -> None:
    """For a module whose tensors all keep their names, after `prefix`, in an export."""
    named = _constants(graph)[0]
    module.load_state_dict({name: torch.tensor(named[prefix + name]) for name in module.state_dict()})


@torch.enable_grad()
def estimating(graph: nn.Module, example: Batch) -> set[str]:
    """The parameters that the estimate or its deviation depends on, unlike those of the texture alone."""
    estimate, std, _ = graph(*example.inputs)
    names, parameters = zip(*graph.named_parameters(), strict=True)
    gradients = torch.autograd.grad(estimate.sum() + std.sum(), parameters, allow_unused=True)
    return {name for name, gradient in zip(names, gradients, strict=True) if gradient is not None}


def _hold_batch_norms(graph: nn.Module) -> set[str]:
    """Freezes their statistics. Returns the tensors that an export may fuse into a convolution."""
    fused = set()
    for name, module in graph.named_modules():
        if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            module.register_forward_pre_hook(lambda layer, _: setattr(layer, "training", False))
            fused |= {f"{name}.{part}" for part in ("weight", "running_mean", "running_var")}
    return fused


def _tensors(graph: nn.Module) -> dict[str, Tensor]:
    return {**dict(graph.named_parameters()), **dict(graph.named_buffers())}


def _unfold(
    graph: nn.Module, tensors: Sequence[Tensor], stored: Mapping[Place, NDArray[Any]], example: Batch
) -> None:
    values = torch.cat([tensor.flatten() for tensor in tensors])

    def assign(flat: Tensor) -> None:
        for tensor, part in zip(tensors, flat.split([each.numel() for each in tensors]), strict=True):
            tensor.copy_(part.view_as(tensor))

    serials, probes = torch.arange(len(values)) + FIRST_SERIAL, []
    for probe in (torch.ones_like(values), serials, serials**2):
        assign(probe)
        probes.append(_constants(export.export(graph, example))[1])
    solved, known = values.numpy(), np.zeros(len(values), bool)
    differences: list[tuple[int, int, float]] = []
    for place, wanted in stored.items():
        seen = [probe[place] for probe in probes if place in probe and probe[place].shape == wanted.shape]
        if len(seen) < len(probes) or wanted.dtype.kind != "f":
            continue
        scale, numbered, squared = np.array(seen, np.float64)
        with np.errstate(all="ignore"):
            index = np.rint(numbered / scale) - FIRST_SERIAL
            # For element i less element j, the probes give 0, i - j and (i - j)(i + j).
            pair = np.rint((squared / numbered + [numbered, -numbered]) / 2) - FIRST_SERIAL
        found = (index >= 0) & (index < len(values))
        solved[index[found].astype(int)], known[index[found].astype(int)] = wanted[found] / scale[found], True
        found = (scale == 0) & ((pair >= 0) & (pair < len(values))).all(0)
        differences += zip(*pair[:, found].astype(int), wanted[found], strict=True)
    for later, earlier, difference in sorted(differences):
        if known[earlier] and not known[later]:
            solved[later], known[later] = solved[earlier] + difference, True
    assign(values)


def _constants(graph: bytes) -> tuple[dict[str, NDArray[Any]], dict[Place, NDArray[Any]]]:
    """A graph's stored tensors by name, and by where they are used."""
    parsed = onnx.load_from_string(graph).graph
    if any(tensor.data_location == onnx.TensorProto.EXTERNAL for tensor in parsed.initializer):
        raise TelefillError("--from: its graph names other files, which no bundle from `telefill train` does")
    named = {tensor.name: numpy_helper.to_array(tensor) for tensor in parsed.initializer}
    placed: dict[Place, NDArray[Any]] = {}
    seen: Counter[tuple[str, str]] = Counter()
    for node in all_nodes(parsed):
        if node.op_type == "Identity" and node.input[0] in named:  # equal tensors are stored once
            named[node.output[0]] = named[node.input[0]]
        elif slots := [slot for slot, name in enumerate(node.input) if name in named]:
            kind = (node.name.rpartition("/")[0], node.op_type)
            placed |= {(*kind, seen[kind], slot): named[node.input[slot]] for slot in slots}
            seen[kind] += 1
    return named, placed


def _agrees(graph: nn.Module, model: Model, example: Batch) -> bool:
    try:
        export.check(graph, model, example)
    except TelefillError:
        return False
    return True
