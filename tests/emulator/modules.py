"""Build the real .cu files as C++, and launch them as CuPy would."""

import ctypes
import hashlib
import itertools
import os
import re
import subprocess
import tempfile
import threading
from functools import cache
from pathlib import Path

import numpy as np

from tests.emulator import arrays

HERE = Path(__file__).parent
BUILDS = HERE.parents[1] / "build" / "emulator"
SANITIZERS = [
    "-fsanitize=kernel-address,signed-integer-overflow,integer-divide-by-zero,shift-exponent,bounds,alignment",
    "--param=asan-instrumentation-with-call-threshold=0",
    "--param=asan-stack=0",
    "--param=asan-globals=0",
    "-fno-sanitize-address-use-after-scope",
]

seeds = itertools.count(1)  # one for each launch
capture = threading.local()  # `launches` is a list while the thread records a graph
_one_at_a_time = threading.RLock()


class KernelFault(AssertionError):
    pass


class Parameter(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int) for name in ("kind", "size", "target_size")]


class Entry(ctypes.Structure):
    _fields_ = [("call", ctypes.c_void_p), ("parameters", ctypes.POINTER(Parameter))]


@cache
def build(source, *flags):
    headers = b"".join(path.read_bytes() for path in sorted(HERE.glob("*.h")))
    library = BUILDS / f"{hashlib.sha256(repr((source, flags, headers)).encode()).hexdigest()[:20]}.so"
    if not library.exists():
        BUILDS.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILDS) as folder:
            command = ["g++", "-std=c++17", "-O1", "-fPIC", "-U_FORTIFY_SOURCE", "-ffp-contract=off", f"-I{HERE}"]
            command += ["-fno-strict-aliasing", "-fno-gnu-unique", "-fno-semantic-interposition", *flags]
            subprocess.run([*command, "-c", "-xc++", "-", "-o", f"{folder}/o"], input=source, text=True, check=True)
            subprocess.run(["g++", "-shared", f"{folder}/o", "-o", f"{folder}/so"], check=True)
            Path(folder, "so").replace(library)
    return library


@cache
def engine():
    library = ctypes.CDLL(build((HERE / "engine.cpp").read_text(), "-O2"), os.RTLD_GLOBAL)
    library.launch.restype = ctypes.c_char_p
    return library


class RawModule:
    def __init__(self, *, code, options=()):
        self.code, self.flags = code, [option for option in options if option[:2] in ("-D", "-I")]

    def get_function(self, name):
        names = re.findall(r"(?:^KERNEL|__global__ void)\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)\(", self.code, re.M)
        exports = "".join(f"EXPORT({kernel})\n" for kernel in names)
        touch = '__shared__ volatile char anchor;\nextern "C" void allocate_shared() { anchor = 0; }\n'
        touch = touch.replace("void", '__attribute__((no_sanitize("kernel-address"))) void')
        with _one_at_a_time:
            engine()
            source = f'#include "cuda.h"\n#line 1\n{self.code}\n{exports}{touch}'
            library = ctypes.CDLL(build(source, *self.flags, *SANITIZERS, "-fvisibility-inlines-hidden"))
        getter = getattr(library, f"entry_{name}")
        getter.restype = Entry
        return Kernel(name, library, getter())


class Kernel:
    def __init__(self, name, library, entry):
        self.name, self.library, self.entry = name, library, entry
        self.parameters = list(itertools.takewhile(lambda parameter: parameter.kind, entry.parameters))

    def __call__(self, grid, block, arguments):
        if getattr(capture, "launches", None) is not None:
            return capture.launches.append(lambda: self(grid, block, arguments))
        sizes = [*(*grid, 1, 1)[:3], *(*block, 1, 1)[:3]]
        assert min(sizes) > 0 and max(sizes[1:3]) <= 65535 and np.prod(block) <= 1024, f"bad launch {grid} x {block}"
        assert len(arguments) == len(self.parameters), f"{self.name} takes {len(self.parameters)} arguments"
        values, spans = [], []
        for place, (argument, parameter) in enumerate(zip(arguments, self.parameters, strict=True)):
            values.append(marshal(argument, parameter, spans, f"argument {place} of {self.name}"))
        addresses = np.array([value.ctypes.data for value in values], np.uint64)
        spans += [np.lib.array_utils.byte_bounds(value) for value in (*values, addresses)]
        tables = addresses, np.array(sizes, np.uint32), np.array(spans, np.uint64)
        with _one_at_a_time:
            self.library.allocate_shared()
            pointers = [ctypes.c_void_p(table.ctypes.data) for table in tables]
            fault = engine().launch(ctypes.c_void_p(self.entry.call), *pointers, len(spans), next(seeds))
        if fault:
            raise KernelFault(f"{self.name}: {fault.decode()}")


def marshal(argument, parameter, spans, where):
    """CuPy passes anything without a word. Here a mismatch fails."""
    if argument is None or isinstance(argument, arrays.ndarray):
        assert chr(parameter.kind) == "p", f"{where} is no pointer"
        if argument is None:
            return np.zeros(1, np.uint64)
        argument.check_device()
        assert argument.flags.c_contiguous, f"{where} is not contiguous"
        assert parameter.target_size in (0, argument.itemsize), f"{where} points to another type than {argument.dtype}"
        spans.append((argument.data.ptr, argument.data.ptr + argument.nbytes))
        if parameter.target_size == 0 and argument.dtype == np.int64:  # a struct, which may hold pointers
            spans += arrays.allocations_in(argument)
        return np.array([argument.data.ptr], np.uint64)
    value = np.array(argument)
    assert value.size == 1, f"{where} is a host array"
    kind = {"u": "i", "b": "i"}.get(value.dtype.kind, value.dtype.kind)
    assert (kind, value.nbytes) == (chr(parameter.kind), parameter.size), f"{where} is not {value.dtype}"
    return value
