"""End a command within seconds of Ctrl-C or SIGTERM, whatever it is doing.

Python runs a signal's handler only on the main thread, between bytecodes. So a long compiled call would delay it, and
an exception from it may be lost, or crash the process, in an import, in the compiler or in a callback. Here the
handler raises only where that is safe, and a second thread repeats the signal until it has, and keeps the deadline.
"""

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from time import monotonic
from types import CodeType, FrameType
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

GRACE_SECONDS = 3.0  # for finishing what is under way
_TIDYING_SECONDS = 1.0
_REPEAT_SECONDS = 0.02
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_UNSAFE_MODULES = ("importlib._bootstrap", "_frozen_importlib", "numba.", "llvmlite.")

# What must still be done if the work is abandoned, such as removing temporary files.
last_duties: set[Callable[[], None]] = set()
_unbroken_code: set[CodeType] = set()


def unbroken(function: Function) -> Function:
    """Mark a short function that the interrupt must wait for."""
    _unbroken_code.add(function.__code__)
    return function


def run(command: Callable[[], int], ends_process: bool) -> int:
    """The exit status of `command`, or 128 + the signal that it saw as a KeyboardInterrupt.

    If `ends_process`, the deadline also covers the interpreter's exit.
    """
    if threading.current_thread() is not threading.main_thread():
        return command()
    watch = _Watch()
    try:
        try:
            watch.start()
            status = command()
        finally:
            watch.raised = True
    except BaseException:  # on its way up, the interrupt may have become any other error
        if watch.received is None:
            raise
    finally:
        if not ends_process:
            watch.undo.close()
    if watch.received is None:
        return status
    _do_last_duties()
    return 128 + watch.received


class _Watch:
    def __init__(self) -> None:
        self.received: int | None = None
        self.raised = False
        self.undo = ExitStack()
        self._process = os.getpid()
        self._ended = threading.Event()

    @unbroken
    def start(self) -> None:
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        self.undo.callback(os.close, writer)
        self.undo.callback(self._ended.set)
        # The system's own handler writes to the pipe at once, whatever the main thread is doing.
        self.undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer, warn_on_full_buffer=False))
        for number in _SIGNALS:
            if (usual := signal.getsignal(number)) != signal.SIG_IGN:  # as a shell leaves a job in the background
                self.undo.callback(signal.signal, number, usual or signal.SIG_DFL)
                signal.signal(number, self._handle)
        self.undo.callback(setattr, sys, "unraisablehook", sys.unraisablehook)
        self._usual_hook = sys.unraisablehook
        sys.unraisablehook = self._notice_loss
        threading.Thread(target=self._keep_deadline, args=(reader,), name="gpuseg-signals", daemon=True).start()

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if os.getpid() != self._process:  # a forked child, which has nothing to tidy
            os._exit(128 + number)
        self.received = self.received or number
        if not self.raised and _is_safe(frame):
            self.raised = True
            raise KeyboardInterrupt

    def _notice_loss(self, lost: "sys.UnraisableHookArgs") -> None:
        if isinstance(lost.exc_value, KeyboardInterrupt):
            self.raised = False
        else:
            self._usual_hook(lost)

    def _keep_deadline(self, reader: int) -> None:
        while (heard := os.read(reader, 1)) and heard[0] not in _SIGNALS:
            pass
        if heard:
            self.received = self.received or heard[0]
            deadline = monotonic() + GRACE_SECONDS
            while not self._ended.wait(_REPEAT_SECONDS):
                if monotonic() > deadline:
                    tidying = threading.Thread(target=_do_last_duties, daemon=True)
                    with suppress(RuntimeError):  # the interpreter is exiting
                        tidying.start()
                        tidying.join(_TIDYING_SECONDS)
                    os._exit(128 + self.received)
                if not self.raised:
                    os.kill(self._process, self.received)
            while os.read(reader, 1 << 16):  # until nothing can write to it
                pass
        os.close(reader)


def _is_safe(frame: FrameType | None) -> bool:
    while frame is not None:
        if frame.f_code in _unbroken_code or str(frame.f_globals.get("__name__")).startswith(_UNSAFE_MODULES):
            return False
        frame = frame.f_back
    return True


def _do_last_duties() -> None:
    for duty in last_duties.copy():
        duty()


def _forget_in_child() -> None:
    last_duties.clear()
    if isinstance(getattr(signal.getsignal(signal.SIGTERM), "__self__", None), _Watch):
        signal.set_wakeup_fd(-1)  # or the child's signals would pass for the parent's


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
