"""The hardware and the versions that a figure was measured with."""

import platform
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

from gpuseg import backends
from gpuseg.runtime import threads

_PACKAGES = ("gpuseg", "numpy", "numba", "cupy", "av", "dpm", "higra", "opencv", "scikit-image")


def describe() -> dict[str, Any]:
    gpu = backends.status()
    versions = {package.name: package.version for package in metadata.distributions()}
    return {
        "processor": _processor(),
        "cores": threads.cores(),
        "memory_bytes": psutil.virtual_memory().total,
        "gpu": gpu.device if gpu.usable else None,
        "system": platform.platform(),
        "python": platform.python_version(),
        "packages": {name: versions[name] for name in sorted(versions) if name.lower().startswith(_PACKAGES)},
    }


def summary(machine: dict[str, Any]) -> str:
    return f"{machine['processor']}, {machine['cores']} cores, {machine['gpu'] or 'no GPU'}"


def _processor() -> str:
    listing = Path("/proc/cpuinfo")  # `platform` names the model everywhere but on Linux
    lines = listing.read_text().splitlines() if listing.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(models, platform.processor() or platform.machine())
