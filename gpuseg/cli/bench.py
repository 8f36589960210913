"""`gpuseg bench`"""

import re
from collections.abc import Callable, Collection
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from gpuseg.cli import options, terminal
from gpuseg.data.limits import check_size
from gpuseg.errors import InputError
from gpuseg.jobs import faults

if TYPE_CHECKING:
    from gpuseg.benchmark.sweep import Row, SweepPlan

SIZES = {"720p": (720, 1280), "1080p": (1080, 1920), "1440p": (1440, 2560), "4k": (2160, 3840), "8k": (4320, 7680)}
METHODS = (
    *("srm", "stream", "bands", "follow", "hierarchy", "features", "edges", "markers", "superpixels", "objects"),
    *("regions", "adjacency", "polygons", "clip", "folder"),
)
_PEERS_OF = {"stream": "srm", "bands": "srm", "features": "hierarchy", "edges": "hierarchy"}
LABELS_DIFFER = 1

_SUFFIXES = (".csv", ".json", ".png")
_HEADINGS = ("cold s", "median ms", "p95 ms", "frames/s", "MP/s", "host MB", "GPU MB")


def command(
    photographs: Annotated[
        list[Path] | None, Argument(metavar="INPUT", help="Your own photographs, or folders of them.")
    ] = None,
    output: options.Output = Path("gpuseg-bench"),
    sizes: Annotated[
        str, Option(metavar="LIST", help="720p, 1080p, 1440p, 4K, 8K or WIDTHxHEIGHT.")
    ] = "720p,1080p,4K,8K",
    methods: Annotated[
        str, Option(metavar="LIST", help=f"{', '.join(METHODS)}, or all.")
    ] = "srm,stream,follow,hierarchy,clip,folder",
    generated: Annotated[
        str | None,
        Option(
            metavar="LIST",
            help="Pictures to generate: photograph (the default without INPUT), flat, noise, checkerboard, spiral, "
            "screenshot, microscopy, nuclei, volume, channels, or all.",
        ),
    ] = None,
    backend: Annotated[Literal["all", "cpu", "cuda"], Option(help="all takes each that works.")] = "all",
    peers: Annotated[bool, Option(help="Also time each method's peers, if installed.")] = True,
    seconds: Annotated[float, Option(help="Repeat each case for this long, and at least 3 times.")] = 1,
    q: options.Q = 32,
    order: options.Order = "auto",
    delta: options.Delta = 0,
    rule: options.Rule = "psis",
    min_size: options.MinSize = 0,
    occlusion: options.Occlusion = False,
    overwrite: options.Overwrite = False,
    _quiet: options.Quiet = False,
) -> None:
    """Measure speed and memory on this machine, of calls in memory and of whole jobs from files to files.

    Writes bench.csv, bench.json and bench.png. The exit status is 1 if the back ends' labels differ.
    """
    from gpuseg import backends
    from gpuseg.benchmark import machine, report, sweep
    from gpuseg.benchmark.peers import PEERS
    from gpuseg.jobs.outputs.fingerprints import Source
    from gpuseg.jobs.outputs.transaction import Provenance, Transaction
    from gpuseg.jobs.scheduling.running import require_backend
    from gpuseg.methods.merging import Options

    require_backend(backend)
    if not 0 <= seconds < inf:
        raise InputError(f"--seconds takes a number, 0 or more, not {seconds}")
    chosen = _parse_names("--methods", methods, METHODS)
    if "polygons" in chosen and not find_spec("shapely"):
        raise InputError("timing polygons needs Shapely: install gpuseg's geo extra")
    jobs = {_PEERS_OF.get(method, method) for method in chosen}
    plan = sweep.SweepPlan(
        sizes=list(dict.fromkeys(map(_parse_size, sizes.split(",")))),
        methods=chosen,
        srm_options=asdict(Options(q, delta, rule, min_size, occlusion, order)),
        pictures=_pictures(photographs or [], generated),
        backends=[backend] if backend != "all" else ["cpu", "cuda"] if backends.status().usable else ["cpu"],
        peers=[name for name, peer in PEERS.items() if peers and peer.rival_of in jobs and peer.installed()],
        seconds=seconds,
    )
    options.check_output(output)
    source = Source(*photographs or (), files=[Path(name) for name in plan.pictures if Path(name).is_file()])
    with Transaction(output / "bench", "bench", Provenance(source), overwrite) as transaction:
        table, document, plot = map(transaction.path, _SUFFIXES)
        if objection := next(filter(None, map(transaction.objection, _SUFFIXES)), None):
            raise InputError(objection)  # at once, as no two runs give the same figures
        hardware = machine.describe()
        terminal.say(machine.summary(hardware))
        rows = _measure(plan)
        if any(row.result for row in rows):
            report.write_table(table, rows)
            report.write_json(document, rows, plan, hardware)
            report.write_plot(plot, rows, hardware)
            terminal.say(f"Wrote {', '.join(map(str, transaction.commit()))}")
    _conclude(rows)


def _measure(plan: "SweepPlan") -> list["Row"]:
    from gpuseg.benchmark import report, sweep

    rows: list[Row] = []
    for row in sweep.run(plan):
        if not rows or (row.picture, row.shape) != (rows[-1].picture, rows[-1].shape):
            terminal.say("")
            terminal.say(f"{row.picture}, {report.size_of(row)}")
            terminal.say(_line("", _HEADINGS))
        _print(row)
        rows.append(row)
    terminal.say("")
    return rows


def _parse_size(text: str) -> tuple[int, int]:
    text = text.strip().lower()
    if text in SIZES:
        return SIZES[text]
    match = re.fullmatch(r"([1-9][0-9]{0,9})x([1-9][0-9]{0,9})", text)
    if not match:
        raise InputError(f"--sizes takes 720p, 1080p, 1440p, 4K, 8K or WIDTHxHEIGHT, not {text!r}")
    check_size(int(match[1]) * int(match[2]), 3)
    return int(match[2]), int(match[1])


def _parse_names(option: str, text: str, known: Collection[str]) -> list[str]:
    names = list(known) if text == "all" else list(dict.fromkeys(name.strip() for name in text.split(",")))
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"{option} takes {', '.join(known)} or all, not {unknown[0]!r}")
    return names


def _pictures(photographs: list[Path], generated: str | None) -> dict[str, Callable[[int, int], Any]]:
    from gpuseg.benchmark import pictures

    generated = generated or (None if photographs else "photograph")
    names = _parse_names("--generated", generated, pictures.GENERATED) if generated else []
    own = {name: partial(pictures.fit, photo) for name, photo in pictures.read_photographs(photographs).items()}
    return own | {name: pictures.GENERATED[name] for name in names}


def _line(name: str, cells: Collection[str]) -> str:
    return f"  {name:<15}" + "".join(
        f"{cell:>{len(heading) + 2}}" for cell, heading in zip(cells, _HEADINGS, strict=True)
    )


def _print(row: "Row") -> None:
    from gpuseg.benchmark import report

    if row.result is None:
        terminal.say(f"  {report.name_of(row):<17}{row.note}")
        return
    terminal.say(_line(report.name_of(row), [report.rounded(it) for it in report.figures(row).values()]).rstrip())
    if stages := [f"{name} {report.rounded(seconds * 1e3)}" for name, seconds in row.result.stages.items()]:
        terminal.say(
            f"      ms by stage: {', '.join(stages)}" + f"; limited by {row.limited_by}" * bool(row.limited_by)
        )


def _conclude(rows: list["Row"]) -> None:
    from gpuseg.benchmark import report, sweep

    groups = sweep.comparisons(rows)
    differing = [group for group in groups if not sweep.agree(group)]
    for group in differing:
        digests = ", ".join(f"{report.name_of(row)} {row.result.digest}" for row in group if row.result)
        terminal.error(f"the labels differ on {group[0].picture}, {report.size_of(group[0])}: {digests}")
    if differing:
        raise typer.Exit(LABELS_DIFFER)
    if len({row.backend for group in groups for row in group}) > 1:
        terminal.say("The back ends gave the same labels.")
    else:
        terminal.say("One back end ran, so no labels were compared between back ends.")
    if any(row.result is None and row.backend != "peer" for row in rows):
        raise typer.Exit(faults.TRY_AGAIN)
