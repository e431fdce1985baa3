"""The one record of the hardware, and every choice that depends on it."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

import keras

from oscc_tl.engine.machine import cpu_flags
from oscc_tl.engine.memory import free_gpu_bytes, free_host_bytes, gpu_memory_is_known
from oscc_tl.messages.errors import UserError
from oscc_tl.messages.words import counted
from oscc_tl.process.parallel import usable_cores

Kind = Literal["cpu", "nvidia", "amd", "apple", "tpu"]
# A larger batch only overflows a CPU's caches.
LARGEST_CPU_BATCH = 16
# The numbers in a batch. Smaller work on a CPU does not repay the seconds that compiling takes.
XLA_REPAID_FROM = 1 << 18
# Instinct cards from the MI100 on, and Radeons from the 7000 series on.
_AMD_WITH_BFLOAT16 = r"gfx(908|90a|9[45]\w|1[1-9]\w\w)"


def on_jax() -> bool:
    return keras.backend.backend() == "jax"


@dataclass(frozen=True)
class Hardware:
    kind: Kind
    name: str
    # NVIDIA's compute capability ("7.5"), AMD's target ("gfx942"), or a CPU's instruction sets.
    architecture: str = ""
    # The bytes free on the fullest of the first N devices, at the moment of asking.
    free_bytes: Callable[[int], int] = field(default=lambda _: free_host_bytes(), repr=False)
    # False where those bytes are a cautious guess.
    memory_is_known: Callable[[], bool] = field(default=lambda: True, repr=False)

    @property
    def accelerated(self) -> bool:
        return self.kind != "cpu"

    @property
    def precision(self) -> str:
        """The fastest arithmetic for training."""
        if self.kind == "nvidia":
            major = int(self.architecture.partition(".")[0])
            return "bfloat16" if major >= 8 else "float16" if major == 7 else "float32"
        halved = {
            "cpu": re.search("avx512_bf16|amx_bf16", self.architecture) and not on_jax(),
            "amd": re.match(_AMD_WITH_BFLOAT16, self.architecture),
            "apple": False,
            "tpu": True,
        }
        return "bfloat16" if halved[self.kind] else "float32"

    @property
    def half_precisions(self) -> list[str]:
        """Those that it is built for. A frozen network gets the first, the closest to float32."""
        if self.precision == "float32":
            return []
        if self.kind in ("nvidia", "amd") and self.precision != "float16":
            return ["float16", self.precision]
        return [self.precision]

    @property
    def onednn(self) -> bool:
        """Whether networks run on the kernels of TensorFlow's CPU library."""
        return self.kind == "cpu" and not on_jax()

    def uses_xla(self, *, elementwise_numbers: int = 0, devices: int = 1) -> bool:
        """On a CPU, XLA is slower than oneDNN at convolutions, so only elementwise work gets it.

        TensorFlow has no XLA for Apple's Metal, nor for a step that `MirroredStrategy` shares.
        """
        if on_jax():
            return True
        repays = self.accelerated or elementwise_numbers >= XLA_REPAID_FROM
        return repays and self.kind != "apple" and devices == 1

    def loops_steps(self, feed: str, devices: int) -> bool:
        """Whether many steps run as one loop. On a GPU the host's dispatch costs more than one."""
        if on_jax():
            # Keras stacks a loop's batches in memory, which only row numbers can afford.
            return self.accelerated and feed == "resident"
        # `MirroredStrategy` cannot merge gradients inside a loop.
        return self.accelerated and devices == 1

    def augments_in_pipeline(self, feed: str) -> bool:
        """tf.data runs on the host, and cannot run Keras's layers on JAX."""
        return feed == "stream" and not self.accelerated and not on_jax()

    def inference_batch(self, batch_size: int) -> int:
        """Images at once for scoring and frozen layers."""
        most = batch_size if self.accelerated else min(batch_size, LARGEST_CPU_BATCH)
        # oneDNN has a slow kernel for a single input: see `CpuModel`.
        return max(most, 2 if self.onednn else 1)


def gpu_record(name: str, architecture: str) -> Hardware:
    """The record of a GPU, from the name and the architecture that its backend reports."""
    kind: Kind = "amd"
    if re.fullmatch(r"\d+\.\d+", architecture):
        kind = "nvidia"
    elif re.search("metal|apple", name, re.IGNORECASE):
        # Its memory is the host's.
        return Hardware("apple", name)
    elif "TPU" in name:
        kind = "tpu"
    return Hardware(kind, name, architecture, free_gpu_bytes, gpu_memory_is_known)


@cache
def _found() -> Hardware:
    if on_jax():
        import jax

        device = jax.local_devices()[0]
        if device.platform != "cpu":
            return gpu_record(device.device_kind, getattr(device, "compute_capability", ""))
    else:
        import tensorflow as tf

        for device in tf.config.get_visible_devices("GPU"):
            details = tf.config.experimental.get_device_details(device)
            capability = ".".join(map(str, details.get("compute_capability", ())))
            return gpu_record(details.get("device_name", "GPU"), capability)
    cores = usable_cores()
    return Hardware("cpu", f"CPU, {counted(cores, 'core')}", cpu_flags())


_handed_in: list[Hardware] = []


def current_hardware() -> Hardware:
    return _handed_in[-1] if _handed_in else _found()


@contextmanager
def planning_for(hardware: Hardware) -> Iterator[None]:
    """Make the choices that `hardware` calls for, and run them on the devices that are here."""
    _handed_in.append(hardware)
    try:
        yield
    finally:
        _handed_in.pop()


def is_out_of_memory(error: Exception) -> bool:
    exhausted = "RESOURCE_EXHAUSTED" in str(error) or "ResourceExhausted" in type(error).__name__
    return exhausted or isinstance(error, MemoryError)


@contextmanager
def memory_advice(cure: str) -> Iterator[None]:
    """Turn either backend's out-of-memory error into a message that ends with `cure`."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            raise UserError(f"The {current_hardware().name} ran out of memory. {cure}") from error
        raise
