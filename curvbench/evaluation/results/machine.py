"""The machine that a run is on."""

import platform
import re
import sys
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

from curvbench import __version__
from curvbench.core import resources, torch_settings

_version_of = cache(metadata.version)  # It parses the package's whole description.


def versions() -> dict[str, str]:
    packages = ("numpy", "scipy", "sympy", "torch", "zarr")
    own = {"python": platform.python_version(), "curvbench": __version__}
    return own | {package: _version_of(package) for package in packages}


def hardware(device: Any = None) -> dict[str, Any]:
    """`device` is a network's torch device."""
    facts = {
        "system": platform.system(),
        "processor": _processor(),
        "cores": resources.cores(),
        "memory_bytes": resources.total_memory(),
        "device": "cpu",
    }
    if switches := torch_settings.unusual():
        facts["torch_settings"] = switches
    if device is not None:
        import torch

        facts |= {"threads": torch.get_num_threads(), "device": device.type}
        if device.type == "cuda":
            facts["device"] = torch.cuda.get_device_name(device)
            facts["peak_device_memory_bytes"] = torch.cuda.max_memory_allocated(device)
    return facts


def peak_memory() -> int:
    """The most bytes that this process has held."""
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def peak_memory_since(earlier_peak: int) -> int:
    """The new peak. If the process held more before, as in another run, what it holds now."""
    return peak if (peak := peak_memory()) > earlier_peak else psutil.Process().memory_info().rss


@cache
def _processor() -> str:
    listing = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    return name[1] if name else platform.processor() or platform.machine()
