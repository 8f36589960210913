"""Fit the contour criterion's networks to the training pictures of BSDS500 and of the nuclei, and write networks.json.

    python -m bench.fit_contour BSDS500 NUCLEI [--hold-out]

A network predicts, for two neighbouring regions, the share of annotators who put them in different segments (one less
the cosine of the regions' pixel counts by segment, so a mixed region counts in part). Its examples
come from the hierarchies that the weights of the rounds before build. No other split is opened.
"""

import argparse
import json
from pathlib import Path

import numba
import numpy as np
import torch

from bench import contour_examples, datasets
from bench.contour_examples import Example
from bench.objects import f1
from gpuseg import metrics
from gpuseg.methods.hierarchy.contour import agglomeration as contour
from gpuseg.methods.hierarchy.contour import cues, dinov2, networks, regions
from gpuseg.methods.hierarchy.contour.networks import UNITS, UNUSED, Networks, evaluate
from gpuseg.methods.hierarchy.dendrogram import merge_lists

NAMES = {"picture": cues.OF_PICTURE, "features": cues.OF_FEATURES, "edges": cues.OF_EDGES}
START = {
    "picture": {"size": 0.6, "colour": 0.7, "fine edge": 3},
    "features": {"distance": 1},
    "edges": {"probability": 3},
}
ROUNDS, CUTS, FOLDS = 3, 12, 4
ROWS, PHOTOGRAPHS_ROWS = 500, 400  # that an example gives in a round, at most
STEPS, BATCH, RATE = 5000, 1024, 0.01
DECAY = {"picture": 7e-5, "features": 5e-4, "edges": 5e-4}
# For each kind of picture: the power of its size that a row counts as, since large mistakes cost more; and what
# is added to the log odds that it teaches, so that its best cut lies at even odds.
KINDS = {
    "photographs": (1.0, 0.25),
    "nuclei": (0.6, 0.2),
    "drawings": (0.6, 0.0),
    "features": (0.85, 0.4),
    "edges": (0.7, 0.7),
}
SIZE_DISCOUNT = 0.05  # taken off the size's weight: a small, distinct region is cheap to keep, and users want it
ODDS = np.linspace(-1.5, 1.5, 7)  # the log odds at which to report


@numba.njit
def cue_table(state, pairs, sums, picture_weights, stage):
    table = np.zeros((len(pairs), len(cues.OF_PICTURE)))
    for edge in range(len(pairs)):
        small, large = cues.in_order(state, pairs[edge, 0], pairs[edge, 1])
        measured = cues.of_picture(state, small, large, sums[edge])
        so_far = (evaluate(picture_weights, measured), *measured[:4])
        if stage == 0:
            table[edge] = measured
        elif stage == 1:
            table[edge, : len(cues.OF_FEATURES)] = cues.of_features(state, small, large, sums[edge], so_far)
        else:
            table[edge, : len(cues.OF_EDGES)] = cues.of_edges(sums[edge], so_far)
    return table


def observations(example: Example, weights: Networks, name: str, rng: np.random.Generator) -> np.ndarray:
    """Rows of (emphasis, leaning, share of annotators who split, cues…), for the pairs in a series of cuts."""
    merges, basins = contour.agglomerate(example.tallied, weights).pairs, len(example.tallied.colours)
    (state, borders), before, rows = regions.new_regions(example.tallied), np.arange(basins), []
    power, leaning = KINDS[example.kind.split(",")[0]]
    for count in np.unique(np.geomspace(rng.uniform(2, 4), basins, CUTS).astype(int).clip(2, basins))[::-1]:
        groups = merge_lists.owners(merges[: basins - count], basins)[1:] - 1
        owners = np.unique(groups, return_index=True)[1].astype(np.int32)[groups]
        gone = np.flatnonzero((before == np.arange(basins)) & (owners != before)).astype(np.int32)
        borders, before = regions.coarsen(state, borders, gone, owners), owners
        (one, other), split = groups[borders.pairs.T], 0
        for table in example.overlaps:
            columns = len(table.region_sizes)
            shared = np.bincount(groups[table.segments] * columns + table.regions, table.shared, count * columns)
            mixes = shared.reshape(count, columns) / np.linalg.norm(shared.reshape(count, columns), axis=1)[:, None]
            split = split + (1 - np.einsum("ij,ij->i", mixes[one], mixes[other])).clip(0, 1) / len(example.overlaps)
        measured = cue_table(state, *borders, weights.picture, list(NAMES).index(name))[:, : len(NAMES[name])]
        emphasis = np.exp(power * measured[:, NAMES[name].index("size")])
        rows.append(np.column_stack([emphasis, np.full(len(one), leaning), split, measured]))
    found = np.concatenate(rows, dtype=np.float32)
    found[:, 0] *= (PHOTOGRAPHS_ROWS if example.kind.startswith("photo") else ROWS) / found[:, 0].sum()
    found = found[rng.random(len(found)) < found[:, 0]]  # light rows stand in for each other
    found[:, 0] = np.maximum(found[:, 0], 1)
    return found


def regress(rows: np.ndarray, name: str) -> np.ndarray:
    torch.manual_seed(0)
    emphasis, leaning, split, measured = (torch.from_numpy(part) for part in (*rows.T[:3].copy(), rows[:, 3:].copy()))
    leaning = leaning - SIZE_DISCOUNT * (measured[:, NAMES[name].index("size")] - 2)
    offsets, centre = (0 if name == "picture" else measured[:, 0]) - leaning, measured.mean(0)
    hidden, output = torch.nn.Linear(measured.shape[1], UNITS), torch.nn.Linear(UNITS, 1)
    optimiser = torch.optim.Adam([*hidden.parameters(), *output.parameters()], weight_decay=DECAY[name], fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=STEPS)
    for batch in torch.multinomial(emphasis.double(), STEPS * BATCH, replacement=True).reshape(STEPS, BATCH):
        log_odds = offsets[batch] + output(hidden(measured[batch] - centre).relu())[:, 0]
        optimiser.zero_grad()
        torch.nn.functional.binary_cross_entropy_with_logits(log_odds, split[batch]).backward()
        optimiser.step()
        schedule.step()
    parts = hidden.weight.T, hidden.bias - hidden.weight @ centre, output.weight, output.bias
    return torch.cat([part.detach().ravel() for part in parts]).numpy().round(3)


def linear(name: str) -> np.ndarray:
    """A network whose one unit is always on."""
    weights = np.zeros((len(NAMES[name]) + 3, UNITS), np.float32)
    weights[:, 0] = [*(START[name].get(cue, 0) for cue in NAMES[name]), 100, 1, -101]
    return weights.ravel()[: 1 - UNITS]


def fit(examples: list[Example], weights: Networks, name: str) -> Networks:
    weights, rng, rounds = weights._replace(**{name: linear(name)}), np.random.default_rng(0), []
    for _ in range(ROUNDS):
        rounds.append(np.concatenate([observations(example, weights, name, rng) for example in examples]))
        weights = weights._replace(**{name: regress(np.concatenate(rounds[-2:]), name)})
    return weights


def report(examples: list[Example], weights: Networks) -> None:
    """Each kind's covering, or for nuclei the mean F1, at each of ODDS."""
    for kind in dict.fromkeys(example.kind for example in examples):
        cuts = []
        for example in (example for example in examples if example.kind == kind):
            merges, basins = contour.agglomerate(example.tallied, weights), len(example.tallied.colours)
            steps = np.searchsorted(np.maximum.accumulate(merges.costs), np.exp(ODDS))
            owners = [merge_lists.owners(merges.pairs[:step], basins)[1:] for step in steps]
            cuts.append([[t.tally(own[t.segments], t.regions, t.shared) for t in example.overlaps] for own in owners])
        if kind.startswith("nuclei"):
            scores = [np.mean([f1(tables[0]) for tables in cut]) for cut in zip(*cuts, strict=True)]
        else:
            scores = [metrics.pool(cut, ["covering"])["covering"] for cut in zip(*cuts, strict=True)]
        print(f"{kind:22}", *(f"{score:.3f}" for score in scores), flush=True)


def write(weights: Networks) -> None:
    tables = []
    for name, flat in weights._asdict().items():
        rows = [flat[start : start + UNITS].astype(float).round(3).tolist() for start in range(0, len(flat), UNITS)]
        named = zip((*NAMES[name], "biases", "outputs", "constant"), rows, strict=True)
        tables.append(f'"{name}": {{\n' + ",\n".join(f' "{cue}": {json.dumps(row)}' for cue, row in named) + "\n}")
    networks.FILE.write_text("{\n" + ",\n".join(tables) + "\n}\n", encoding="utf-8")


def dinov2_features(image: np.ndarray) -> np.ndarray:
    return dinov2.features_of(np.atleast_3d(image)[None], True, dinov2.load("dinov2", False))[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bsds500", type=Path, help="the folder that holds images/train and groundTruth/train")
    parser.add_argument("nuclei", type=Path, help="the folder that holds train/")
    parser.add_argument("--hold-out", action="store_true", help="report on pictures kept from the fit; write nothing")
    arguments = parser.parse_args()
    photographs, nuclei = (
        list(datasets.bsds500(arguments.bsds500, "train")),
        list(datasets.nuclei(arguments.nuclei, "train")),
    )
    make = contour_examples
    sets = {
        "picture": [
            *make.photographs(photographs),
            *make.recomposed(photographs),
            *make.nuclei(nuclei),
            *make.drawings(),
            *make.noise(),
        ],
        "features": list(make.with_features(photographs, nuclei, dinov2_features)),
        "edges": list(make.with_edges(photographs, nuclei)),
    }
    weights = Networks(UNUSED, UNUSED, UNUSED)
    for name, examples in sets.items():
        held_out = [example for example in examples if arguments.hold_out and example.source % FOLDS == 0]
        weights = fit([example for example in examples if not held_out or example.source % FOLDS], weights, name)
        print(f"{name:22}", *(f"{odds:+5.1f}" for odds in ODDS))
        report(held_out or examples, weights)
    if not arguments.hold_out:
        write(weights)


if __name__ == "__main__":
    main()
