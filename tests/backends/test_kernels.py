"""The kernels compile with the real compiler, and the emulator notices when they are wrong."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skimage import data

import gpuseg
from gpuseg import backends
from gpuseg.data.intensities import Intensities
from gpuseg.data.limits import MAX_PIXELS_IN_SLABS
from gpuseg.methods import merging
from tests import reference
from tests.emulator.modules import KernelFault, build
from tests.pictures import random_case

KERNELS = Path(gpuseg.__file__).parent / "kernels"
VARIANTS = [
    *((path.stem, {}) for path in sorted(KERNELS.glob("*.cu"))),
    ("contraction", {"CHANNELS": 0, "DIMS": 2, "KEY": "u32", "SUM": "u32"}),
    ("contraction", {"CHANNELS": 200, "DIMS": 3, "KEY": "u64", "SUM": "u64"}),
    ("gradient_weights", {"CHANNELS": 16, "DIMS": 3}),
    ("intensities", {"SAMPLE": "u64"}),
    ("ward_rounds", {"CHANNELS": 200}),
    ("regions", {"SAMPLE": "float", "TOTAL": "double"}),
]


@pytest.mark.parametrize(("name", "defines"), VARIANTS)
def test_nvrtc_compiles(name, defines):
    from cuda.core import Program, ProgramOptions

    macros = [(macro, str(value)) for macro, value in defines.items()]
    options = ProgramOptions(arch="sm_90", std="c++17", include_path=str(KERNELS), define_macro=macros or None)
    assert Program((KERNELS / f"{name}.cu").read_text(), "c++", options).compile("cubin").code


@pytest.mark.parametrize(
    ("file", "right", "wrong"),
    [
        ("common.cuh", "= inclusive;\n    __syncthreads();", "= inclusive;"),
        ("sort.cu", "lane_index();\n            __syncwarp();", "lane_index();"),
        ("sort.cu", "cursor[bin] = starts", "cursor[bin] += starts"),
        ("labels.cu", "if (pixel < pixels) nodes", "if (pixel <= pixels) nodes"),
        ("edges.cu", "compared[other * CHANNELS + channel]", "compared[other * CHANNELS]"),
    ],
    ids=["block barrier", "warp barrier", "unwritten shared memory", "one past the end", "wrong index"],
)
@pytest.mark.slow
def test_the_emulator_has_teeth(emulator, tmp_path, monkeypatch, file, right, wrong):
    from gpuseg.backends.cuda import runtime

    image = data.astronaut()[::9, ::7]
    expected = gpuseg.srm(image, 256, backend="cpu")

    # The host trusts the device's lists, so spoilt ones are caught before it reads them.
    def checked_walk(contraction, rule, walk=merging.walk):
        starts, ids = contraction.lists.starts[0], contraction.lists.edge_ids.astype(np.int64)
        assert set(np.flatnonzero(np.diff(ids) <= 0) + 1) <= set(starts) and ids.max() < 2 * image.size // 3
        return walk(contraction, rule)

    monkeypatch.setattr(merging, "walk", checked_walk)
    assert_array_equal(gpuseg.srm(image, 256, backend="cuda"), expected)  # the checker passes sound kernels
    shutil.copytree(KERNELS, tmp_path, dirs_exist_ok=True)
    source = (tmp_path / file).read_text()
    assert source.count(right) == 1
    (tmp_path / file).write_text(source.replace(right, wrong))
    monkeypatch.setattr(runtime, "KERNELS", tmp_path)
    untouched = {key: module for key, module in runtime._modules.items() if file not in ("common.cuh", f"{key[1]}.cu")}
    monkeypatch.setattr(runtime, "_modules", untouched)

    with pytest.raises((KernelFault, AssertionError)):
        assert_array_equal(gpuseg.srm(image, 256, backend="cuda"), expected)


@pytest.mark.usefixtures("cupy")
@pytest.mark.slow
def test_wide_keys_and_sums(monkeypatch):
    from gpuseg.backends.cuda import rounds

    monkeypatch.setattr(rounds, "MOST_NARROW_EDGES", 0)
    monkeypatch.setattr(rounds, "MOST_NARROW_PIXELS", 0)
    for seed in range(10):
        image, options = random_case(seed, 3)
        assert_array_equal(gpuseg.srm(image, **options, backend="cuda"), reference.srm(image, **options))


@pytest.mark.usefixtures("cupy")
@pytest.mark.parametrize("pixels", [2**31, MAX_PIXELS_IN_SLABS])
def test_a_slab_takes_the_rule_of_a_huge_picture(pixels):
    values, rule = data.astronaut()[None, ::9, ::7], merging.rule_for(merging.Options(2000), pixels, 3)

    def labels_on(backend):
        with backend.working_on(values):
            intensities = Intensities(backend.to_device(values), None, pixels)
            return backend.to_host(
                merging.merge(intensities, backend.edges.edge_map(intensities, 0), rule, True, backend)[0]
            )

    expected = labels_on(backends.load_cpu())
    assert expected.max() > 1
    assert_array_equal(labels_on(backends.load_cuda()), expected)


@pytest.mark.usefixtures("emulator")
def test_python_fills_the_struct_that_the_kernels_read():
    from gpuseg.backends.cuda.rounds import MEMBERS

    def compile_with(members):
        places = [f"static_assert(__builtin_offsetof(Forest, {name}) == {8 * k});" for k, name in enumerate(members)]
        source = [
            '#include "cuda.h"',
            '#include "contraction.cu"',
            f"static_assert(sizeof(Forest) == {8 * len(members)});",
        ]
        build("\n".join(source + places) + f"// {(KERNELS / 'contraction.cu').read_text()!r}", f"-I{KERNELS}", "-O0")

    compile_with(MEMBERS)
    with pytest.raises(subprocess.CalledProcessError):
        compile_with([MEMBERS[1], MEMBERS[0], *MEMBERS[2:]])


def test_subnormal_features_are_not_flushed_to_zero(backend):
    features = np.full((1, 1, 2), 1e-40, np.float32)
    assert_array_equal(gpuseg.mean_features([[1, 1]], features, backend=backend), features[0])
