"""Why the hardware will be slower than it could be, and the line that cures it."""

import os
import platform
from importlib import metadata

from oscc_tl.engine import machine
from oscc_tl.engine.hardware import Hardware, current_hardware, on_jax
from oscc_tl.messages.errors import install_line
from oscc_tl.process import gpus

# The first driver for CUDA 12.
OLDEST_DRIVER = 525
CUDNN_PACKAGES = ("nvidia-cudnn-cu12", "nvidia-cudnn-cu13")
# From this version, cuDNN needs a card of this compute capability.
NARROWER_CUDNN, TURING = (9, 11), (7, 5)
# With one of these, TensorFlow turns oneDNN on by itself.
_ONEDNN_BY_DEFAULT = {"avx512_vnni", "avx512_bf16", "avx_vnni", "amx_tile"}


def hardware_warnings() -> list[str]:
    hardware = current_hardware()
    found = [_card_too_old(hardware)] if hardware.accelerated else [_idle_gpu()]
    return [text for text in [*found, _onednn_missed(hardware)] if text]


def installed_version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split(".")[:2])


def _install_line() -> str:
    return install_line("jax-cuda" if on_jax() else "cuda")


def _idle_gpu() -> str | None:
    if names := gpus.ask_nvidia("name"):
        return f"The {names[0]} is unused because {_why_no_cuda()}"
    if machine.nvidia_card_plugged_in():
        return (
            "An NVIDIA card is unused because no driver answers. Install NVIDIA's driver, "
            f"{OLDEST_DRIVER} or later, and restart; start a container with --gpus all."
        )
    if machine.AMD_COMPUTE.exists() and installed_version("jax-rocm7-plugin") and not on_jax():
        return "An AMD GPU is unused because only JAX can reach it. Pass --backend jax."
    return None


def _why_no_cuda() -> str:
    if platform.system() == "Windows":
        return (
            "neither TensorFlow nor JAX uses a GPU on Windows itself. Run wsl --install, and "
            "install oscc_tl inside that Linux (WSL2)."
        )
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides it. Run: unset CUDA_VISIBLE_DEVICES"
    if on_jax() and os.environ.get("JAX_PLATFORMS") == "cpu":
        return "JAX_PLATFORMS is cpu. Run: unset JAX_PLATFORMS"
    if not on_jax():
        import tensorflow as tf

        if tf.config.list_physical_devices("GPU"):
            return "this program hid it. Remove its call of tf.config.set_visible_devices."
    for driver in gpus.ask_nvidia("driver_version"):
        if _numbers(driver)[0] < OLDEST_DRIVER:
            return (
                f"its driver, {driver}, is too old for CUDA 12. Install {OLDEST_DRIVER} or later."
            )
    if on_jax() and installed_version("jax-cuda13-plugin"):
        return (
            "JAX cannot start CUDA 13, which needs driver 580 and a card of 2018 or later. "
            f"Run: pip uninstall jax-cuda13-plugin jax-cuda13-pjrt. {_install_line()}"
        )
    backend = "JAX" if on_jax() else "TensorFlow"
    return f"{backend} cannot load CUDA (oscc-tl doctor shows its log). {_install_line()}"


def _card_too_old(hardware: Hardware) -> str | None:
    if hardware.kind != "nvidia" or _numbers(hardware.architecture) >= TURING:
        return None
    for package in CUDNN_PACKAGES:
        if (version := installed_version(package)) and _numbers(version) >= NARROWER_CUDNN:
            return (
                f"cuDNN {version} no longer supports the {hardware.name}, so convolutions will "
                f"fail. Run: pip uninstall {package}. {_install_line()}"
            )
    return None


def _onednn_missed(hardware: Hardware) -> str | None:
    flags = set(hardware.architecture.split())
    chosen = "TF_ENABLE_ONEDNN_OPTS" in os.environ or flags & _ONEDNN_BY_DEFAULT
    if not hardware.onednn or "avx2" not in flags or chosen:
        return None
    return (
        "TensorFlow was imported before oscc_tl could turn on its fast CPU kernels, so this may "
        "take several times as long. Set TF_ENABLE_ONEDNN_OPTS=1 before importing Keras."
    )
