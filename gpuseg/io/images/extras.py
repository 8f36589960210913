"""Import a library that only `gpuseg[bio]` installs, or say how to get it."""

from importlib import import_module
from typing import Any

from gpuseg.errors import InputError


def bio(module: str, format_name: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f"reading {format_name} needs {module}: pip install 'gpuseg[bio]'") from error
