"""A sweep's results as a table, as JSON and as a plot."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, NullLocator

from gpuseg.benchmark import machine, sweep
from gpuseg.benchmark.peers import PEERS
from gpuseg.benchmark.sweep import Row, SweepPlan
from gpuseg.io import atomic, tables

FORMAT_VERSION = 1

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#555555", "#cc79a7", "#e69f00", "#56b4e9")
_LINES = {"cuda": "-", "cpu": "--", "peer": ":"}


def size_of(row: Row) -> str:
    return "x".join(map(str, row.shape[::-1]))


def name_of(row: Row) -> str:
    if row.backend == "peer":
        return row.method + " (grey)" * PEERS[row.method].grey
    return f"{row.method} {row.backend}"


def figures(row: Row) -> dict[str, float | None]:
    """A measured row, in the units that people read."""
    result = row.result
    assert result is not None
    return {
        "cold_start_s": result.cold_start,
        "median_ms": result.median * 1e3,
        "p95_ms": result.p95 * 1e3,
        "frames_per_second": result.frames_per_second,
        "megapixels_per_second": result.frames_per_second * row.megapixels,
        "host_mb": None if result.host_bytes is None else result.host_bytes / 1e6,
        "device_mb": None if result.device_bytes is None else result.device_bytes / 1e6,
    }


def rounded(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def write_table(path: Path, rows: Sequence[Row]) -> None:
    with tables.table_writer(path) as append:
        for row in rows:
            if row.result:
                case = {"picture": row.picture, "size": size_of(row), "method": row.method, "backend": row.backend}
                append(case | {name: "" if it is None else round(it, 4) for name, it in figures(row).items()})


def write_json(path: Path, rows: Sequence[Row], plan: SweepPlan, hardware: dict[str, Any]) -> None:
    groups = sweep.comparisons(rows)
    document = {
        "format": FORMAT_VERSION,
        "machine": hardware,
        "srm_options": plan.srm_options,
        "labels_agree": all(map(sweep.agree, groups)) if groups else None,
        "results": [_record(row) for row in rows],
    }
    with atomic.writing(path) as temporary:
        temporary.write_text(json.dumps(document, indent=2) + "\n")


def _record(row: Row) -> dict[str, Any]:
    case = {name: value for name, value in asdict(row).items() if name not in ("result", "note")}
    if row.result is None:
        return case | {"note": row.note}
    stages = {name: seconds * 1e3 for name, seconds in row.result.stages.items()}
    counts = {"samples": row.result.samples, "regions": row.result.regions, "digest": row.result.digest}
    return case | figures(row) | counts | {"stages_ms": stages, "limited_by": row.limited_by}


def write_plot(path: Path, rows: Sequence[Row], hardware: dict[str, Any]) -> None:
    """Megapixels a second against size, with one panel for each picture."""
    panels: dict[str, dict[tuple[str, str], list[Row]]] = {}
    for row in rows:
        if row.result:
            panels.setdefault(row.picture, {}).setdefault((row.method, row.backend), []).append(row)
    figure = Figure(figsize=(8, 0.5 + 4 * len(panels)), layout="constrained")
    figure.suptitle(machine.summary(hardware), parse_math=False)
    for axes, (picture, lines) in zip(figure.subplots(len(panels), squeeze=False).flat, panels.items(), strict=True):
        methods = list(dict.fromkeys(method for method, _ in lines))
        for (method, backend), line in lines.items():
            speeds = [figures(row)["megapixels_per_second"] for row in line]
            marker, colour = divmod(methods.index(method), len(_COLOURS))
            style = {"color": _COLOURS[colour], "linestyle": _LINES[backend], "marker": "os^D"[marker]}
            axes.loglog([row.megapixels for row in line], speeds, label=name_of(line[0]), **style)
        sizes = {row.megapixels: size_of(row) for line in lines.values() for row in line}
        axes.set_xticks(list(sizes), list(sizes.values()))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(NullFormatter())
        axes.set_title(ascii(picture)[1:-1], parse_math=False)  # the font lacks most other letters
        axes.set_ylabel("megapixels a second, host to host")
        axes.grid(alpha=0.3)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    with atomic.writing(path) as temporary:
        figure.savefig(temporary, format="png", dpi=120)
