"""A device array over NumPy, as strict as CuPy's: it neither mixes with host arrays nor turns into one."""

import threading
import weakref
from functools import cached_property, partial
from types import SimpleNamespace

import numpy as np

OPERATORS = """
    add sub mul matmul truediv floordiv mod pow and or xor lshift rshift radd rsub rmul rtruediv rfloordiv rand ror
    iadd isub imul ifloordiv iand ior ixor ilshift lt le gt ge eq ne neg abs invert
    getitem setitem len iter int float bool
"""
MEMBERS = """
    T all any argmax argmin argsort astype clip copy cumsum dtype fill flags item itemsize max mean min nbytes ndim
    nonzero partition ravel repeat reshape shape size sort squeeze strides sum take tolist transpose view
"""

_allocations = weakref.WeakValueDictionary()
_thread = threading.local()
contexts = set()  # the devices that have one


class OutOfMemoryError(MemoryError):
    pass


def set_device(number):
    """As since CUDA 12, this creates the device's context."""
    _thread.device = number
    contexts.add(number)


def get_device():
    return getattr(_thread, "device", 0)


def current_context():
    return int(hasattr(_thread, "device"))


class Device:
    """As CuPy's, it goes back on leaving."""

    def __init__(self, number):
        self.id = number

    def __enter__(self):
        self.before = get_device()
        set_device(self.id)
        return self

    def __exit__(self, *_error):
        set_device(self.before)


class ndarray:
    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, memory):
        self._memory, self.device = memory, Device(get_device())
        if memory.flags.c_contiguous:
            _allocations[id(self)] = self

    @cached_property
    def data(self):
        return SimpleNamespace(ptr=self._memory.ctypes.data)

    def __array__(self, *_arguments, **_options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __dlpack_device__(self):
        return 2, self.device.id

    def __getattr__(self, name):
        if name not in MEMBERS.split():
            raise AttributeError(name)
        member = getattr(self._memory, name)
        return partial(on_device(getattr(np.ndarray, name)), self) if callable(member) else self.placed(wrap(member))

    def placed(self, view):
        """A view lies where its base does. Anything new is computed, which takes the array's own device."""
        if isinstance(view, ndarray) and np.may_share_memory(view._memory, self._memory):
            view.device = self.device
        elif isinstance(view, ndarray) and view.size:
            self.check_device()
        return view

    def check_device(self):
        """Even where CuPy allows work from another device, it queues it on a stream that does not wait for this one."""
        assert self.device.id == get_device(), f"an array of GPU {self.device.id} is used on GPU {get_device()}"

    def set(self, source):
        assert source.shape == self.shape and source.dtype == self.dtype and self.flags.c_contiguous
        self._memory[...] = source

    def get(self, out=None, blocking=True):
        self.check_device()
        if out is None:
            out = np.empty(self.shape, self.dtype)
        assert out.shape == self.shape and out.dtype == self.dtype and out.flags.c_contiguous
        scribble(out)
        downloads().append((out, self._memory.copy()))
        if blocking:
            finish_downloads()
        return out


def downloads():
    """Copies that are queued, and arrive only when the thread waits for them."""
    return _thread.__dict__.setdefault("downloads", [])


def finish_downloads():
    while downloads():
        out, source = downloads().pop(0)
        out[...] = source


def scribble(memory):
    memory.reshape(-1).view(np.uint8)[:] = 0xB7
    return memory


def allocations_in(struct):
    """The spans of the arrays that its words point to."""
    addresses = set(struct._memory.ravel().tolist())
    arrays = [array for reference in _allocations.valuerefs() if (array := reference()) is not None]
    return [(start, start + array._memory.nbytes) for array in arrays if (start := array.data.ptr) in addresses]


def wrap(value):
    if isinstance(value, np.ndarray | np.generic):
        return ndarray(np.asarray(value))
    return type(value)(map(wrap, value)) if type(value) in (tuple, list) else value


def unwrap(value):
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if type(value) in (tuple, list):
        return type(value)(map(unwrap, value))
    return value._memory if isinstance(value, ndarray) else value


def on_device(function):
    def call(*arguments, **options):
        result = wrap(function(*unwrap(arguments), **{name: unwrap(value) for name, value in options.items()}))
        return arguments[0].placed(result) if arguments and isinstance(arguments[0], ndarray) else result

    return call


for _name in OPERATORS.split():
    setattr(ndarray, f"__{_name}__", on_device(getattr(np.ndarray, f"__{_name}__")))
ndarray.__iter__ = lambda self: map(wrap, self._memory)
