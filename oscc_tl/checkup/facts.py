"""The software and hardware that a run would use."""

import platform
from importlib import import_module

import keras

from oscc_tl.embeddings.precision import frozen_precision
from oscc_tl.engine.advice import CUDNN_PACKAGES, installed_version
from oscc_tl.engine.distribution import visible_devices
from oscc_tl.engine.hardware import current_hardware
from oscc_tl.process.gpus import ask_nvidia
from oscc_tl.version import __version__


def facts() -> dict[str, str]:
    hardware, backend, count = current_hardware(), keras.backend.backend(), len(visible_devices())
    device = hardware.name if count == 1 else f"{count} × {hardware.name}"
    if hardware.accelerated and hardware.architecture:
        device += f" (architecture {hardware.architecture})"
    drivers = [f"NVIDIA {version}" for version in ask_nvidia("driver_version")[:1]]
    drivers += [f"cuDNN {version}" for version in map(installed_version, CUDNN_PACKAGES) if version]
    return {
        "System": f"oscc_tl {__version__}, Python {platform.python_version()}, "
        + platform.platform(),
        "Backend": f"{backend} {import_module(backend).__version__}, Keras {keras.__version__}, "
        + ("with XLA" if hardware.uses_xla() else "without XLA"),
        "Device": f"{device}, {hardware.free_bytes(1) / 1e9:.1f} GB free",
        "Driver": ", ".join(drivers) or "no NVIDIA driver",
        "Precision": f"{frozen_precision('auto')} for a frozen network, "
        f"{hardware.precision} for fine-tuning",
    }
