"""`srm` within a budget, from and to arrays that are not in memory.

The `whole_and_in_slabs` fixture tests its labels further.
"""

import errno
import os
import re
import shutil
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import dask.array
import h5py
import numpy as np
import pytest
import xarray
import zarr
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal
from skimage import data

import gpuseg
from gpuseg import InputError, backends
from gpuseg.data.sizes import as_bytes
from gpuseg.io.staging import Staging
from gpuseg.methods.srm.slabs import labelling, layout, segmenting, spill, walking
from gpuseg.runtime import memory

IMAGE = data.astronaut()[:200, 100:330].copy()
MASK = ((np.indices(IMAGE.shape[:2]) - 100) ** 2).sum(0) < 110**2
OPTIONS = {"q": 2000, "delta": 1, "min_size": 6}


class Watched:
    """An array that can only be sliced, and remembers the most rows that were asked for."""

    def __init__(self, array):
        self.array, self.shape, self.dtype, self.most = array, array.shape, array.dtype, 0

    def __getitem__(self, key):
        self.most = max(self.most, len(self.array[key]))
        return self.array[key]

    def __setitem__(self, key, rows):
        self.most = max(self.most, len(rows))
        self.array[key] = rows


def stored(kind, array, path):
    if kind == "zarr":
        return zarr.create_array(path, data=array, chunks=(16, 64, 3)[: array.ndim])
    if kind == "hdf5":
        return h5py.File(path, "w").create_dataset("data", data=array, chunks=True)
    if kind == "memmap":
        mapped = np.lib.format.open_memmap(path, "w+", array.dtype, array.shape)
        mapped[:] = array
        return mapped
    return xarray.DataArray(array) if kind == "xarray" else dask.array.from_array(array, chunks=50)


@pytest.fixture(scope="module")
def expected():
    return gpuseg.srm(IMAGE, **OPTIONS, mask=MASK, backend="cpu")


@pytest.fixture
def scratch_seen(monkeypatch):
    folders, new_stem = [], spill.new_stem
    monkeypatch.setattr(spill, "new_stem", lambda folder: folders.append(folder) or new_stem(folder))
    return folders


@pytest.mark.parametrize("kind", ["zarr", "hdf5", "memmap", "xarray", "dask"])
@pytest.mark.parametrize("budget", ["2MB", None])
def test_every_kind_of_array_in_and_out(tmp_path, expected, scratch_seen, kind, budget):
    (tmp_path / "results").mkdir()
    image, mask = stored(kind, IMAGE, tmp_path / "image"), stored(kind, MASK, tmp_path / "mask")
    out = stored(kind, np.full(MASK.shape, -1, np.int64), tmp_path / "results/labels")
    assert gpuseg.srm(image, **OPTIONS, mask=mask, out=out, memory=budget) is out
    assert_array_equal(out[:], expected)
    assert (len(scratch_seen) > 3) == bool(budget) and not any(folder.exists() for folder in scratch_seen)
    if budget and kind in ("zarr", "hdf5", "memmap"):
        assert scratch_seen[0].parent == tmp_path / "results"


def test_no_array_is_taken_whole(expected):
    image, mask, out = Watched(IMAGE), Watched(MASK), Watched(np.zeros_like(expected))
    gpuseg.srm(image, **OPTIONS, mask=mask, out=out, memory="2MB")
    assert_array_equal(out.array, expected)
    assert max(image.most, mask.most, out.most) < len(IMAGE) / 3


def test_a_lazy_xarray_keeps_its_no_data():
    slabs = np.where(MASK, IMAGE.transpose(2, 0, 1).astype(np.uint16) * 9, 65535)
    lazy = xarray.DataArray(dask.array.from_array(slabs, chunks=60), attrs={"_FillValue": 65535})
    assert_array_equal(gpuseg.srm(lazy, channel_axis=0, memory="3MB"), gpuseg.srm(slabs, mask=MASK, channel_axis=0))


@pytest.mark.parametrize(
    "image",
    [
        np.where(MASK[..., None], IMAGE / 10_000, np.nan),
        IMAGE[..., 0] // 16,
        np.int64(-(2**63)) + IMAGE,
        IMAGE[..., 1].reshape(20, 46, 50).astype(np.uint16),
        IMAGE[None, ..., 0],
    ],
    ids=["reflectance", "dim", "huge integers", "volume", "one slice"],
)
def test_the_automatic_choices_are_those_of_the_whole(image, scratch_seen):
    volume = image.ndim == 3 and image.shape[-1] > 3
    assert_array_equal(gpuseg.srm(image, volume=volume, memory="2.5MB"), gpuseg.srm(image, volume=volume))
    assert len(scratch_seen) > 2


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.slow
def test_tables_on_disk_and_wide_numbers_change_nothing(monkeypatch, expected, wide):
    in_files, allocate = [], memory.Tables.allocate

    def watched(tables, length, dtype):
        tables.spare = min(tables.spare, 3000)
        in_files.append(length * np.dtype(dtype).itemsize > tables.spare)
        return allocate(tables, length, dtype)

    monkeypatch.setattr(memory.Tables, "allocate", watched)
    monkeypatch.setattr(walking, "PIECES_PER_REPAIR", 10**9)
    monkeypatch.setattr(walking, "MOST_32_BIT_NODES", 0 if wide else walking.MOST_32_BIT_NODES)
    monkeypatch.setattr(spill, "BLOCK_WORDS", 500)
    assert_array_equal(gpuseg.srm(IMAGE, **OPTIONS, mask=MASK, memory="2MB"), expected)
    assert sum(in_files) > 5


def test_a_flat_region_spans_every_slab(backend, scratch_seen):
    image = np.full((24, 40), 50, np.uint8)
    image[:, 25:] = np.random.default_rng(0).integers(150, 256, (24, 15))
    labels = gpuseg.srm(image, 500, memory="45kB", backend=backend)
    assert_array_equal(labels, gpuseg.srm(image, 500, backend="cpu"))
    assert (labels[:, :25] == 1).all() and len(scratch_seen) >= 4


def test_a_picture_too_large_for_the_gpu_goes_through_it_in_slabs(cupy, monkeypatch, scratch_seen):
    from gpuseg.backends.cuda import capacity

    image = IMAGE[:90, :80]
    monkeypatch.setattr(capacity, "free_memory", lambda: 900_000)
    monkeypatch.setattr(segmenting, "FITS_ANY_DEVICE", 0)
    labels = gpuseg.srm(cupy.asarray(image), 3000)
    assert backends.last_used() == "cuda" and len(scratch_seen) >= 3
    assert_array_equal(labels.get(), gpuseg.srm(image, 3000, backend="cpu"))


def test_a_budget_too_small_names_one_that_would_do(expected):
    image = Watched(IMAGE)
    with pytest.raises(InputError, match="too little") as caught:
        gpuseg.srm(image, **OPTIONS, mask=MASK, memory="100kB")
    assert image.most == 0
    (enough,) = re.findall(r"it needs (\S+B)", str(caught.value))
    assert_array_equal(gpuseg.srm(image, **OPTIONS, mask=MASK, memory=enough), expected)


@pytest.mark.parametrize("seed", range(30))
def test_a_layout_covers_the_picture_within_its_budget(seed):
    rng = np.random.default_rng(seed)
    shape = tuple((10 ** rng.uniform(0.5, 3.6, rng.integers(2, 4))).astype(int).tolist())
    needs = layout.Needs(shape, int(rng.integers(1, 9)), 2, int(rng.integers(0, 3)), int(rng.choice([1, 256])))
    budget = int(needs.slab(1) * 10 ** rng.uniform(0, 3))
    spans, workers = layout.lay_out(needs, budget, 0, 8, None, int(rng.choice([1, 64])))
    assert [span.start for span in spans] == [0, *(span.stop for span in spans[:-1])] and spans[-1].stop == shape[0]
    assert len(spans) > 1 and workers * needs.slab(spans[0].stop) <= budget


@pytest.mark.parametrize("call", [gpuseg.srm, gpuseg.hierarchy, gpuseg.settings, gpuseg.regions])
def test_a_lazy_array_past_the_limit_is_refused_unread(call):
    with pytest.raises(InputError, match="limit"):
        call(Watched(np.broadcast_to(np.uint8(0), (500_000, 500_000))))


def test_labels_never_wrap(monkeypatch):
    for budget in (None, "2MB"):
        with pytest.raises(InputError, match="uint8 cannot number"):
            gpuseg.srm(IMAGE, 4000, out=np.zeros(MASK.shape, np.uint8), memory=budget)
    monkeypatch.setattr(labelling, "MAX_LABELS", 100)
    with pytest.raises(InputError, match="int32 labels end at 100"):
        gpuseg.srm(IMAGE, 4000, memory="2MB")


@pytest.mark.parametrize(
    "options",
    [
        {"memory": "lots"},
        {"memory": -1},
        {"out": np.zeros((3, 3), int)},
        {"out": []},
        {"out": np.broadcast_to(0, MASK.shape)},
        {"out": np.zeros(MASK.shape, bool)},
        {"mask": Watched(MASK[1:]), "memory": "2MB"},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        gpuseg.srm(IMAGE, **options)


@pytest.mark.parametrize(("text", "size"), [("4GB", 4 * 10**9), ("512 MiB", 2**29), ("1.5g", 15 * 10**8), ("70", 70)])
def test_sizes_as_users_write_them(text, size):
    assert as_bytes(text) == size


def test_scratch_space_is_checked_first(tmp_path, monkeypatch):
    image = Watched(IMAGE)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(OSError, match="scratch files may take") as caught:
        gpuseg.srm(image, memory="2MB", scratch=tmp_path)
    assert caught.value.errno == errno.ENOSPC and image.most == 0 and not list(tmp_path.iterdir())


def test_a_picture_that_barely_fits_is_tried_whole_where_slabs_have_no_scratch_space(monkeypatch, scratch_seen):
    monkeypatch.setattr("gpuseg.methods.srm.SURELY_ONE_SLAB", 0)
    monkeypatch.setattr(segmenting, "ALWAYS_FREE", 0)
    monkeypatch.setattr(memory, "available", lambda: 18 * MASK.size)
    labels = gpuseg.srm(IMAGE)
    assert scratch_seen
    scratch_seen.clear()
    monkeypatch.setattr(segmenting, "_free_space", lambda _: 0)
    assert_array_equal(gpuseg.srm(IMAGE), labels)
    assert not scratch_seen


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_scratch_goes_after_a_fault_and_after_a_kill(tmp_path, error):
    class Failing(Watched):
        def __getitem__(self, key):
            if list(tmp_path.glob("*/*.maps")):
                raise error
            return self.array[key]

    (tmp_path / ".scratch-killed.gpuseg~").mkdir()
    (tmp_path / ".scratch-killed.gpuseg~/left").touch()
    alive = Staging(tmp_path / "scratch-alive")
    alive.take()
    with pytest.raises(error):
        gpuseg.srm(Failing(IMAGE), 32, memory="2MB", scratch=tmp_path)
    assert list(tmp_path.iterdir()) == [alive.folder]
    alive.release()


@pytest.mark.parametrize(
    ("line", "folder", "files"),
    [
        ("0::/pod/box", "pod", {"memory.max": 9000, "memory.current": 5000, "memory.stat": "inactive_file 300"}),
        ("0::/elsewhere", ".", {"memory.max": 9000, "memory.current": 5000, "memory.stat": "active_file 300"}),
        (
            "4:memory:/job",
            "memory/job",
            {"memory.limit_in_bytes": 9000, "memory.usage_in_bytes": 5000, "memory.stat": "total_inactive_file 300"},
        ),
    ],
)
def test_the_default_budget_is_within_a_containers_limit(tmp_path, monkeypatch, line, folder, files):
    (tmp_path / folder / "box").mkdir(parents=True)
    (tmp_path / folder / "box/memory.max").write_text("max\n")
    for name, content in files.items():
        (tmp_path / folder / name).write_text(f"{content}\n")
    (tmp_path / "own").write_text(f"2:cpu:/\n{line}\n")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    assert memory.available() == 4300


def rows_that_kill_a_worker_once(rows, folder, block_id=None):
    Path(folder, f"worker-{os.getpid()}").touch()
    if block_id[0] == 2 and not Path(folder, "killed").exists():
        Path(folder, "killed").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.02)
    return rows


@pytest.mark.slow
def test_a_dask_array_uses_the_cluster_and_outlives_a_worker(tmp_path, expected):
    lazy = dask.array.from_array(IMAGE, chunks=(50, -1, -1))
    image = lazy.map_blocks(rows_that_kill_a_worker_once, str(tmp_path), meta=IMAGE[:0])
    shared = zarr.create_array(tmp_path / "labels", shape=MASK.shape, chunks=(16, 64), dtype="i4")
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(**settings, silence_logs=50) as cluster, Client(cluster) as client:
        gpuseg.srm(image, **OPTIONS, mask=MASK, out=shared)
        assert "paint_into" in client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.task_prefixes))
        own = gpuseg.srm(lazy, **OPTIONS, mask=dask.array.from_array(MASK, 70), scratch=tmp_path)
    assert_array_equal(shared[:], expected)
    assert_array_equal(own, expected)
    assert (tmp_path / "killed").exists() and len(list(tmp_path.glob("worker-*"))) >= 2
    assert not (tmp_path / f"worker-{os.getpid()}").exists() and not list(tmp_path.glob(".*"))
