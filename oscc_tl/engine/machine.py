"""What the operating system and NVIDIA's driver say is here, whether or not a backend uses it."""

import platform
import shutil
import subprocess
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


def ask_nvidia(field: str, *options: str) -> list[str]:
    """One answer for each card, or none where no working driver is installed."""
    # WSL2 keeps the program in a folder that only login shells have on their path.
    program = shutil.which("nvidia-smi") or shutil.which("nvidia-smi", path="/usr/lib/wsl/lib")
    if not program:
        return []
    query = [program, f"--query-gpu={field}", "--format=csv,noheader,nounits", *options]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    return [line.strip() for line in answer.stdout.splitlines()] if answer.returncode == 0 else []


def nvidia_card_plugged_in() -> bool:
    return any(
        (device / "vendor").read_text().startswith(_NVIDIA_VENDOR)
        and (device / "class").read_text().startswith(_DISPLAY_CLASS)
        for device in PCI_DEVICES.glob("*")
    )
