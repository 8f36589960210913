"""Digests of the pinned cases' labels."""

import json
from pathlib import Path

import numpy as np

from tests.pictures import digest
from tests.pinned.cases import CASES

FILE = Path(__file__).with_suffix(".json")


def digest_of(name, backend):
    return digest(np.stack(CASES[name](backend=backend)))


def stored():
    return json.loads(FILE.read_text())
