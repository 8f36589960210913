"""What mypy makes of programs that use gpuseg."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gpuseg
from gpuseg.methods import srm

ROOT = Path(__file__).parents[1]

# Other libraries' types are not on trial, and some take a minute to read.
SETTINGS = f"""
[mypy]
mypy_path = {ROOT}
follow_imports = skip
ignore_missing_imports = True
allow_redefinition = True
disable_error_code = name-defined, used-before-def, has-type, var-annotated
[mypy-skimage.*]
follow_imports_for_stubs = True
[mypy-gpuseg.*,numpy.*]
follow_imports = silent
"""
PREAMBLE = """
from collections.abc import Generator, Iterator
from typing import Any, assert_type
import numpy as np
from numpy.typing import NDArray
import gpuseg
class OnGpu:
    __cuda_array_interface__: dict[str, Any]
x = np.zeros((8, 8), np.uint8)
"""
MISTAKES = [
    'gpuseg.srm(x, backend="gpu")',
    "gpuseg.hierachy(x)",
    "text: str = gpuseg.srm(x)",
    "text: str = gpuseg.superpixels(x, 4)",
    "text: str = gpuseg.hierarchy(x).cut()",
    'gpuseg.srm(x, rule="fiji")',
    "gpuseg.srm(x, minsize=3)",
    'gpuseg.hierarchy(x, criterion="Ward")',
    'gpuseg.hierarchy(OnGpu(), model="mrf")',
    'gpuseg.follow([x], color_space="rgb")',
    'gpuseg.render(x, style="average")',
]
RIGHT = """
assert_type(gpuseg.srm(x, 64, rule="srm", backend="cpu"), NDArray[np.int32])
assert_type(gpuseg.srm(x, out=np.empty(x.shape, np.uint16)).dtype, np.dtype[np.uint16])
assert_type(gpuseg.superpixels(image=x, regions=4), NDArray[np.int32])
assert_type(gpuseg.hierarchy(x).cut(3), NDArray[np.int32])
assert_type(gpuseg.render([[1, 2]], style="random"), NDArray[np.uint8])
assert_type(gpuseg.follow([x, x]), Generator[NDArray[np.int32], None, None])
assert_type(gpuseg.track(gpuseg.stream(x[None])), Iterator[NDArray[np.int32]])
gpuseg.srm(x, **gpuseg.settings(x)).max()
gpuseg.srm(OnGpu()).get()
gpuseg.hierarchy(OnGpu()).cut().get()
next(gpuseg.stream([OnGpu()])).get()
backend: gpuseg.typing.BackendName = "cuda"
gpuseg.regions(x, backend=backend)["area"].sum()
"""
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """The errors of each program, from one run of mypy."""
    programs = {f"mistake_{number}": PREAMBLE + line for number, line in enumerate(MISTAKES)}
    programs["right"] = PREAMBLE + RIGHT
    for page in PAGES:
        for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)):
            programs[f"page_{page.stem.replace('-', '_')}_{number}"] = f"import gpuseg\n{code}"
    folder = tmp_path_factory.mktemp("programs")
    (folder / "mypy.ini").write_text(SETTINGS)
    for name, code in programs.items():
        (folder / f"{name}.py").write_text(code, encoding="utf-8")
    run = subprocess.run([sys.executable, "-m", "mypy", "."], cwd=folder, capture_output=True, text=True)
    assert run.returncode == 1, run.stdout + run.stderr
    return {name: re.findall(rf"^{name}\.py:(\d+): error: (.*)", run.stdout, re.MULTILINE) for name in programs}


def test_mypy_refuses_mistakes_and_accepts_right_programs_and_the_docs_examples(report):
    for number, mistake in enumerate(MISTAKES):
        lines = {int(line) for line, _ in report[f"mistake_{number}"]}
        assert lines == {PREAMBLE.count("\n") + 1}, mistake
    assert not {name: errors for name, errors in report.items() if errors and not name.startswith("mistake")}


def test_the_overloads_of_srm_have_all_its_keywords():
    assert {"image", "q", "out", *srm._Keywords.__annotations__} == set(inspect.signature(gpuseg.srm).parameters)
