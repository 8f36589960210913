"""Fit the contour criterion's weights to the training images of BSDS500, and print the table for contour.py.

    python -m bench.fit_contour BSDS500

The weights are a logistic regression that predicts, for two neighbouring regions, the share of annotators who put
them in different segments. Its examples come from the hierarchies that the weights of the round before build,
of the photographs and of a few generated drawings.
Covering chooses only the constant, so that the best level is 0.5. No other split is opened.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
from PIL import Image, ImageOps
from scipy import ndimage, sparse
from scipy.special import expit

from bench import datasets
from gpuseg.backends.cpu import BACKEND as cpu
from gpuseg.inputs.pictures import as_picture
from gpuseg.inputs.tones import to_tones
from gpuseg.methods import merging
from gpuseg.methods.trees import contour, cues, forests, tallies
from gpuseg.methods.trees.graphs import Merges
from gpuseg.methods.trees.options import TreeOptions

NAMES = list(cues.NAMES)
START = {"size": 0.42, "colour": 0.68, "fine edge": 3.2}
ROUNDS, FOLDS, DRAWINGS = 3, 5, 60
RIDGE = 2e-4
SIZE_EMPHASIS = 0.7  # examples count as their size to this power, since large mistakes cost more covering
SIZE_DISCOUNT = 0.25  # taken off the size's weight: a small, distinct region is cheap to keep, and users want it
ODDS = np.linspace(-2.5, 1.5, 41)  # the log odds at which to cut


class Example(NamedTuple):
    image: int  # variants of one image stay in one fold
    tallied: tallies.BasinTallies
    shared: np.ndarray  # the pixels that each basin shares with each segment of every annotation
    annotations: list[slice]  # their columns in `shared`


def variants(sample: datasets.Sample, mode: str):
    """The image, and a slightly smaller mirror image, whose basins fall differently."""
    image, truths = Image.fromarray(sample.image).convert(mode), [Image.fromarray(truth) for truth in sample.truths]
    yield np.asarray(image), sample.truths
    size = round(0.93 * image.width), round(0.93 * image.height)
    smaller = ImageOps.mirror(image.resize(size, Image.Resampling.LANCZOS))
    yield np.asarray(smaller), [np.asarray(truth.resize(size, Image.Resampling.NEAREST))[:, ::-1] for truth in truths]


def drawing(rng: np.random.Generator, channels: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """Flat, overlapping boxes and discs under some blur and noise. Photographs have no edges as clean as theirs."""
    side = int(rng.choice([160, 320, 480, 640]))
    (y, x), truth = np.indices((side, side)) / side, np.zeros((side, side), int)
    for shape in range(1, rng.integers(3, 14)):
        dy, dx = (y - rng.random()) / rng.uniform(0.04, 0.4), (x - rng.random()) / rng.uniform(0.04, 0.4)
        truth[(np.hypot(dy, dx) if rng.random() < 0.4 else np.maximum(abs(dy), abs(dx))) < 1] = shape
    colours = rng.uniform(0, rng.choice([120, 255, 255]), (truth.max() + 1, channels))
    image = ndimage.gaussian_filter(colours[truth], rng.choice([0, 0, 1]), axes=(0, 1))
    image += rng.normal(0, rng.choice([0, 2, 5, 10]), image.shape)
    return np.clip(image, 0, 255).astype(np.uint8), [truth]


def prepare(number: int, image: np.ndarray, truths: list[np.ndarray]) -> Example:
    tones, options = to_tones(as_picture(image), None, cpu), TreeOptions()
    basins, count = merging.basins(tones, options.basin, cpu)
    tables = []
    for truth in truths:
        segments = np.unique(truth, return_inverse=True)[1].ravel()
        tables.append(sparse.coo_array((np.ones(basins.size), (basins.ravel() - 1, segments))).toarray())
    stops = np.cumsum([table.shape[1] for table in tables])
    columns = [slice(stop - table.shape[1], stop) for stop, table in zip(stops, tables, strict=True)]
    return Example(number, tallies.for_contours(tones, basins, count, options, cpu), np.hstack(tables), columns)


def summed(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    members = sparse.csc_array((np.ones(len(groups), rows.dtype), groups, np.arange(len(groups) + 1)))
    return (members @ rows.reshape(len(rows), -1)).reshape(-1, *rows.shape[1:])


def coarsened(tallied: tallies.BasinTallies, owners: np.ndarray) -> tallies.BasinTallies:
    pairs = np.sort(owners[tallied.borders.pairs], axis=1).astype(np.int64)
    between = pairs[:, 0] != pairs[:, 1]
    _, firsts, groups = np.unique(pairs[between] @ [1 << 32, 1], return_index=True, return_inverse=True)
    borders = tallies.Borders(pairs[between][firsts], summed(tallied.borders.sums[between], groups))
    return tallies.BasinTallies(*(summed(table, owners[1:] - 1) for table in tallied[:3]), borders, *tallied[4:])


@numba.njit
def cue_table(regions, pairs):
    table, batch = np.empty((len(pairs), cues.COUNT)), np.empty(cues.ROWS * cues.LANES)
    for edge, (one, other) in enumerate(pairs):
        cues.gather(regions, one - 1, other - 1, edge, batch, 0)
        table[edge] = cues.measure(regions, batch, 0)
    return table


def merged(example: Example, weights: np.ndarray) -> Merges:
    """Damping changes no cut up to even odds, and where those lie is not known yet."""
    return contour.agglomerate(example.tallied, contour.Criterion(tuple(weights), least_damping=1.0))


def observations(example: Example, weights: np.ndarray) -> np.ndarray:
    """Rows of (image, emphasis, share of annotators who split, cues…), for the pairs in a series of cuts."""
    merges, basins, rows = merged(example, weights).pairs, len(example.shared), []
    for count in np.unique(np.geomspace(2, basins, 16).astype(int)):
        owners = forests.owners(merges[: basins - count], basins)
        tallied, shared = coarsened(example.tallied, owners), summed(example.shared, owners[1:] - 1)
        one, other = tallied.borders.pairs.T - 1
        segments = np.column_stack([shared[:, columns].argmax(1) for columns in example.annotations])
        sizes, split = tallied.textures[:, 0].sum(1), (segments[one] != segments[other]).mean(1)
        emphasis = (1 / sizes[one] + 1 / sizes[other]) ** -SIZE_EMPHASIS
        measured = cue_table(cues.new_regions(tallied), tallied.borders.pairs)
        rows.append(np.column_stack([np.full(len(one), example.image), emphasis, split, measured]))
    return np.concatenate(rows)


def regress(rows: np.ndarray, left_out: list[str]) -> np.ndarray:
    emphasis, split = rows[:, 1] / rows[:, 1].sum(), rows[:, 2]
    measured, weights = rows[:, 3:] * ~np.isin(NAMES, left_out), np.zeros(len(NAMES))
    for _ in range(6):  # Newton's method
        chance = expit(measured @ weights)
        curvature = (measured.T * (emphasis * chance * (1 - chance))) @ measured + RIDGE * np.eye(len(weights))
        weights -= np.linalg.solve(curvature, measured.T @ (emphasis * (chance - split)) + RIDGE * weights)
    weights[NAMES.index("size")] -= SIZE_DISCOUNT
    return weights


def coverings(examples: list[Example], weights: np.ndarray) -> np.ndarray:
    """At each of ODDS: the covered pixels, and all pixels, of every annotation."""
    totals = np.zeros((2, len(ODDS)))
    for example in examples:
        merges, true_sizes = merged(example, weights), example.shared.sum(0)
        steps, cuts = np.unique(np.searchsorted(np.maximum.accumulate(merges.costs), np.exp(ODDS)), return_inverse=True)
        for cut, step in enumerate(steps):
            shared = summed(example.shared, forests.owners(merges.pairs[:step], len(example.shared))[1:] - 1)
            sizes = shared[:, example.annotations[0]].sum(1, keepdims=True)
            totals[0, cuts == cut] += true_sizes @ (shared / (sizes + true_sizes - shared)).max(0)
        totals[1] += true_sizes.sum()
    return totals


def best(totals: np.ndarray) -> tuple[float, float]:
    """The covering and the log odds at the top of the smoothed curve."""
    curve = totals[0] / totals[1]
    top = np.convolve(curve, np.hanning(11), "same").argmax()
    return curve[top], ODDS[top]


def fit(photographs: list[Example], drawings: list[Example], left_out: list[str]) -> np.ndarray:
    weights = np.array([START.get(name, 0.0) for name in NAMES])
    for _ in range(ROUNDS):
        rows = np.concatenate([observations(example, weights) for example in photographs + drawings])
        weights = regress(rows, left_out)
    held_out = sum(
        coverings(
            [e for e in photographs if e.image % FOLDS == fold], regress(rows[rows[:, 0] % FOLDS != fold], left_out)
        )
        for fold in range(FOLDS)
    )
    fitted = coverings(photographs, weights)
    print(f"covering {best(fitted)[0]:.4f} as fitted, {best(held_out)[0]:.4f} in {FOLDS}-fold cross-validation")
    weights[NAMES.index("constant")] -= best(fitted + held_out)[1]
    return weights


def examples_of(root: Path, mode: str) -> tuple[list[Example], list[Example]]:
    """The photographs and the drawings, in the Pillow mode "RGB" or "L"."""
    samples, rng = enumerate(datasets.bsds500(root, "train")), np.random.default_rng(0)
    photographs = [prepare(number, *variant) for number, sample in samples for variant in variants(sample, mode)]
    drawings = [prepare(number, *drawing(rng, len(mode))) for number in range(DRAWINGS)]
    return tuple(
        [example for example in examples if example.tallied.in_colour == (mode == "RGB") and len(example.shared) > 2]
        for examples in (photographs, drawings)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bsds500", type=Path, help="the folder that holds images/train and groundTruth/train")
    parser.add_argument("--without", action="append", default=[], choices=NAMES, metavar="CUE", help="leave a cue out")
    arguments = parser.parse_args()
    columns = [fit(*examples_of(arguments.bsds500, mode), arguments.without) for mode in ("RGB", "L")]
    for name, colour, grey in zip(NAMES, *columns, strict=True):
        print(f'    "{name}": ({colour:.3f}, {grey:.3f}),')


if __name__ == "__main__":
    main()
