"""Calibrated and exportable classifiers for H&E histology images.

What the manual shows is the public API. Everything else may change between releases.
"""

import importlib
import os
import sys
import types
from typing import TYPE_CHECKING, Any

import wrapt

from oscc_tl.version import __version__ as __version__

if TYPE_CHECKING:
    from oscc_tl.adapt import adapt
    from oscc_tl.app import app
    from oscc_tl.audit import audit
    from oscc_tl.compare import compare
    from oscc_tl.doctor import doctor
    from oscc_tl.embed import embed
    from oscc_tl.evaluate import evaluate
    from oscc_tl.export import export
    from oscc_tl.messages.errors import UserError
    from oscc_tl.patches import patches
    from oscc_tl.predict import predict
    from oscc_tl.report import report
    from oscc_tl.study import study
    from oscc_tl.train import train
    from oscc_tl.training.cpls import ConfusionMatrixCallback, CPLSLoss
    from oscc_tl.view import view

__all__ = [
    "CPLSLoss",
    "ConfusionMatrixCallback",
    "UserError",
    "adapt",
    "app",
    "audit",
    "compare",
    "doctor",
    "embed",
    "evaluate",
    "export",
    "patches",
    "predict",
    "report",
    "study",
    "train",
    "view",
]

_COMMANDS = (
    "app",
    "train",
    "predict",
    "evaluate",
    "adapt",
    "compare",
    "report",
    "view",
    "audit",
    "patches",
    "embed",
    "export",
    "study",
    "doctor",
)
_HOMES = {name: name for name in _COMMANDS} | {
    "CPLSLoss": "training.cpls",
    "ConfusionMatrixCallback": "training.cpls",
    "UserError": "messages.errors",
}


class _Package(types.ModuleType):
    """Imports on first use, so that `--help` is instant and `--backend` precedes Keras."""

    def __getattr__(self, name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'oscc_tl' has no attribute {name!r}")
        return getattr(importlib.import_module(f"oscc_tl.{_HOMES[name]}"), name)

    def __dir__(self) -> list[str]:
        return sorted({*__all__, *(name for name in vars(self) if name.startswith("__"))})

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the module oscc_tl.train must not hide the function oscc_tl.train.
        if not (name in _COMMANDS and isinstance(value, types.ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
# Libraries that report their use by default read these once, as they start: ONNX Runtime,
# Hugging Face's client, and TensorFlow and JAX on a TPU.
os.environ.update(
    ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1", ENABLE_RUNTIME_UPTIME_TELEMETRY="0"
)
# Saved models name our layers, so they are registered whenever Keras is, or gets, imported.
wrapt.register_post_import_hook(
    lambda _: importlib.import_module("oscc_tl.training.saved_layers"), "keras"
)
