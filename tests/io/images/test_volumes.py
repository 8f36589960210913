"""NIfTI and OME-Zarr, and their labels."""

import gzip
import json
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
import zarr

from gpuseg import InputError
from gpuseg.io.images import dependencies, formats, read_image
from tests.io.rasters import labels_for, noise, ome_zarr, whole

AFFINE = np.array([[0, -0.5, 0, 9], [0.25, 0, 0, -8], [0, 0, 3, 7], [0, 0, 0, 1]])


@pytest.mark.parametrize("shape", [(7, 6), (7, 6, 1), (7, 6, 5), (7, 6, 5, 2), (7, 6, 1, 2)])
@pytest.mark.parametrize(
    ("name", "kind", "order"), [("a.nii", nibabel.Nifti1Image, ">"), ("a.nii.gz", nibabel.Nifti2Image, "<")]
)
def test_nifti_labels_lie_on_their_volume(tmp_path, shape, name, kind, order):
    values = noise(*shape, dtype="i2")
    picture = kind(values, AFFINE, kind.header_class(endianness=order), dtype="i2")
    picture.header.set_xyzt_units("mm", "sec")
    picture.set_qform(AFFINE, 1)
    picture.to_filename(tmp_path / name)
    image, pixels = whole(tmp_path / name)
    assert np.array_equal(pixels.squeeze(), values.T.squeeze()) and image.dtype == pixels.dtype == np.int16
    assert (image.geometry.spacing, image.geometry.unit) == ((3, 0.5, 0.25)[-len(image.shape) :], "millimeter")
    labels, picture = nibabel.load(labels_for(tmp_path / name)), nibabel.load(tmp_path / name)
    assert np.array_equal(labels.dataobj, values.astype(int) + (1 << 30)) and labels.get_data_dtype() == np.int32
    assert np.array_equal(labels.get_sform(), AFFINE) and np.array_equal(labels.get_qform(), picture.get_qform())
    assert (labels.header.get_zooms(), labels.header.get_intent()[0]) == (picture.header.get_zooms(), "label")


@pytest.mark.parametrize(
    ("stored", "slope", "dtype"), [("i2", 1, "i4"), ("u1", 2, "i2"), ("i2", 0.5, "f8"), ("f4", 2, "f8")]
)
def test_niftis_scaling_is_applied(tmp_path, stored, slope, dtype):
    picture = nibabel.Nifti1Image((noise(7, 6, 5) - 100.0).astype("i2").astype(stored), AFFINE)
    picture.header.set_slope_inter(slope, -1024)
    picture.to_filename(tmp_path / "a.nii")
    image, pixels = whole(tmp_path / "a.nii")
    assert np.array_equal(pixels[0, ..., 0], nibabel.load(tmp_path / "a.nii").get_fdata().T) and image.dtype == dtype
    assert np.array_equal(
        nibabel.load(labels_for(tmp_path / "a.nii")).dataobj, pixels[0, ..., 0].T.astype(int) + (1 << 30)
    )


def test_niftis_colours_and_vectors_are_channels(tmp_path):
    values = noise(7, 6, 5, 3)
    for stored in (values.view([(name, "u1") for name in "RGB"])[..., 0], values[:, :, :, None]):
        nibabel.Nifti1Image(stored, AFFINE).to_filename(tmp_path / "a.nii.gz")
        frame = read_image(tmp_path / "a.nii.gz")
        assert np.array_equal(frame.pixels, values.transpose(2, 1, 0, 3)) and frame.rgb == (stored.ndim == 3)
        assert nibabel.load(labels_for(tmp_path / "a.nii.gz")).shape[:4] in ((7, 6, 5), (7, 6, 5, 1))


def test_axes_may_rename_but_not_move_a_niftis(tmp_path):
    nibabel.Nifti1Image(noise(7, 6, 5), AFFINE).to_filename(tmp_path / "a.nii")
    assert nibabel.load(labels_for(tmp_path / "a.nii", axes="TYX")).shape == (7, 6, 5)
    with pytest.raises(InputError, match="the file's axes are ZYX"):
        whole(tmp_path / "a.nii", axes="XYZ")


@pytest.mark.parametrize("pack", [bytes, lambda content: gzip.compress(content, 0)], ids=["plain", "gzip"])
def test_a_damaged_nifti_is_refused(tmp_path, pack):
    picture, path = nibabel.Nifti1Image(noise(30, 20, 5), AFFINE), tmp_path / "a.nii"
    content = pack(picture.to_bytes())
    cases = [content[:length] for length in range(0, len(content) - 8, 301)]
    picture.header.set_data_shape((1000, 1000, 1000))
    cases.append(pack(picture.header.binaryblock + bytes(99)))
    if pack is not bytes:
        cases.append(content[:2000] + bytes([content[2000] ^ 1]) + content[2001:])
    for case in cases:
        path.write_bytes(case)
        with pytest.raises(InputError):
            read_image(path)


@pytest.mark.parametrize("version", [2, 3])
def test_ome_zarr_labels_lie_on_their_picture(tmp_path, version):
    values = noise(2, 2, 3, 6, 520, dtype="u2")
    path = ome_zarr(
        tmp_path / "a.ome.zarr", values, "tczyx", version, scale=[9, 1, 3, 0.5, 0.25], translation=[0, 0, 1, 2, 3]
    )
    image, pixels = whole(path)
    assert np.array_equal(pixels, np.moveaxis(values, 1, -1))
    assert (image.axes, image.geometry.spacing, image.geometry.unit) == ("TCZYX", (3, 0.5, 0.25), "micrometer")
    group = zarr.open_group(labels_for(path), mode="r")
    ome = group.attrs["ome"] if version == 3 else group.attrs
    (scales,) = ome["multiscales"]
    assert group.metadata.zarr_format == version and "image-label" in ome
    assert [(axis["name"], axis["unit"]) for axis in scales["axes"]] == [
        ("t", "second"),
        *((name, "micrometer") for name in "zyx"),
    ]
    for factor, dataset in zip((1, 2), scales["datasets"], strict=True):
        scale, translation = dataset["coordinateTransformations"]
        assert (scale["scale"], translation["translation"]) == ([9, 3, 0.5 * factor, 0.25 * factor], [0, 1, 2, 3])
        assert np.array_equal(group[dataset["path"]][:] - (1 << 30), values[:, 0, :, ::factor, ::factor])


@pytest.mark.parametrize("kind", ["plate", "series"])
def test_series_chooses_among_a_zarrs_pictures(tmp_path, kind):
    top = {"plate": {"wells": [{"path": "A/1"}]}} if kind == "plate" else {"bioformats2raw.layout": 3}
    root = zarr.create_group(tmp_path / "a.zarr", zarr_format=2, attributes=top)
    folder = tmp_path / "a.zarr" / ("A/1" if kind == "plate" else "")
    if kind == "plate":
        root.create_group("A/1", attributes={"well": {"images": [{"path": "0"}, {"path": "1"}]}})
    for number in range(2):
        ome_zarr(folder / str(number), noise(6, 7, seed=number), "yx", 2)
    with pytest.raises(InputError, match=r"2 separate pictures.*--series"):
        read_image(tmp_path / "a.zarr")
    assert np.array_equal(read_image(tmp_path / "a.zarr", series=1).pixels[..., 0], noise(6, 7, seed=1))


def test_a_plain_array_and_a_slides_colours(tmp_path):
    zarr.create_array(tmp_path / "plain", data=noise(6, 7, 3))
    assert np.array_equal(read_image(tmp_path / "plain").pixels, noise(6, 7, 3))
    omero = {"channels": [{"color": colour} for colour in ("FF0000", "00ff00", "0000FF")]}
    assert read_image(ome_zarr(tmp_path / "slide", noise(3, 6, 7), "cyx", omero=omero)).rgb
    assert not read_image(ome_zarr(tmp_path / "stains", noise(3, 6, 7), "cyx")).rgb


def test_a_zarr_is_one_picture_that_depends_on_every_chunk(tmp_path):
    path = ome_zarr(tmp_path / "a.ome.zarr", noise(6, 7), "yx", chunks=(3, 7))
    assert formats.is_picture_folder(path) and not formats.is_picture_folder(tmp_path)
    assert [str(file.relative_to(path)) for file in dependencies(path)] == [
        "s0/c/0/0",
        "s0/c/1/0",
        "s0/zarr.json",
        "zarr.json",
    ]
    assert [formats.without_suffix(Path(name)).name for name in ("a.b.OME.zarr", "a.nii.gz", "a.ome.tif")] == [
        "a.b",
        "a",
        "a.ome",
    ]
    (path / "s0/c/1/0").write_bytes(b"damaged")
    with pytest.raises(InputError, match="damaged"):
        read_image(path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"compressor": {"id": "pickle"}}, "pickle"),
        ({"shape": [10**6] * 2}, "limit"),
        ({"chunks": [10**6] * 2}, "too large"),
    ],
)
def test_a_zarrs_header_is_checked_before_its_chunks_are_read(tmp_path, change, cause):
    header = ome_zarr(tmp_path / "a.zarr", noise(6, 7), "yx", 2) / "s0/.zarray"
    header.write_text(json.dumps(json.loads(header.read_text()) | change))
    with pytest.raises(InputError, match=cause):
        read_image(tmp_path / "a.zarr")


def test_a_missing_library_names_the_extra(tmp_path, monkeypatch):
    path = ome_zarr(tmp_path / "a.zarr", noise(6, 7), "yx")
    monkeypatch.setitem(sys.modules, "zarr", None)
    with pytest.raises(InputError, match=r"gpuseg\[bio\]"):
        read_image(path)
