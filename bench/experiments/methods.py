"""Calderero and Marques's eight methods, and gpuseg's default beside them."""

from itertools import product

from bench.experiments.output import COLOURS

CRITERIA = {"KL": "kl", "BHAT": "bhattacharyya"}
MODELS = {"": "iid", "M-": "markov"}

PAPER = {}
STYLES = {"contour": {"color": "black", "linestyle": ":"}}
for weighted in (True, False):
    for colour, (model, criterion) in zip(COLOURS, product(MODELS, CRITERIA), strict=False):
        name = f"{model}{criterion}{'' if weighted else ', unweighted'}"
        PAPER[name] = {"criterion": CRITERIA[criterion], "model": MODELS[model], "weighted": weighted}
        STYLES[name] = {"color": colour, "linestyle": "-" if weighted else "--"}
