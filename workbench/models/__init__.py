"""The model layer: embedders, the entailment model and chat models. Nothing here imports torch until it must."""

import os

# ONNX Runtime reports to its maker unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
