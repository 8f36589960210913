"""Show how a job goes: a line for each file, and the phases of a picture in bands."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from time import monotonic
from typing import Any

from gpuseg.cli import terminal
from gpuseg.jobs.job import Outcome

_SECONDS_BETWEEN_LINES = 10  # within a phase, where there is no terminal to draw a bar on


@contextmanager
def showing(total: int | None) -> Iterator[tuple[Callable[[Outcome, int], None], Callable[[str, str, float], None]]]:
    """What to call with each outcome and the count so far; and with a file, a phase and the share that is done."""
    bars: dict[str | None, Any] = {}  # by file, and one for the whole job
    last_lines: dict[str, tuple[str, float]] = {}
    interactive, stack = terminal.is_interactive(), ExitStack()

    @cache
    def display() -> Any:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

        columns = BarColumn(), TextColumn("{task.description}", markup=False), TimeRemainingColumn()
        live = Progress(*columns, console=Console(), transient=True, redirect_stderr=sys.stderr.isatty())
        return stack.enter_context(live)

    def draw(name: str | None, text: str, done: float) -> None:
        if name not in bars:
            bars[name] = display().add_task("", total=1)
        if not done:
            display().reset(bars[name])
        display().update(bars[name], description=terminal.printable(text), completed=done)

    def show(outcome: Outcome, done: int) -> None:
        if outcome.input in bars:
            display().remove_task(bars.pop(outcome.input))
        if outcome.error is not None:
            terminal.error(f"{outcome.input}: {outcome.error}")
        else:
            terminal.say(f"[{done}/{total}] " * (total is not None) + _describe(outcome))
        if interactive and total:
            draw(None, f"{done}/{total}", done / total)

    def show_phase(name: str, phase: str, done: float) -> None:
        last_phase, when = last_lines.get(name, ("", 0))
        if interactive:
            draw(name, f"{name}: {phase}", done)
        elif phase != last_phase or monotonic() > when + _SECONDS_BETWEEN_LINES:
            last_lines[name] = phase, monotonic()
            terminal.say(f"{name}: {phase}" + f", {done:.0%}" * (phase == last_phase))

    with stack:
        if interactive and total:
            draw(None, f"0/{total}", 0)
        yield show, show_phase


def _describe(outcome: Outcome) -> str:
    if outcome.status == "skipped":
        return f"{outcome.input}: skipped, as it is done already"
    details = outcome.details
    facts = [f"axes {details['axes']}", "x".join(map(str, details["shape"]))]
    if details.get("regions") is not None:
        facts.append(terminal.count(details["regions"], "region"))
    facts += terminal.settings(details)
    facts.append(f"{outcome.seconds:.2f} s on {details['backend']}")
    return f"{outcome.input}: {', '.join(facts)} -> {', '.join(outcome.outputs)}"
