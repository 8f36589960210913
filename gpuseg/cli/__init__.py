"""The command line. Its modules import NumPy and the engine only once a command runs, so that help comes at once."""

import atexit
import gc
import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Annotated, Any

import typer

from gpuseg.cli import terminal
from gpuseg.errors import BackendError, InputError
from gpuseg.jobs import faults

# Each is a module of this package, with a function called `command`.
COMMANDS = ("segment", "hierarchy", "score", "video", "bench", "demo", "info", "warmup")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        terminal.say(f"gpuseg {version('gpuseg')}")
        raise typer.Exit


def _root(
    context: typer.Context,
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Exact region merging for images, volumes and video, on the GPU and the CPU."""
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


def _application() -> typer.Typer:
    app = typer.Typer(
        callback=_root,
        invoke_without_command=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for name in COMMANDS:
        app.command(name)(import_module(f"gpuseg.cli.{name}").command)
    return app


class _Terminated(BaseException):
    pass


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """Let SIGTERM remove temporary files as Ctrl-C does. A container's first process would otherwise ignore it."""

    def terminate(*_: Any) -> None:
        raise _Terminated

    previous = signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Whatever a user can cause becomes one line on standard error."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # nothing here uses it, and its threads spin at start-up
    gc.set_threshold(10_000)  # loading Numba makes a great many objects, and no garbage
    atexit.register(gc.freeze)  # nor need they be searched for cycles on the way out
    try:
        with _unwinding_on_sigterm(), terminal.plain_warnings():
            return _application()(arguments, prog_name="gpuseg", standalone_mode=False) or 0
    except typer.TyperException as error:
        terminal.error(" ".join(error.format_message().split()))
        return faults.BAD_INPUT
    except (InputError, BackendError, OSError, MemoryError) as error:
        terminal.error(faults.explain(error))
        return faults.exit_status(error)
    except _Terminated:
        return 128 + signal.SIGTERM
