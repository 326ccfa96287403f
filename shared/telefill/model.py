"""Running a bundle's graph in ONNX Runtime."""

from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from telefill.arrays import US_PER_S, Floats
from telefill.bundle import Bundle, load_bundle
from telefill.errors import TelefillError
from telefill.graph import OUTPUTS, GraphInputs, blank_inputs

Provider = Literal["cpu", "cuda", "tensorrt"]

_CPU, _CUDA, _TENSORRT = "CPUExecutionProvider", "CUDAExecutionProvider", "TensorrtExecutionProvider"
_PROVIDERS = {"cpu": [_CPU], "cuda": [_CUDA, _CPU], "tensorrt": [_TENSORRT, _CUDA, _CPU]}
_FATAL_ONLY = 4


class Prediction(NamedTuple):
    estimate: Floats
    std: Floats
    texture: Floats


class Model:
    """A trained bundle, ready to run."""

    def __init__(self, bundle: Bundle | str | Path, *, provider: Provider = "cpu", threads: int = 1) -> None:
        self.bundle = bundle if isinstance(bundle, Bundle) else load_bundle(bundle)
        self.manifest = self.bundle.manifest
        self.context_us: Floats = np.array(self.manifest.context_steps) * self.manifest.step_s * US_PER_S

        import onnxruntime  # an extra, and not needed for interpolation alone

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.inter_op_num_threads = 1
        options.log_severity_level = _FATAL_ONLY  # its errors reach the caller as exceptions
        options.enable_mem_pattern = False  # a plan per batch size would grow with every new size
        # Waiting threads otherwise spin, and burn a whole core between ticks.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        available = onnxruntime.get_available_providers()
        providers = [name for name in _PROVIDERS[provider] if name in available]
        try:
            self._session = onnxruntime.InferenceSession(self.bundle.graph, options, providers=providers)
            self._inputs = [node.name for node in self._session.get_inputs()]
            # A provider can be listed and still be unusable; only a run shows which one works.
            self.run(blank_inputs(len(self.manifest.channels), len(self.context_us)))
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base
            raise TelefillError(
                f"ONNX Runtime cannot run the model: {' '.join(str(error).split())}"
            ) from error
        self.provider_is_as_asked = self.provider == _PROVIDERS[provider][0]

    @property
    def provider(self) -> str:
        """The execution provider really in use."""
        return str(self._session.get_providers()[0])

    def run(self, inputs: GraphInputs) -> Prediction:
        return Prediction(*self._session.run(OUTPUTS, {name: inputs[name] for name in self._inputs}))


def as_model(model: Model | str | Path | None) -> Model | None:
    return model if model is None or isinstance(model, Model) else Model(model)
