"""Dense telemetry from sparse samples. See docs/python.md."""

import importlib
import os
from typing import TYPE_CHECKING, Any

# Official ONNX Runtime builds report to their maker unless this is set before they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from telefill.advising.advice import AdvisedRates
    from telefill.channels import Channel
    from telefill.config import Config, load_config
    from telefill.errors import TelefillError
    from telefill.model import Model
    from telefill.offline import fill
    from telefill.sampling.sampler import Sampler
    from telefill.sampling.thinning import thin
    from telefill.stream import Stream
    from telefill.table import Table

__all__ = [
    "AdvisedRates",
    "Channel",
    "Config",
    "Model",
    "Sampler",
    "Stream",
    "Table",
    "TelefillError",
    "fill",
    "load_config",
    "thin",
]

# Loaded on first use, so that `telefill --help` does not wait for numpy.
_MODULES = {
    "AdvisedRates": "advising.advice",
    "Channel": "channels",
    "Config": "config",
    "Model": "model",
    "Sampler": "sampling.sampler",
    "Stream": "stream",
    "Table": "table",
    "TelefillError": "errors",
    "fill": "offline",
    "load_config": "config",
    "thin": "sampling.thinning",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'telefill' has no attribute '{name}'")
    return getattr(importlib.import_module(f"telefill.{_MODULES[name]}"), name)
