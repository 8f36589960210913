"""`gpuseg info`"""

from gpuseg.cli import terminal


def command() -> None:
    """Say which back end will run, and why."""
    import platform
    from importlib.metadata import version

    from gpuseg import backends
    from gpuseg.data import limits
    from gpuseg.runtime import threads
    from gpuseg.runtime.jit import caching

    status = backends.status()
    if status.usable:
        choice = f"cuda, on {status.device}"
        why = f"{status.reason}; pictures under {backends.SMALLEST_GPU_PICTURE:,} pixels are quicker on the CPU"
    else:
        choice = "cpu"
        why = status.reason
    libraries = ", ".join(f"{name} {version(name)}" for name in ("gpuseg", "numpy", "numba"))
    facts = {
        "back end": choice,
        "why": why,
        "cores": threads.cores(),
        "compiled": caching.folders().written
        or "anew by each run; set NUMBA_CACHE_DIR to a folder that can be written",
        "limits": f"{limits.MAX_PIXELS:,} pixels a picture or volume, or {limits.MAX_PIXELS_IN_SLABS:,} in slabs; "
        f"{limits.MAX_CHANNELS:,} channels",
        "versions": f"{libraries}, Python {platform.python_version()}",
    }
    for name, fact in facts.items():
        terminal.say(f"{name + ':':<10}{fact}")
