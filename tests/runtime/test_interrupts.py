"""Signals, each in a process of its own."""

import signal
import subprocess
import sys
from pathlib import Path
from textwrap import dedent, indent

import pytest

SCRIPT = """
import ctypes, os, signal, sys, threading, time
from pathlib import Path
sys.path.append({root!r})
from gpuseg.runtime import interrupts
signal.signal(signal.SIGINT, signal.default_int_handler)
interrupts.GRACE_SECONDS = {grace}
def send():
    os.kill(os.getpid(), {sent})
def command():
    try:
{body}
        time.sleep(60)
    finally:
        print("unwound", flush=True)
sys.exit(interrupts.run(command, True))
"""


@pytest.fixture(params=[signal.SIGINT, signal.SIGTERM], ids=lambda sent: sent.name)
def printed(request, tmp_path):
    """Run a command's body, which must end quietly with the signal's status."""

    def run(body, grace=60):
        root, body = str(Path(__file__).parents[2]), indent(dedent(body), " " * 8)
        code = SCRIPT.format(root=root, grace=grace, sent=int(request.param), body=body)
        done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, timeout=30)
        assert (done.returncode, done.stderr) == (128 + request.param, "")
        return done.stdout.split()

    return run


def test_a_call_that_never_returns_is_abandoned_and_its_files_are_removed(printed, tmp_path):
    body = """
        from gpuseg.io.staging import Staging
        (staging := Staging(Path("a"))).take()
        (staging.folder / "half").touch()
        mutex = ctypes.create_string_buffer(64)
        ctypes.CDLL(None).pthread_mutex_lock(mutex)
        threading.Timer(0.3, send).start()
        ctypes.CDLL(None).pthread_mutex_lock(mutex)
    """
    assert printed(body, grace=0.1) == []
    assert not list(tmp_path.iterdir())


def test_a_signal_waits_for_an_import_that_would_swallow_it(printed, tmp_path):
    module = "import __main__, time\ntry:\n __main__.send(); time.sleep(0.05); print('whole')\nexcept: pass"
    (tmp_path / "careless.py").write_text(module)
    assert printed("import careless") == ["whole", "unwound"]


def test_a_signal_waits_for_an_unbroken_function(printed):
    assert printed("interrupts.unbroken(lambda: (send(), time.sleep(0.05), print('whole')))()") == ["whole", "unwound"]


def test_a_signal_that_is_lost_in_a_finaliser_comes_again(printed):
    assert printed('type("Lossy", (), {"__del__": lambda _: (send(), time.sleep(1))})()') == ["unwound"]


def test_an_interrupt_that_becomes_another_error_is_still_an_interrupt(printed):
    assert printed("try: send(); time.sleep(60)\nexcept BaseException: raise ValueError") == ["unwound"]


def test_a_child_s_signal_is_not_the_parent_s(printed):
    body = """
        import warnings; warnings.simplefilter("ignore", DeprecationWarning)  # of forking beside a thread
        if not os.fork():
            send(); time.sleep(60)
        os.wait(); time.sleep(0.1); print("alive"); send()
    """
    assert printed(body) == ["alive", "unwound"]


def test_signals_are_watched_before_anything_slow_is_imported():
    code = "import sys, gpuseg.cli; sys.exit('typer' in sys.modules or 'numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2]).returncode == 0
