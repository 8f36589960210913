"""The examples in the docstrings and in the README run, and give what they show."""

import doctest
import re
from importlib import import_module
from pathlib import Path

import pytest
from skimage import data

import gpuseg

ROOT = Path(__file__).parents[1]
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "gpuseg").rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_docstrings(module):
    failed, attempted = doctest.testmod(import_module(module))
    assert attempted and not failed


def test_the_readme():
    image = data.astronaut()[::2, ::2]
    names = {"image": image, "frames": [image, image]}
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL):
        exec(code, names)
    assert names["labels"].max() == 12 and names["picture"].shape == image.shape
    assert names["ids"].shape == image.shape[:2] and names["gpuseg"] is gpuseg


def run_page(name, **names):
    for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / name).read_text(encoding="utf-8"), re.DOTALL):
        exec(code, names)
    return names


def test_the_page_on_photographs():
    pytest.importorskip("torch")
    pytest.importorskip("transformers")
    names = run_page("computer-vision.md")
    assert 0.05 < names["suit"].mean() < 0.45 and not names["suit"][120, 220]  # not her face
    assert names["guided"].max() == 20 and len(names["colours"]["label"]) == 196


def test_the_page_on_measurements():
    image = data.astronaut()[::4, ::4]
    names = run_page("regions.md", gpuseg=gpuseg, image=image, labels=2 * gpuseg.srm(image, 256))
    assert len(names["graph"]) == len(names["outlines"]["geometry"]) == names["edge_index"].max() + 1 > 9
