"""Saving a training run so that it can resume. The file is safetensors, so loading runs no code."""

import logging
from collections.abc import Sequence
from pathlib import Path

import msgspec
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save_file
from torch import Tensor, nn

from telefill.files import replacing
from telefill_ground.training import team

CHECKPOINT_VERSION = "1"

log = logging.getLogger(__name__)


class Position(msgspec.Struct):
    """How far a run has got."""

    stage: int = 0
    round: int = 0
    progress: float = 0.0  # within the stage
    steps: list[int] = msgspec.field(default_factory=lambda: [0])  # by stage
    spent_s: float = 0.0

    def next_stage(self) -> None:
        self.stage, self.round, self.progress = self.stage + 1, 0, 0.0
        self.steps.append(0)


class Checkpoint:
    def __init__(self, path: Path, run: str) -> None:
        """`run` names the data and settings. A checkpoint of any other run is not resumed."""
        self.path = path
        self._identity = {"version": CHECKPOINT_VERSION, "run": run}

    def save(
        self, networks: nn.Module, optimizers: Sequence[torch.optim.Optimizer], position: Position
    ) -> None:
        if not team.leads():
            return
        tensors = {f"network/{name}": tensor for name, tensor in networks.state_dict().items()}
        for number, optimizer in enumerate(optimizers):
            for parameter, state in optimizer.state_dict()["state"].items():
                tensors |= {f"{number}/{parameter}/{name}": tensor for name, tensor in state.items()}
        # On CUDA an LSTM's weights share one block of memory, which safetensors refuses.
        copies = {
            name: tensor.cpu().clone(memory_format=torch.contiguous_format)
            for name, tensor in tensors.items()
        }
        with replacing(self.path) as scratch:
            save_file(copies, scratch, self._identity | {"position": msgspec.json.encode(position).decode()})

    def restore(self, networks: nn.Module, optimizers: Sequence[torch.optim.Optimizer]) -> Position:
        """In a team, every process resumes from the first one's file, which may be on another machine."""
        content = team.leaders(self.path.read_bytes() if team.leads() and self.path.exists() else b"")
        if not content:
            return Position()
        try:
            tensors = load(content)
            notes = _notes(content)
        except SafetensorError:
            notes = {}
        if not self._identity.items() <= notes.items():
            log.info("%s is not from these logs and settings; starting afresh", self.path)
            return Position()

        weights: dict[str, Tensor] = {}
        states: list[dict[int, dict[str, Tensor]]] = [{} for _ in optimizers]
        for key, tensor in tensors.items():
            owner, *path = key.split("/")
            if owner == "network":
                weights[path[0]] = tensor
            else:
                states[int(owner)].setdefault(int(path[0]), {})[path[1]] = tensor
        networks.load_state_dict(weights)
        for optimizer, state in zip(optimizers, states, strict=True):
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        position = msgspec.json.decode(notes["position"], type=Position)
        log.info("resuming from %s, %d steps in", self.path, sum(position.steps))
        return position


def _notes(content: bytes) -> dict[str, str]:
    """The library gives these only for a path. A valid file starts with the length of its JSON header."""
    header = msgspec.json.decode(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return header.get("__metadata__") or {}
