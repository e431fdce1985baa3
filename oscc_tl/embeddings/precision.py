"""The precision in which a frozen network computes, on the hardware that is here."""

from oscc_tl.engine.cpu_engine import engine_version, prefers_bfloat16
from oscc_tl.engine.hardware import current_hardware
from oscc_tl.messages.errors import UserError
from oscc_tl.models.network import Network

# A smaller network waits for its images, not its arithmetic. MobileNet at 224 px is above it.
HALVED_FROM = 1e11


def work_of(network: Network) -> int:
    """A rough measure of one image's cost: weights × pixels."""
    return max(network.backbone.count_params(), 1) * network.record.image_size**2


def planned_precision(asked: str, network: Network, on_cluster: bool) -> str:
    """A cluster's workers may differ from this machine, and from each other."""
    if on_cluster and asked != "int8":
        return "float32" if asked == "auto" else asked
    return frozen_precision(asked, network)


def frozen_precision(asked: str, network: Network | None = None) -> str:
    """Where the hardware lacks the half precision asked for, float32 is the nearest to it."""
    hardware = current_hardware()
    if asked == "int8":
        if not engine_version():
            raise UserError("int8 needs TensorFlow and OpenVINO. Pass --backend tensorflow.")
        return asked
    if asked == "float32" or (asked == "auto" and network and work_of(network) < HALVED_FROM):
        return "float32"
    halves = hardware.half_precisions
    if not (hardware.accelerated or hardware.architecture) and engine_version():
        # Only Linux lists a processor's instructions.
        halves = ["bfloat16"] if prefers_bfloat16() else []
    return next((half for half in halves if asked in ("auto", half)), "float32")
