"""Running a bundle's graph in ONNX Runtime, and choosing which bundles run."""

import logging
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from telefill import default
from telefill.arrays import US_PER_S, Floats
from telefill.bundle import Bundle, load_bundle
from telefill.channels import Channel
from telefill.errors import TelefillError
from telefill.graph import OUTPUTS, GraphInputs, blank_inputs
from telefill.session import Provider, Session

# What `model` and `--model` take in place of a path.
DEFAULT, NONE = "default", "none"

log = logging.getLogger(__name__)


class Prediction(NamedTuple):
    estimate: Floats
    std: Floats
    texture: Floats


class Model:
    """A bundle, ready to run. One that names no channel serves any, as the default does."""

    def __init__(self, bundle: Bundle | str | Path, *, provider: Provider = "cpu", threads: int = 1) -> None:
        source = default.PATH if bundle == DEFAULT else bundle
        self.bundle = source if isinstance(source, Bundle) else load_bundle(source)
        self.manifest = self.bundle.manifest
        self.context_us: Floats = np.array(self.manifest.context_steps) * self.manifest.step_s * US_PER_S
        trial = blank_inputs(len(self.manifest.channels) or 1, len(self.context_us))
        self._session = Session(self.bundle.graph, trial, provider=provider, threads=threads)
        self.provider, self.provider_is_as_asked = self._session.provider, self._session.provider_is_as_asked

    def run(self, inputs: GraphInputs) -> Prediction:
        return Prediction(*self._session.run(inputs, OUTPUTS))


class Models(NamedTuple):
    """What fills: a trained model its own channels, the default the others, and interpolation the rest."""

    trained: Model | None = None
    default: Model | None = None
    problem: str | None = None  # why there is no default, although it is wanted

    @property
    def name(self) -> str | None:
        """As a status gives it."""
        return self.trained.bundle.checksum if self.trained else DEFAULT if self.default else None

    @property
    def channels(self) -> dict[str, Channel]:
        return self.trained.manifest.channels if self.trained else {}


ModelSource: TypeAlias = Models | Model | str | Path | None


def as_models(source: ModelSource) -> Models:
    if isinstance(source, Models):
        return source
    if source is None or source == NONE:
        return Models()
    if source == DEFAULT:
        return _shipped()
    model = source if isinstance(source, Model) else Model(source)
    return Models(model, _shipped().default) if model.manifest.channels else Models(default=model)


@cache
def _shipped() -> Models:
    """Nobody asked for this model, so its failure must stop nothing."""
    try:
        return Models(default=Model(DEFAULT))
    except ModuleNotFoundError as error:
        problem = f"it needs {error.name}: pip install 'telefill[edge]'"
    except (ImportError, TelefillError) as error:
        problem = str(error)
    log.warning("interpolating, as the default model cannot run; %s", problem)
    return Models(problem=problem)
