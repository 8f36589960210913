"""Fit the networks of `objects` to the training nuclei and to generated pictures, and write networks.npz.

    python -m bench.fit_objects NUCLEI

The network "clumps" predicts a node's IoU with the union of the objects that lie mostly inside it, less a discount if
they are several. On what it chooses, "heights" predicts the height of the true outline. On the parts of those,
"objects" predicts a node's IoU with one object. No other split is opened.
"""

import argparse
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import torch

from bench import datasets, object_examples
from bench.object_examples import Example
from gpuseg.methods.objects import finding, selection
from gpuseg.methods.objects.cues import Context, cues_of
from gpuseg.methods.objects.finding import ANY_SIZE
from gpuseg.methods.objects.nodes import AREA, Field, Forest, nodes_of
from gpuseg.methods.objects.outlines import Outlines
from gpuseg.methods.objects.selection import Network
from gpuseg.methods.objects.settings import FIRST_SCALE, usual_width
from gpuseg.methods.objects.signal import levels_of

UNITS = 64, 32
STEPS, BATCH, RATE, DECAY = 12_000, 1024, 0.01, 2e-5
GUESSED = 0.3  # the share of the examples that are also seen before their scale is known
SCALE_ERROR = 0.15  # the deviation of the logarithm of a measured scale
EMPHASIS = {"nuclei": 2.0, "nuclei, altered": 1.3}
CLUMP = 0.85  # the worth of several objects in one node, which may not come apart


class Prepared(NamedTuple):
    example: Example
    context: Context
    field: Field
    forest: Forest


def prepared(examples: list[Example]) -> Iterator[Prepared]:
    rng = np.random.default_rng(0)
    for example in examples:
        signal, axes = example.signal, 2 + (len(example.signal) > 1)
        levels = levels_of([signal], [np.ones(signal.shape, bool)])
        areas = np.bincount(example.truth.ravel())[1:] * np.prod(example.spacing)
        width = usual_width(areas, np.ones(len(areas)), axes) if areas.any() else np.exp(rng.uniform(1.8, 3.7))
        scales = [(float(width * np.exp(rng.normal(0, SCALE_ERROR))), False)]
        scales += [(FIRST_SCALE, True)] if rng.random() < (GUESSED if areas.any() else 1) else []
        for scale, is_guess in scales:
            context = Context(levels, scale, is_guess, axes, example.spacing)
            forest = finding.contour_forest(signal, None, context, "cpu")
            yield Prepared(example, context, finding.field_of(signal, None, context), forest)


@numba.njit
def true_overlaps(leaves, truth, children, areas):
    """Each node's IoU with the union of the objects that lie mostly inside it, and with its best one."""
    shared = np.zeros((len(areas), truth.max() + 1), np.int32)
    sizes = np.bincount(truth)
    for pixel in range(len(truth)):
        shared[leaves[pixel], truth[pixel]] += 1
    shared[0] = 0
    overlaps = np.zeros((len(areas), 2))
    for node in range(1, len(areas)):
        inside = whole = 0
        for name in range(1, len(sizes)):
            common = shared[node, name] + shared[children[node, 0], name] + shared[children[node, 1], name]
            shared[node, name] = common
            if common:
                overlaps[node, 1] = max(overlaps[node, 1], common / (areas[node] + sizes[name] - common))
                inside += common * (2 * common > sizes[name])
                whole += sizes[name] * (2 * common > sizes[name])
        together = inside / (areas[node] + whole - inside)
        overlaps[node, 0] = overlaps[node, 1] + CLUMP * max(together - overlaps[node, 1], 0)
    return overlaps


def rows_of(case: Prepared, forest: Forest, target: int, rng: np.random.Generator) -> np.ndarray:
    """Rows of (emphasis, true overlap, cues…). Small nodes are many, so they stand in for each other."""
    nodes, truth = nodes_of(forest, case.field), case.example.truth
    candidates = finding.candidates_of(nodes, case.context, ANY_SIZE)
    overlaps = true_overlaps(forest.leaves.ravel(), truth.ravel(), nodes.children, nodes.sums[:, AREA])[
        candidates, target
    ]
    relative = nodes.sums[candidates, AREA] / finding.usual_area(case.context)
    emphasis = np.maximum(relative, overlaps).clip(0.02, 1) * EMPHASIS.get(case.example.kind, 1)
    emphasis *= 8 / np.sqrt(max(truth.max(), 25))  # the score is a mean over pictures
    kept = rng.random(len(candidates)) < 4 * emphasis
    cues = cues_of(nodes, candidates[kept], case.context)
    return np.column_stack([np.maximum(emphasis[kept], 0.25), overlaps[kept], cues]).astype(np.float32)


def regress(rows: np.ndarray) -> Network:
    torch.manual_seed(0)
    emphasis, overlaps, cues = (torch.from_numpy(part.copy()) for part in (rows[:, 0], rows[:, 1], rows[:, 2:]))
    centre, widths = cues.mean(0), (cues.shape[1], *UNITS, 1)
    layers = [torch.nn.Linear(*pair) for pair in pairwise(widths)]
    network = torch.nn.Sequential(layers[0], torch.nn.ReLU(), layers[1], torch.nn.ReLU(), layers[2])
    optimiser = torch.optim.Adam(network.parameters(), weight_decay=DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=STEPS)
    for batch in torch.multinomial(emphasis.double(), STEPS * BATCH, replacement=True).reshape(STEPS, BATCH):
        optimiser.zero_grad()
        log_odds = network(cues[batch] - centre)[:, 0]
        torch.nn.functional.binary_cross_entropy_with_logits(log_odds, overlaps[batch]).backward()
        optimiser.step()
        schedule.step()
    layers[0].bias.data -= layers[0].weight.data @ centre
    return Network(*(torch.vstack([layer.weight.T, layer.bias]).detach().numpy().round(4) for layer in layers))


def clumps_of(case: Prepared, clumps: Network) -> finding.Found:
    return finding.choose(case.forest, case.field, case.context, clumps, finding.CLUMPS, ANY_SIZE)


def height_rows(case: Prepared, clumps: finding.Found) -> np.ndarray:
    """Rows of (emphasis, the true outline's height, cues…), for the clumps that lie mostly on objects."""
    truth, count = case.example.truth, len(clumps.areas)
    totals = np.zeros((2, truth.max() + 1))  # over each object's faces against the background
    for axis in range(3):
        names, values = np.moveaxis(truth, axis, 0), np.moveaxis(case.field.signal, axis, 0).astype(np.float32)
        faces = (names[1:] == 0) != (names[:-1] == 0)
        owners = (names[1:] + names[:-1])[faces]
        totals += [np.bincount(owners, part, totals.shape[1]) for part in ((values[1:] + values[:-1])[faces] / 2, None)]
    rims = totals[0] / np.maximum(totals[1], 1)
    inside = totals[1, truth] > 0
    on_objects = np.bincount(clumps.labels[inside], minlength=count + 1)
    rim = np.bincount(clumps.labels[inside], rims[truth[inside]], count + 1) / np.maximum(on_objects, 1)
    outlines = Outlines(clumps.labels, count, case.field)
    heights = ((rim - outlines.grounds) / np.maximum(outlines.means - outlines.grounds, 1)).clip(0, 1)
    emphasis = np.full(count, EMPHASIS.get(case.example.kind, 1) / np.sqrt(max(truth.max(), 25)))
    return np.float32(np.column_stack([emphasis, heights[1:], clumps.cues])[on_objects[1:] > 0.7 * clumps.areas])


def shape_forest(case: Prepared, clumps: Network, heights: Network) -> Forest:
    return finding.shape_forest(clumps_of(case, clumps), case.field, case.context, heights)


def write(networks: dict[str, Network]) -> None:
    layers = {
        f"{name}_{layer}": weights for name, network in networks.items() for layer, weights in network._asdict().items()
    }
    np.savez_compressed(selection.FILE, **layers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("nuclei", type=Path, help="the folder that holds train/")
    samples = datasets.nuclei(parser.parse_args().nuclei, "train")
    cases = list(prepared([*object_examples.nuclei(samples), *object_examples.generated()]))
    rng = np.random.default_rng(0)
    clumps = regress(np.concatenate([rows_of(case, case.forest, 0, rng) for case in cases]))
    heights = regress(np.concatenate([height_rows(case, clumps_of(case, clumps)) for case in cases]))
    objects = regress(np.concatenate([rows_of(case, shape_forest(case, clumps, heights), 1, rng) for case in cases]))
    write({"clumps": clumps, "heights": heights, "objects": objects})


if __name__ == "__main__":
    main()
