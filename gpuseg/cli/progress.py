"""Show how a job goes: a line for each file, the phases of a picture in slabs, and the frames of a clip."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from time import perf_counter
from typing import Any

from gpuseg.cli import terminal
from gpuseg.jobs.job import Outcome

# Between lines, where there is no terminal to draw a bar on.
_SECONDS_IN_A_PHASE = 10
_SECONDS_IN_A_CLIP = 5


@contextmanager
def showing_files(
    total: int | None,
) -> Iterator[tuple[Callable[[Outcome, int], None], Callable[[str, str, float], None]]]:
    """What to call with each outcome and the count so far; and with a file, a phase and the share that is done."""
    bars: dict[str | None, Any] = {}  # by file, and one for the whole job
    last_lines: dict[str, tuple[str, float]] = {}
    interactive = terminal.is_interactive()
    stack = ExitStack()

    @cache
    def display() -> Any:
        return stack.enter_context(_new_bars())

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
            terminal.progress(f"[{done}/{total}] " * (total is not None) + _describe(outcome))
        if interactive and total:
            draw(None, f"{done}/{total}", done / total)

    def show_phase(name: str, phase: str, done: float) -> None:
        last_phase, when = last_lines.get(name, ("", 0))
        if interactive:
            draw(name, f"{name}: {phase}", done)
        elif phase != last_phase or perf_counter() > when + _SECONDS_IN_A_PHASE:
            last_lines[name] = phase, perf_counter()
            terminal.progress(f"{name}: {phase}" + f", {done:.0%}" * (phase == last_phase))

    with stack:
        if interactive and total:
            draw(None, f"0/{total}", 0)
        yield show, show_phase


@contextmanager
def showing_frames(skipped: int, total: int | None) -> Iterator[Callable[[], None]]:
    """What to call after each frame. The first `skipped` of the `total` were done by an earlier run."""
    bars = _new_bars()
    interactive = terminal.is_interactive()
    bar = bars.add_task("", total=total)
    done = skipped
    begun = told = perf_counter()

    def advance() -> None:
        nonlocal done, told
        done += 1
        now = perf_counter()
        rate = (done - skipped) / (now - begun)
        line = f"frame {done:,}{f' of {max(total, done):,}' if total else ''}, {rate:.1f} frames/s"
        if interactive:
            bars.update(bar, completed=done, description=line)
        elif now - told >= _SECONDS_IN_A_CLIP:
            told = now
            terminal.progress(line)

    with bars if interactive else nullcontext():
        yield advance


def _new_bars() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    columns = BarColumn(), TextColumn("{task.description}", markup=False), TimeRemainingColumn()
    redirect = sys.stderr is not None and sys.stderr.isatty()  # warnings that go to a file must stay there
    return Progress(*columns, console=Console(), transient=True, redirect_stderr=redirect)


def _describe(outcome: Outcome) -> str:
    if outcome.status == "skipped":
        return f"{outcome.input}: skipped, as it is done already"
    details = outcome.details
    facts = [f"axes {details['axes']}", "x".join(map(str, details["shape"]))]
    if details.get("regions") is not None:
        facts.append(terminal.count(details["regions"], "region"))
    facts += terminal.settings(details)
    facts += terminal.alignments(details)
    facts.append(f"{outcome.seconds:.2f} s on {details['backend']}")
    return f"{outcome.input}: {', '.join(facts)} -> {', '.join(outcome.outputs)}"
