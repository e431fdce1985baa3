"""What the operating system says is here, whether or not a backend uses it."""

import platform
from pathlib import Path

PCI_DEVICES = Path("/sys/bus/pci/devices")
# AMD's driver makes this file for computing.
AMD_COMPUTE = Path("/dev/kfd")
_NVIDIA_VENDOR, _DISPLAY_CLASS = "0x10de", "0x03"


def cpu_flags() -> str:
    """The CPU's instruction sets, where Linux lists them."""
    description = Path("/proc/cpuinfo")
    lines = description.read_text().splitlines() if description.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith("flags")), "")


def int8_is_faster() -> bool:
    """The gain is known only on x86. On Arm the engine may compute it in floats."""
    return platform.machine() in ("x86_64", "AMD64")


def nvidia_card_plugged_in() -> bool:
    return any(
        (device / "vendor").read_text().startswith(_NVIDIA_VENDOR)
        and (device / "class").read_text().startswith(_DISPLAY_CLASS)
        for device in PCI_DEVICES.glob("*")
    )
