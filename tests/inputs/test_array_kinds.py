"""Every kind of array gives the same labels whole, in slabs and on a cluster."""

import os

import dask.array
import h5py
import nibabel
import numpy as np
import pytest
import xarray
import zarr
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal
from skimage import data

import gpuseg
from gpuseg.methods import srm as srm_module
from gpuseg.methods.srm.slabs import spill

PHOTO = data.astronaut()
FILL = -9999


class Variable:
    """As netCDF's variables: it states the type that it stores, and its slices are scaled and masked."""

    def __init__(self, values):
        self._stored = (values * 4).astype(np.int16).filled(FILL)
        self.shape = values.shape
        self.ndim = values.ndim
        self.dtype = self._stored.dtype

    def __getitem__(self, key):
        return np.ma.masked_equal(self._stored[key], FILL) / np.float32(4)

    def __array__(self, dtype=None, copy=None):
        return self[...].data


def scaled_nifti(values, path):
    image = nibabel.Nifti1Image((values.data * 4).astype(np.int16), np.eye(4))
    image.header.set_slope_inter(0.25, 0)
    image.to_filename(path.with_suffix(".nii"))
    return nibabel.load(path.with_suffix(".nii"))


def memory_mapped(values, path):
    np.save(path.with_suffix(".npy"), values.data)
    return np.load(path.with_suffix(".npy"), mmap_mode="r")


def opened_xarray(values, path):
    xarray.DataArray(values.filled(np.nan), name="a").to_zarr(path, consolidated=False)
    return xarray.open_dataarray(path, engine="zarr", consolidated=False, chunks=None)


def chunked(values):
    return dask.array.from_array(values, chunks=[-(-length // 3) for length in values.shape])


KEEP_THEIR_MASK = {
    "masked": lambda values, _: values,
    "list of masked rows": lambda values, _: list(values),
    "NaN": lambda values, _: values.filled(np.nan),
    "Dask, masked": lambda values, _: chunked(values),
    "netCDF": lambda values, _: Variable(values),
    "Dask of netCDF": lambda values, _: chunked(Variable(values)),
    "xarray, no-data": lambda values, _: xarray.DataArray(values.filled(FILL), attrs={"_FillValue": FILL}),
    "xarray of Dask": lambda values, _: xarray.DataArray(chunked(values.filled(FILL)), attrs={"nodata": FILL}),
    "xarray of a file": opened_xarray,
}
HAVE_NO_MASK = {
    "memory-mapped": memory_mapped,
    "Zarr": lambda values, path: zarr.create_array(path, data=values.data, chunks=(5, 16, 16, 3)[: values.ndim]),
    "HDF5": lambda values, path: h5py.File(path, "w").create_dataset("a", data=values.data.astype(">f4")),
    "Dask": lambda values, _: chunked(values.data),
    "nibabel": scaled_nifti,
    "nibabel's proxy": lambda values, path: scaled_nifti(values, path).dataobj,
    "Dask of the proxy": lambda values, path: chunked(scaled_nifti(values, path).dataobj),
}
KINDS = KEEP_THEIR_MASK | HAVE_NO_MASK


def case(kind, seed, folder):
    """Some keywords for `srm` with an image of this kind and a mask of any, and the same as NumPy's arrays."""
    rng = np.random.default_rng([seed, list(KINDS).index(kind)])
    shape = [(70, 50), (1, 70, 50), (12, 20, 15)][seed % 3]
    top, left = rng.integers(0, 50, 2)
    height, width = shape[-2:]
    slices = [PHOTO[top + z :: 420 // height, left :: 420 // width][:height, :width] for z in range(12)]
    pixels = np.array(slices[: shape[0]]) if len(shape) == 3 else slices[0]
    values = np.ma.masked_array(np.float32(pixels) / 4 + 10, False)
    if kind in KEEP_THEIR_MASK:
        values[rng.random(values.shape) < 0.03] = np.ma.masked
        values[..., :6, :9, :] = np.ma.masked
    channel_axis = [None, 0, -1][rng.integers(3)]
    values = values[..., 0] if channel_axis is None else np.moveaxis(values, -1, channel_axis)
    options = {"channel_axis": channel_axis, "volume": len(shape) == 3, "delta": int(rng.integers(2))}
    given, plain = {"image": KINDS[kind](values, folder / "image")}, {"image": values.filled(np.nan)}
    if seed % 2:
        mask_kind = rng.choice(list(KINDS))
        mask = np.ma.masked_array(np.float32(rng.random(shape) < 0.9), False)
        if mask_kind in KEEP_THEIR_MASK:
            mask[..., -4:] = np.ma.masked
        given["mask"], plain["mask"] = KINDS[mask_kind](mask, folder / "mask"), mask.filled(0) != 0
    return given | options, plain | options


@pytest.fixture
def slabs(monkeypatch):
    seen, new_stem = [], spill.new_stem
    monkeypatch.setattr(spill, "new_stem", lambda folder: seen.append(folder) or new_stem(folder))
    return seen


@pytest.mark.parametrize("kind", KINDS)
def test_whole_and_in_slabs(kind, tmp_path_factory, slabs, seeds):
    for seed in seeds(6):
        given, plain = case(kind, seed, tmp_path_factory.mktemp("arrays"))
        expected = gpuseg.srm(**plain)
        assert expected.max() > 1
        assert_array_equal(gpuseg.srm(**given), expected)
        assert not slabs
        assert_array_equal(gpuseg.srm(**given, memory="360kB"), expected)
        assert len(slabs) > 1
        slabs.clear()


@pytest.mark.parametrize("kind", KINDS)
def test_the_other_methods(kind, tmp_path):
    given, plain = case(kind, 3, tmp_path)
    del given["delta"], plain["delta"]
    assert gpuseg.settings(**given) == gpuseg.settings(**plain)
    assert_array_equal(gpuseg.hierarchy(**given).basins, gpuseg.hierarchy(**plain).basins)
    one = np.ones((70, 50), np.int32)
    tables = [gpuseg.regions(one, it["image"], channel_axis=it["channel_axis"]) for it in (given, plain)]
    assert tables[0]["mean_0"] == pytest.approx(tables[1]["mean_0"]) and tables[0]["area"] == tables[1]["area"]


@pytest.mark.slow
def test_on_a_cluster(tmp_path_factory, monkeypatch):
    settings = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None, "host": "127.0.0.1"}
    monkeypatch.chdir(tmp_path_factory.mktemp("workers"))
    with LocalCluster(**settings, silence_logs=50) as cluster, Client(cluster) as client:
        for kind in [kind for kind in KINDS if "Dask" in kind]:
            for seed in (1, 3):
                monkeypatch.chdir(folder := tmp_path_factory.mktemp("client"))
                given, plain = case(kind, seed, folder)
                expected = gpuseg.srm(**plain)
                out = zarr.create_array(
                    "out.zarr", shape=expected.shape, chunks=(1, 2, 50)[-expected.ndim :], dtype="i4"
                )
                assert_array_equal(gpuseg.srm(**given, out=out)[:], expected)
        assert "paint_into" in client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.task_prefixes))
        assert list(client.run(os.listdir).values()) == [[]]

        unshared = zarr.create_array(
            "memory://labels", shape=expected.shape, chunks=(1, 20, 15)[-expected.ndim :], dtype="i4"
        )
        assert_array_equal(gpuseg.srm(**given, out=unshared)[:], expected)


def test_a_picture_that_runs_out_of_memory_whole_goes_on_in_slabs(monkeypatch, slabs):
    def no_memory(*_):
        raise MemoryError

    expected = gpuseg.srm(PHOTO[:90])
    monkeypatch.setattr(srm_module, "SURELY_ONE_SLAB", 0)
    monkeypatch.setattr(srm_module, "merge", no_memory)
    assert_array_equal(gpuseg.srm(PHOTO[:90]), expected)
    assert slabs


def test_an_out_that_would_be_filled_through_a_copy_is_refused():
    torch = pytest.importorskip("torch")
    with pytest.raises(gpuseg.InputError, match="bfloat16"):
        gpuseg.srm(PHOTO, out=torch.zeros(PHOTO.shape[:2], dtype=torch.bfloat16))
