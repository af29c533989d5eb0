"""Detects whether this computer is a Jetson."""

import platform
import re
from contextlib import suppress
from pathlib import Path


def on_jetson(root: Path = Path("/")) -> bool:
    """Any one sign is enough: a custom kernel can have any name, and a container hides the device tree."""
    if re.search("tegra|l4t", platform.release(), re.IGNORECASE):  # NVIDIA's kernels, and Yocto's
        return True
    for name in ("sys/devices/soc0/family", "proc/device-tree/compatible"):
        with suppress(OSError):
            if re.search(rb"\btegra", (root / name).read_bytes(), re.IGNORECASE):
                return True
    return (root / "etc/nv_tegra_release").exists()
