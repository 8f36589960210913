"""Score a forest's nodes with a network, and choose the disjoint nodes that are best together.

networks.npz holds the weights, and bench/fit_objects.py writes it.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gpuseg.methods.objects.nodes import Nodes
from gpuseg.runtime.jit import inline, jit

FILE = Path(__file__).with_name("networks.npz")


class Network(NamedTuple):
    """Two layers of rectified units and an output. Each has a float32 row for each input, and then its biases."""

    first: np.ndarray
    second: np.ndarray
    output: np.ndarray


@cache
def fitted(name: str) -> Network:
    with np.load(FILE) as layers:
        return Network(*(layers[f"{name}_{layer}"] for layer in Network._fields))


@jit
def predict(network: Network, cues: np.ndarray) -> np.ndarray:
    """For each row of `cues`, a share from 0 to 1. The sums have a fixed order, so that all processors agree."""
    first, second = np.empty(network.first.shape[1], np.float32), np.empty(network.second.shape[1], np.float32)
    output, shares = np.empty(1, np.float32), np.empty(len(cues))
    for row in range(len(cues)):
        _apply(network.first, cues[row], first, np.float32(0))
        _apply(network.second, first, second, np.float32(0))
        _apply(network.output, second, output, np.float32(-30))
        shares[row] = 1 / (1 + np.exp(-np.float64(output[0])))
    return shares


@inline
def _apply(weights: np.ndarray, inputs: np.ndarray, outputs: np.ndarray, least: np.float32) -> None:
    for unit in range(len(outputs)):
        outputs[unit] = weights[len(inputs), unit]
    for source in range(len(inputs)):
        value, row = inputs[source], weights[source]
        for unit in range(len(outputs)):
            outputs[unit] += value * row[unit]
    for unit in range(len(outputs)):
        outputs[unit] = max(outputs[unit], least)


@jit
def best_disjoint(nodes: Nodes, worth: np.ndarray) -> np.ndarray:
    """For each node, the chosen node that holds it, or 0. No other choice of disjoint nodes has a greater `worth`."""
    best = np.zeros(len(worth))
    for node in range(1, len(worth)):
        best[node] = max(worth[node], best[nodes.children[node, 0]] + best[nodes.children[node, 1]])
    holders = np.zeros(len(worth), np.int32)
    for node in range(len(worth) - 1, 0, -1):
        is_chosen = worth[node] > 0 and worth[node] == best[node]
        holders[node] = holders[nodes.parents[node]] or (node if is_chosen else 0)
    return holders
