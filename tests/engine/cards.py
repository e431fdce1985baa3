"""The records of three generations of GPU."""

from dataclasses import replace

from oscc_tl.engine.hardware import gpu_record


def _card(name, capability, gigabytes):
    memory = {"free_bytes": lambda _: (gigabytes or 4) << 30, "memory_is_known": lambda: gigabytes}
    return replace(gpu_record(name, capability), **memory)


H100 = _card("NVIDIA H100 80GB HBM3", "9.0", 80)
MIG = _card("NVIDIA H100 80GB HBM3 MIG 3g.40gb", "9.0", None)
T4 = _card("Tesla T4", "7.5", 15)
P5200 = _card("Quadro P5200", "6.1", 16)
