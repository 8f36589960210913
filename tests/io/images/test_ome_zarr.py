"""OME-Zarr of each version means what its writers mean, and its labels line up with it."""

import json
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
import yaozarrs
import zarr

from gpuseg import InputError
from gpuseg.io.images import dependencies, formats, read_image
from tests.io.rasters import labels_for, noise, ome_zarr, whole

SAMPLES = Path(__file__).with_name("samples")
SPACE = {"type": "space", "unit": "micrometer"}


def edited(path, edit):
    """Change the first multiscale picture of a Zarr 3, and the metadata around it."""
    header = json.loads((path / "zarr.json").read_text())
    edit(header["attributes"]["ome"]["multiscales"][0], header["attributes"]["ome"])
    (path / "zarr.json").write_text(json.dumps(header))
    return path


def with_axes(path, values, *axes, **options):
    return edited(ome_zarr(path, values, "tczyx"[-values.ndim :], **options), lambda image, _: image.update(axes=axes))


def multiscale(path):
    attributes = zarr.open_group(path, mode="r").attrs
    return attributes.get("ome", attributes)["multiscales"][0]


def test_what_ome_zarr_py_writes_by_default():
    """The sample is version 0.6, from ome-zarr 0.21."""
    image, pixels = whole(SAMPLES / "by-ome-zarr-py.zarr")
    assert np.array_equal(pixels[0], np.moveaxis(np.arange(480).reshape(2, 3, 8, 10), 0, -1))
    assert (image.geometry.physical_spacing, image.geometry.unit) == ((2, 0.5, 0.25), "micrometer")
    assert image.channel_names == ("DAPI", "GFP")
    assert whole(SAMPLES / "by-ome-zarr-py.zarr", channels=(1,))[0].channel_names == ("GFP",)


def test_a_smaller_level_keeps_its_meaning():
    level = SAMPLES / "by-ome-zarr-py.zarr/s1"
    image, _ = whole(level)
    assert (image.axes, image.shape, image.geometry.spacing) == ("CZYX", (3, 4, 5), (2, 1, 0.5))
    assert (SAMPLES / "by-ome-zarr-py.zarr/zarr.json").resolve() in dependencies(level)


@pytest.mark.parametrize("version", ["0.4", "0.5", "0.6"])
def test_ngff_zarr_writes_a_picture_and_validates_its_labels(tmp_path, version):
    ngff = pytest.importorskip("ngff_zarr")
    values = noise(2, 3, 1, 6, 7, dtype="u2")
    place = {"scale": {"t": 9, "z": 2, "y": 0.5, "x": 0.25}, "translation": {"t": 0, "z": 1, "y": 2, "x": 3}}
    picture = ngff.to_ngff_image(values, dims="tczyx", axes_units=dict.fromkeys("zyx", "nanometer"), **place)
    ngff.to_ngff_zarr(str(tmp_path / "a.zarr"), ngff.to_multiscales(picture, scale_factors=[]), version=version)
    image, pixels = whole(tmp_path / "a.zarr")
    assert np.array_equal(pixels, np.moveaxis(values[:, :, 0], 1, -1))
    assert (image.geometry.spacing, image.geometry.unit) == ((0.5, 0.25), "nanometer")
    (labels,) = ngff.from_ngff_zarr(str(labels_for(tmp_path / "a.zarr")), validate=True).images
    assert (labels.scale, labels.translation) == (place["scale"], place["translation"])
    assert np.array_equal(labels.data - (1 << 30), values[:, 0])


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("names", ["yx", "czyx", "tzyx", "tcyx", *map("".join, permutations("zyx"))])
def test_labels_have_the_pictures_axes_and_pass_a_validator(tmp_path, version, names):
    random = np.random.default_rng(list(names.encode()))
    for trial in range(2):
        lengths = {"t": 1 + trial, "c": 2, "z": int(random.choice([1, 18])), "y": 5, "x": 520}
        values = noise(*map(lengths.get, names))
        scale = random.uniform(1, 2, len(names)).tolist()
        (folder := tmp_path / str(trial)).mkdir()
        path = labels_for(ome_zarr(folder / "a.zarr", values, names, version, scale=scale))
        yaozarrs.validate_zarr_store(path)
        found = multiscale(path)
        assert "".join(axis["name"] for axis in found["axes"]) == names.replace("c", "")
        kept = [size for name, size in zip(names, scale, strict=True) if name != "c"]
        assert found["datasets"][0]["coordinateTransformations"][0]["scale"] == kept
        expected = values.take(0, names.index("c")) if "c" in names else values
        assert np.array_equal(zarr.open_array(path / "0", mode="r")[:] - (1 << 30), expected)


def test_labels_keep_further_coordinate_systems(tmp_path):
    axes = [{"name": "c", "type": "channel"}, {"name": "y", **SPACE}, {"name": "x", **SPACE}]
    systems = [{"name": name, "axes": axes} for name in ("atlas", "stage")]
    turned = {"type": "affine", "affine": [[1, 0, 0, 0], [0, 0, 1, 5], [0, -1, 0, 6]]}
    turned |= {"input": {"name": "stage"}, "output": {"name": "atlas"}}

    def edit(image, ome):
        del image["axes"]
        image["datasets"][0]["coordinateTransformations"][0] |= {"input": {"path": "s0"}, "output": {"name": "stage"}}
        image |= {"coordinateSystems": systems, "coordinateTransformations": [turned]}
        ome["version"] = "0.6"

    path = labels_for(edited(ome_zarr(tmp_path / "a.zarr", noise(2, 6, 7), "cyx", scale=[1, 2, 3]), edit))
    assert (multiscale(path)["coordinateSystems"], multiscale(path)["coordinateTransformations"]) == (systems, [turned])
    assert whole(path)[0].geometry.spacing == (2, 3)
    pytest.importorskip("ngff_zarr").from_ngff_zarr(str(path), validate=True)


@pytest.mark.parametrize("version", ["0.7", "0.9.dev1", "0.10", "1.0"])
def test_an_unknown_version_is_refused_by_name(tmp_path, version):
    path = edited(ome_zarr(tmp_path / "a.zarr", noise(6, 7), "yx"), lambda _, ome: ome.update(version=version))
    for named in (path, path / "s0"):
        with pytest.raises(InputError, match=f"OME-Zarr {version}, and"):
            read_image(named)


def test_an_unknown_transformation_is_refused(tmp_path):
    change = {"coordinateTransformations": [{"type": "scale", "path": "sizes"}]}
    with pytest.raises(InputError, match="transformation that gpuseg does not know"):
        read_image(edited(ome_zarr(tmp_path / "a.zarr", noise(6, 7), "yx"), lambda image, _: image.update(change)))


@pytest.mark.parametrize("axis", [{"name": "angle"}, {"name": "z", "type": "lifetime"}])
def test_an_unknown_axis_is_refused_by_name_unless_it_has_one_step(tmp_path, axis):
    axes = (axis, {"name": "y", **SPACE}, {"name": "x", **SPACE})
    path = with_axes(tmp_path / "a.zarr", noise(3, 6, 7), *axes)
    with pytest.raises(InputError, match=f"meant by '{axis['name']}'.*--axes"):
        read_image(path)
    assert read_image(path, axes="CYX").pixels.shape == (6, 7, 3)
    yaozarrs.validate_zarr_store(labels_for(path, axes="TYX"))
    assert read_image(with_axes(tmp_path / "b.zarr", noise(1, 6, 7), *axes)).pixels.shape == (6, 7, 1)


def test_axes_in_space_may_have_any_names(tmp_path):
    axes = [{"name": name, **SPACE} for name in ("anterior", "superior", "left")]
    path = with_axes(tmp_path / "a.zarr", noise(3, 6, 7), *axes, scale=[3, 2, 1])
    assert whole(path)[0].geometry.spacing == (3, 2, 1)
    assert multiscale(labels_for(path))["axes"] == axes


def test_an_unknown_unit_leaves_only_the_proportions(tmp_path):
    axes = [{"name": name, "type": "space", "unit": "cubit"} for name in "yx"]
    geometry = whole(with_axes(tmp_path / "a.zarr", noise(6, 7), *axes, scale=[2, 1]))[0].geometry
    assert (geometry.spacing, geometry.physical_spacing) == ((2, 1), None)


def test_chunks_are_found_in_folders_that_the_header_does_not_mention(tmp_path):
    values = noise(1, 2, 1, 6, 7)
    group = zarr.create_group(
        tmp_path / "a", zarr_format=2, attributes={"multiscales": [{"datasets": [{"path": "0"}]}]}
    )
    group.create_array("0", data=values, chunks=(1, 1, 1, 4, 4), chunk_key_encoding={"name": "v2", "separator": "/"})
    header = tmp_path / "a/0/.zarray"
    header.write_text(header.read_text().replace("dimension_separator", "unused"))
    assert np.array_equal(read_image(tmp_path / "a").pixels, np.moveaxis(values[0, :, 0], 0, -1))


@pytest.mark.parametrize("version", [2, 3])
def test_an_empty_groups_header_does_not_make_a_folder_a_picture(tmp_path, version):
    zarr.create_array(tmp_path / "a.zarr", data=noise(6, 7))
    before = dependencies(tmp_path / "a.zarr")
    zarr.open_group(tmp_path, mode="a", zarr_format=version)
    assert formats.is_picture_folder(tmp_path / "a.zarr") and not formats.is_picture_folder(tmp_path)
    assert dependencies(tmp_path / "a.zarr") == before


def test_a_zarr_depends_on_the_chunks_behind_its_links(tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=noise(6, 7))
    (tmp_path / "a.zarr/c").rename(tmp_path / "elsewhere")
    (tmp_path / "a.zarr/c").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/loop").symlink_to(tmp_path / "a.zarr")
    assert dependencies(tmp_path / "a.zarr") == [tmp_path / "a.zarr/c/0/0", tmp_path / "a.zarr/zarr.json"]
