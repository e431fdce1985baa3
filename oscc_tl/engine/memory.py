"""The memory that is free, on the host and on GPUs."""

import os

import keras
import psutil

from oscc_tl.process.cgroups import own_groups
from oscc_tl.process.gpus import ask_nvidia

# Planned with where the driver does not say, as on a MIG slice. Nothing is refused for it.
SMALL_GPU_BYTES = 4 << 30
# Limit, use and the key of reclaimable file pages, in cgroup versions 2 and 1.
_CGROUP_FILES = (
    ("", "memory.max", "memory.current", "inactive_file"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def free_host_bytes() -> int:
    """Free memory, within the limit of this process's container or cluster job."""
    free = psutil.virtual_memory().available
    for controller, limit_file, use_file, reclaimable in _CGROUP_FILES:
        for folder in own_groups(controller):
            limit = (folder / limit_file).read_text() if (folder / limit_file).exists() else "max"
            if limit.strip() != "max":
                lines = (folder / "memory.stat").read_text().splitlines()
                cached = int(dict(map(str.split, lines)).get(reclaimable, 0))
                free = min(free, int(limit) - int((folder / use_file).read_text()) + cached)
    return free


def free_gpu_bytes(devices: int) -> int:
    """What is free on the fullest of the first `devices` GPUs of this host."""
    if keras.backend.backend() == "jax":
        import jax

        return min(
            _free_to_jax(device.memory_stats() or {}, _unclaimed(device.local_hardware_id))
            for device in jax.local_devices()[:devices]
        )

    import tensorflow as tf

    free = []
    for number, device in enumerate(tf.config.get_visible_devices("GPU")[:devices]):
        unclaimed = _unclaimed(int(device.name.rpartition(":")[2]))
        use = tf.config.experimental.get_memory_info(f"GPU:{number}")
        free.append(use["peak"] - use["current"] + (unclaimed or SMALL_GPU_BYTES))
    return min(free)


def gpu_memory_is_known() -> bool:
    if keras.backend.backend() == "jax":
        import jax

        device = jax.local_devices()[0]
        told = "bytes_limit" in (device.memory_stats() or {})
        return told or _unclaimed(device.local_hardware_id) is not None
    return _unclaimed(0) is not None


def _unclaimed(number: int) -> int | None:
    """The driver knows what other programs hold, which the backends do not."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    card = visible.split(",")[number].strip() if visible else str(number)
    mebibytes = [m for m in ask_nvidia("memory.free", "--id", card) if m.isdigit()]
    return max(int(mebibytes[0]) << 20, 1) if mebibytes else None


def _free_to_jax(use: dict[str, int], unclaimed: int | None) -> int:
    limit = use.get("bytes_limit", unclaimed or SMALL_GPU_BYTES)
    reachable = limit if unclaimed is None else unclaimed + use.get("pool_bytes", 0)
    return min(reachable, limit) - use.get("bytes_in_use", 0)
