"""What the machine offers: device, fast number formats and free memory."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import keras
import psutil

from oscc_tl.errors import UserError
from oscc_tl.parallel import usable_cores

CGROUP = Path("/sys/fs/cgroup")
# Assumed free where the driver does not say, as on a partitioned GPU.
SMALL_GPU_BYTES = 4 << 30
# Limit, use and the key of reclaimable file pages, in cgroup versions 2 and 1.
_CGROUP_FILES = (
    ("", "memory.max", "memory.current", "inactive_file"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def on_jax() -> bool:
    return keras.backend.backend() == "jax"


@cache
def _gpu() -> tuple[str, float] | None:
    """The first GPU's name and compute capability."""
    if on_jax():
        import jax

        device = jax.local_devices()[0]
        if device.platform == "cpu":
            return None
        return device.device_kind, float(getattr(device, "compute_capability", 8))

    import tensorflow as tf

    for device in tf.config.list_physical_devices("GPU"):
        details = tf.config.experimental.get_device_details(device)
        return details.get("device_name", "GPU"), details.get("compute_capability", (0,))[0]
    return None


def on_gpu() -> bool:
    return _gpu() is not None


def device_name() -> str:
    gpu = _gpu()
    cores = usable_cores()
    return gpu[0] if gpu else f"CPU, {cores} core{'s' * (cores > 1)}"


def cpu_has_bfloat16() -> bool:
    description = Path("/proc/cpuinfo")
    flags = description.read_text() if description.exists() else ""
    return "avx512_bf16" in flags or "amx_bf16" in flags


def fastest_precision() -> str:
    gpu = _gpu()
    if gpu:
        return "bfloat16" if gpu[1] >= 8 else "float16" if gpu[1] >= 7 else "float32"
    return "bfloat16" if cpu_has_bfloat16() and not on_jax() else "float32"


def _ask_nvidia(field: str, *options: str) -> list[str]:
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader,nounits", *options]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    return answer.stdout.splitlines() if answer.returncode == 0 else []


def unused_gpu_advice() -> str | None:
    """Why a GPU in this machine is idle, if one is."""
    names = [] if on_gpu() else _ask_nvidia("name")
    if not names:
        return None
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return f"The {names[0]} is unused because CUDA_VISIBLE_DEVICES hides it."
    if os.environ.get("JAX_PLATFORMS") == "cpu" and on_jax():
        return f"The {names[0]} is unused because JAX_PLATFORMS is cpu."
    return (
        f"The {names[0]} is unused because {keras.backend.backend()} cannot load CUDA. In the "
        f'oscc_tl checkout, run: pip install ".[{"jax-cuda" if on_jax() else "cuda"}]"'
    )


def free_host_bytes() -> int:
    """Free memory, within the limit of this process's container or cluster job."""
    free = psutil.virtual_memory().available
    membership = Path("/proc/self/cgroup")
    lines = membership.read_text().splitlines() if membership.exists() else []
    own = dict(line.split(":", 2)[1:] for line in lines)
    for controller, limit_file, use_file, reclaimable in _CGROUP_FILES:
        group = Path(own.get(controller, "/").lstrip("/"))
        for folder in (CGROUP / controller / level for level in (group, *group.parents)):
            limit = (folder / limit_file).read_text() if (folder / limit_file).exists() else "max"
            if limit.strip() != "max":
                lines = (folder / "memory.stat").read_text().splitlines()
                cached = int(dict(map(str.split, lines)).get(reclaimable, 0))
                free = min(free, int(limit) - int((folder / use_file).read_text()) + cached)
    return free


def free_device_bytes() -> int:
    if not on_gpu():
        return free_host_bytes()
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    # The driver knows what other programs hold, which the backends do not.
    mebibytes = [m for m in _ask_nvidia("memory.free", "--id", first) if m.strip().isdigit()]
    free = int(mebibytes[0]) << 20 if mebibytes else SMALL_GPU_BYTES
    if not on_jax():
        import tensorflow as tf

        use = tf.config.experimental.get_memory_info("GPU:0")
        return free + use["peak"] - use["current"]

    import jax

    use = jax.local_devices()[0].memory_stats()
    reachable = free + use.get("pool_bytes", 0) if mebibytes else use["bytes_limit"]
    return min(reachable, use["bytes_limit"]) - use["bytes_in_use"]


@contextmanager
def memory_advice(cure: str) -> Iterator[None]:
    """Turn either backend's out-of-memory error into a message that ends with `cure`."""
    try:
        yield
    except Exception as error:
        exhausted = (
            "RESOURCE_EXHAUSTED" in str(error) or "ResourceExhausted" in type(error).__name__
        )
        if exhausted or isinstance(error, MemoryError):
            raise UserError(f"The {device_name()} ran out of memory. {cure}") from error
        raise
