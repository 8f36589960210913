"""Tables and plots of results."""

from collections.abc import Mapping, Sequence
from math import isnan
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")


class Panel(NamedTuple):
    title: str
    lines: Mapping[str, Sequence[float]]
    log: bool = False


def table(corner: str, headings: Sequence[object], rows: Mapping[str, Sequence[float]]) -> None:
    print(f"\n| {corner} | {' | '.join(map(str, headings))} |\n|---|{'--:|' * len(headings)}")
    for name, values in rows.items():
        print(f"| {name} | {' | '.join(map(_cell, values))} |", flush=True)


def _cell(value: float) -> str:
    if isnan(value):
        return ""
    return f"{value:,.{0 if value == round(value) or abs(value) >= 100 else 3 if abs(value) < 1 else 1}f}"


def plot(
    path: Path, x_name: str, x: Sequence[float], panels: Sequence[Panel], styles: Mapping[str, dict] | None = None
) -> None:
    """Draw panels with the same lines, two to a row, and print each as a table."""
    rows = -(-len(panels) // 2)
    figure = Figure(figsize=(10.5, 3.6 * rows), layout="constrained")
    for axes, panel in zip(figure.subplots(rows, min(len(panels), 2), squeeze=False).flat, panels, strict=True):
        table(f"{panel.title}, by {x_name}", x, panel.lines)
        for index, (name, values) in enumerate(panel.lines.items()):
            style = styles[name] if styles else {"color": COLOURS[index]}
            axes.plot(x, values, label=name, **{"marker": "o", "markersize": 3, "linewidth": 1.4} | style)
        axes.set(title=panel.title, xlabel=x_name, yscale="log" if panel.log else "linear")
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=90)
