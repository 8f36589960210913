"""Show how a job goes: a line for each file, the phases of a picture in slabs, and the frames of a clip."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from time import perf_counter
from typing import Any, NamedTuple

from gpuseg.cli import terminal
from gpuseg.jobs.job import Outcome

# Between lines, where there is no terminal to draw a bar on.
_SECONDS_IN_A_PHASE = 10
_SECONDS_IN_A_CLIP = 5

_MOST_LISTED = 6  # in a line; the report has them all
_RULES = {"exact": "exact masks", "strokes": "strokes"}


class Display(NamedTuple):
    """What to call as a job goes on."""

    outcome: Callable[[Outcome, int], None]  # with the count so far
    phase: Callable[[str, str, float], None]  # with a file, a phase and the share that is done
    frames: Callable[[str, int, int | None], None]  # with a clip, its frames so far, and all of them if that is known


@contextmanager
def showing_files(total: int | None) -> Iterator[Display]:
    """`total` is the number of inputs, or None for a lone one."""
    bars: dict[str | None, Any] = {}  # by file, and one for the whole job
    last_lines: dict[str, tuple[str, float]] = {}
    first_frames: dict[str, tuple[int, float]] = {}  # by clip: the count when this run came to it, and the time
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
        if outcome.error is None or outcome.outputs:  # a damaged clip has both
            terminal.progress(f"[{done}/{total}] " * (total is not None) + _describe(outcome))
            for flags, regions in outcome.details.get("panels", {}).items():
                terminal.progress(f"  {flags}: {terminal.count(regions, 'region')}")
        if outcome.error is not None:
            terminal.error(f"{outcome.input}: {outcome.error}")
        if interactive and total:
            draw(None, f"{done}/{total}", done / total)

    def show_phase(name: str, phase: str, done: float) -> None:
        last_phase, when = last_lines.get(name, ("", 0))
        if interactive:
            draw(name, f"{name}: {phase}", done)
        elif phase != last_phase or perf_counter() > when + _SECONDS_IN_A_PHASE:
            last_lines[name] = phase, perf_counter()
            terminal.progress(f"{name}: {phase}" + f", {done:.0%}" * (phase == last_phase))

    def show_frames(name: str, done: int, frames: int | None) -> None:
        now = perf_counter()
        if name not in first_frames or done <= first_frames[name][0]:  # a clip may be read twice
            first_frames[name] = done, now
            last_lines[name] = "", now
        first, begun = first_frames[name]
        line = f"{name}: " * (total is not None) + f"frame {done:,}"
        line += f" of {max(frames, done):,}" if frames else ""
        line += f", {(done - first) / (now - begun):.1f} frames/s" if now > begun else ""
        if interactive:
            draw(name, line, min(done / frames, 1) if frames else 0)
        elif now - last_lines[name][1] >= _SECONDS_IN_A_CLIP:
            last_lines[name] = "", now
            terminal.progress(line)

    with stack:
        if interactive and total:
            draw(None, f"0/{total}", 0)
        yield Display(show, show_phase, show_frames)


def _new_bars() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    columns = BarColumn(), TextColumn("{task.description}", markup=False), TimeRemainingColumn()
    redirect = sys.stderr is not None and sys.stderr.isatty()  # warnings that go to a file must stay there
    return Progress(*columns, console=Console(), transient=True, redirect_stderr=redirect)


def _describe(outcome: Outcome) -> str:
    if outcome.status == "skipped":
        return f"{outcome.input}: skipped, as it is already done"
    details = outcome.details
    settings = [
        *_of_objects(details),
        *terminal.settings(details),
        *terminal.alignments(details),
        *_of_following(details),
    ]
    if "frames" in details:
        facts = [*_of_a_clip(details), *settings]
    else:
        facts = [*_of_a_picture(details), *settings, f"{outcome.seconds:.2f} s on {details['backend']}"]
    return f"{outcome.input}: {', '.join(facts)} -> {', '.join(outcome.outputs)}"


def _of_a_picture(details: dict[str, Any]) -> list[str]:
    facts = [f"axes {details['axes']}", "x".join(map(str, details["shape"]))]
    if "stack" in details:
        facts.insert(0, f"a stack of {terminal.count(len(details['stack']), 'file')}")
    noun = "object" if "bright" in details else "region"
    return facts if details.get("regions") is None else [*facts, terminal.count(details["regions"], noun)]


def _of_objects(details: dict[str, Any]) -> list[str]:
    """What `gpuseg objects` chose, as its options would take it."""
    if "bright" not in details:
        return []
    if None in (details["bright"], details["scale"], details["min_size"], details["max_size"]):
        return ["nothing but noise"]
    polarity = "bright" if details["bright"] else "dark"
    return [polarity, f"scale {details['scale']:g}", f"sizes {details['min_size']} to {details['max_size']}"]


def _of_a_clip(details: dict[str, Any]) -> list[str]:
    resumed = details["resumed_frames"]
    new = details["frames"] - resumed
    seconds = details["working_seconds"]
    facts = [
        f"{terminal.count(new, 'frame')} in {seconds:.1f} s on {details['backend']}",
        f"{new / seconds:.1f} frames/s",
    ]
    return [*facts, f"after {resumed:,} from an earlier run"] if resumed else facts


def _of_following(details: dict[str, Any]) -> list[str]:
    """How the markers were taken, and where a correction may be needed."""
    rules = Counter(mark["rule"] for mark in details.get("markers", ()))
    facts = [f"{terminal.count(frames, 'frame')} marked by {_RULES[rule]}" for rule, frames in rules.items()]
    if cuts := details.get("scene_cuts"):
        facts.append(f"scene cut at {_listed([str(frame) for frame in cuts])}")
    lost: dict[int, list[str]] = {}
    for run in details.get("lost", ()):
        lost.setdefault(run["label"], []).append(str(run["first"]) + f"-{run['last']}" * (run["last"] > run["first"]))
    facts += [f"object {label} lost in {_listed(runs)}" for label, runs in sorted(lost.items())[:_MOST_LISTED]]
    return facts + [f"{len(lost) - _MOST_LISTED:,} more objects lost"] * (len(lost) > _MOST_LISTED)


def _listed(frames: list[str]) -> str:
    return " ".join(frames[:_MOST_LISTED]) + " ..." * (len(frames) > _MOST_LISTED)
