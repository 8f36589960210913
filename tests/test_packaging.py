"""What gets installed holds the kernels."""

import subprocess
import sys
import tarfile
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]


def build(kind, source, destination):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", kind, "-d", destination], cwd=source, check=True)
    return next(destination.iterdir())


@pytest.mark.parametrize("major", [12, 13])
def test_the_tests_can_be_installed_beside_either_cuda(major):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    wanted = [Requirement(line) for line in extras["test"] + extras[f"cuda{major}"]]
    assert all(f"{major}.9" in it.specifier for it in wanted if it.name in ("cuda-toolkit", "cuda-bindings"))


def test_wheels_from_the_checkout_and_from_the_sdist_hold_every_module_and_kernel(tmp_path):
    pytest.importorskip("hatchling")
    with tarfile.open(build("sdist", ROOT, tmp_path / "sdist")) as sdist:
        sdist.extractall(tmp_path / "unpacked", filter="data")
    wanted = {f"gpuseg/kernels/{path.name}" for path in ROOT.glob("kernels/*.cu*")}
    assert wanted
    wanted |= {
        path.relative_to(ROOT).as_posix() for kind in ("py", "json") for path in ROOT.glob(f"gpuseg/**/*.{kind}")
    }
    for number, source in enumerate([ROOT, *(tmp_path / "unpacked").iterdir()]):
        with zipfile.ZipFile(build("wheel", source, tmp_path / str(number))) as wheel:
            assert wanted <= set(wheel.namelist())
            assert len(wheel.namelist()) == len(set(wheel.namelist()))
