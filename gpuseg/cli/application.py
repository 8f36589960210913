"""Parse the arguments, and turn whatever a user can cause into one line on standard error."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from importlib import import_module
from inspect import signature
from typing import Annotated

import typer

from gpuseg.cli import COMMANDS, addresses, terminal
from gpuseg.errors import BackendError, InputError
from gpuseg.jobs import faults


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


def _is_job(name: str) -> bool:
    return name in COMMANDS and "resume" in signature(import_module(f"gpuseg.cli.{name}").command).parameters


def run(arguments: Sequence[str] | None) -> int:
    typed = sys.argv[1:] if arguments is None else arguments
    with ExitStack() as stack:  # which outlasts the last message, since that may name an address
        try:
            with terminal.plain_warnings():
                words = addresses.as_paths(typed, bool(typed) and _is_job(typed[0]), stack)
                return _application()(words, prog_name="gpuseg", standalone_mode=False) or 0
        except typer.TyperException as error:
            terminal.error(" ".join(error.format_message().split()))
            return faults.BAD_INPUT
        except (InputError, BackendError, OSError, MemoryError) as error:
            terminal.error(faults.explain(error))
            return faults.exit_status(error)
        finally:
            terminal.set_quiet(False)
