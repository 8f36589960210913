"""Record what each method calls. `python -m tests.precompiled_calls` rewrites `precompiled_calls.json`."""

import json
from collections import defaultdict
from unittest.mock import patch

import numpy as np

import gpuseg
from gpuseg.benchmark import pictures
from gpuseg.runtime import jit
from gpuseg.runtime.jit import caching, precompiling, signatures
from gpuseg.sequential.rule import statistical_rule

METHODS = {
    "srm": gpuseg.srm,
    "hierarchy": lambda picture, **options: gpuseg.hierarchy(picture, **options).cut(),
    "superpixels": lambda picture, **options: gpuseg.superpixels(picture, 200, **options),
    "follow": lambda picture, **options: [*gpuseg.follow([picture, np.roll(picture, 3, 1)], **options)],
    "masks": lambda picture, **options: [
        *gpuseg.follow([picture] * 2, markers=np.tri(720, 1280, 0, int), exact=True, **options)
    ],
}


def calls_made_by(work):
    """Each compiled function that Python calls, with its signature."""
    calls = set()

    def watched(function, *arguments):
        calls.add((function, tuple(map(function.typeof_pyval, arguments))))
        return jit.CPUDispatcher.__call__(function, *arguments)

    statistical_rule.cache_clear()
    with patch.object(jit._Entry, "__call__", watched):
        work()
    return calls


def record():
    colour = pictures.photograph(720, 1280)
    kinds = {(2, 3): colour, (2, 1): pictures.grey(colour), (3, 1): pictures.grey(colour).reshape(40, 144, 160)}
    workloads = defaultdict(list)
    for method, run in METHODS.items():
        for (axes, channels), picture in kinds.items():
            if axes == 2 or method in ("srm", "hierarchy"):
                for call in calls_made_by(lambda: run(picture, volume=axes == 3, backend="cpu")):  # noqa: B023
                    workloads[call].append(f"{method} {axes} {channels}")
    return workloads


def line_of(call, workloads):
    function, signature = call
    return {
        "function": signatures.name_of(function.py_func),
        "workloads": workloads,
        "types": [*map(signatures.to_json, signature)],
    }


def size_of(call):
    """Of its code, which stands for the time that it takes to compile."""
    function, signature = call
    return (caching.folders().written / function._cache._name(signature, function.targetctx.codegen())).stat().st_size


if __name__ == "__main__":
    recorded = record()
    lines = [json.dumps(line_of(call, recorded[call])) for call in sorted(recorded, key=size_of, reverse=True)]
    precompiling.CALL_LIST.write_text("[\n" + ",\n".join(lines) + "\n]\n")
