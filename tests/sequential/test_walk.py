"""The host's repairs, which ordinary pictures seldom need."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpuseg
from gpuseg import backends
from gpuseg.sequential.walk import Walker
from tests import reference

pytestmark = pytest.mark.usefixtures("whole_and_in_slabs")


def specks_on_a_ramp(seed, shape):
    """A region drifts along the ramp, so its mean lies far from what a guess can see."""
    rng = np.random.default_rng(seed)
    ramp = np.tensordot(rng.uniform(0.5, 3.5, len(shape)), np.indices(shape), 1)
    specks = np.kron(rng.random([-(-side // 4) for side in shape]) < 0.15, np.ones([4] * len(shape)))
    picture = ramp + specks[tuple(map(slice, shape))] * rng.uniform(20, 70) + rng.normal(0, rng.choice([1, 4]), shape)
    return np.abs(picture % 510 - 255).astype(np.uint8)


@pytest.mark.parametrize("shape", [(70, 80), (12, 20, 24)])
@pytest.mark.slow
def test_wrong_guesses_are_repaired(backend, shape, monkeypatch, request):
    repairs = []

    def counted(walker, walked=Walker.walked):
        repairs.append(len(np.unique(walked(walker).moves[:, 1])))
        return walked(walker)

    monkeypatch.setattr(Walker, "walked", counted)
    monkeypatch.setattr("gpuseg.backends.cpu.tiles.TILE_PIXELS", 400)
    for seed in range(5 if "in slabs" in request.node.name else 0, 10):
        image = specks_on_a_ramp(seed, shape)
        options = {"q": [150, 400, 1500][seed % 3], "rule": "srm", "delta": seed % 2, "volume": len(shape) == 3}
        assert_array_equal(gpuseg.srm(image, **options, backend=backend), reference.srm(image, **options), f"{seed}")
    assert backends.last_used() == backend
    assert sum(repairs) > 20


@pytest.mark.usefixtures("emulator")
@pytest.mark.slow
def test_guessing_always_changes_no_label(tmp_path, monkeypatch, request):
    """With every hook guessed, it is the seals alone that keep a wrong guess from being folded away."""
    from gpuseg.backends.cuda import runtime

    for path in runtime.KERNELS.iterdir():
        source = path.read_text().replace("likely(f, own, across, bound) ? GUESS : CORE", "GUESS")
        assert (source != path.read_text()) == (path.name == "contraction.cu")
        (tmp_path / path.name).write_text(source)
    monkeypatch.setattr(runtime, "KERNELS", tmp_path)
    monkeypatch.setattr(
        runtime, "_modules", {key: it for key, it in runtime._modules.items() if key[1] != "contraction"}
    )
    for seed in range(0, 24, 5 if "in slabs" in request.node.name else 1):
        image = specks_on_a_ramp(seed, (90, 100))
        # The "srm" bound is least near 35 pixels, so a seal that used the bound at the final size would fail here.
        options = {"q": 2.0 ** (5 + seed / 3), "rule": ["srm", "srm", "psis"][seed % 3], "delta": seed % 2}
        assert_array_equal(gpuseg.srm(image, **options, backend="cuda"), gpuseg.srm(image, **options, backend="cpu"))


@pytest.mark.parametrize("tile", [400, 1 << 14])
@pytest.mark.slow
def test_long_straight_borders(backend, tile, monkeypatch):
    """Whole batches of edges then lie between the same two regions, which small tiles cut into many atoms."""
    monkeypatch.setattr("gpuseg.backends.cpu.tiles.TILE_PIXELS", tile)
    image = np.repeat(np.uint8([[60], [100], [140], [120], [100], [80]]), 700, axis=1)
    image[3:, ::50] += 20
    for q in (60, 150, 400, 900):
        assert_array_equal(gpuseg.srm(image, q, backend=backend), reference.srm(image, q), f"q {q}")
