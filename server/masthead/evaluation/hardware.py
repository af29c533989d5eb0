"""Names the machine that a figure was measured on."""

import platform
import re
from pathlib import Path

import psutil

from masthead.engines.cores import usable_cores


def describe_hardware() -> dict[str, str | int | float]:
    cpu = re.search(r"^model name\s*: (.+)$", _read("/proc/cpuinfo"), re.MULTILINE)
    return {
        "board": _read("/proc/device-tree/model").strip("\0\n"),  # a Jetson names itself here
        "cpu": cpu[1] if cpu else platform.processor(),
        "architecture": platform.machine(),
        "cores": len(usable_cores()),
        "memory_gb": round(psutil.virtual_memory().total / 2**30, 1),
        "system": f"{platform.system()} {platform.release()}",
        "python": platform.python_version(),
    }


def _read(path: str) -> str:
    return Path(path).read_text(errors="replace") if Path(path).is_file() else ""
