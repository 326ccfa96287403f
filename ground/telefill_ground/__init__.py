"""The ground station: log readers, models, training and the demo."""

import telefill  # noqa: F401  # turns off ONNX Runtime's telemetry, before anything here can load it
