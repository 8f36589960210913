"""Label files hold every value, and keep their picture's axes, voxel size and place."""

import numpy as np
import pytest
import tifffile
from PIL import Image

from gpuseg import InputError
from gpuseg.io.images import open_image
from gpuseg.io.labels import write_labels

pytest.importorskip("imagecodecs")


@pytest.fixture
def labels_of(tmp_path):
    """Save a picture with some tags, and open the labels that are written for it."""

    def write(shape, **tags):
        tifffile.imwrite(tmp_path / "in.tif", np.zeros(shape, np.uint8), **tags)
        with open_image(tmp_path / "in.tif") as image:
            frames = [np.ones(image.shape, np.int32)] * image.times
            write_labels(tmp_path / "out.tif", frames, image.shape, image.times, image.geometry)
        return tifffile.TiffFile(tmp_path / "out.tif")

    return write


@pytest.mark.parametrize(
    ("times", "shape", "axes"),
    [(1, (700, 801), "YX"), (1, (1, 1), "YX"), (1, (3, 5, 4), "ZYX"), (3, (5, 3), "TYX"), (2, (4, 5, 6), "TZYX")],
)
def test_values_and_axes_survive(tmp_path, times, shape, axes):
    frames = np.random.default_rng(0).integers(0, 2**31, (times, *shape), np.int32)
    write_labels(tmp_path / "a.tif", iter(frames), shape, times)
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert (tiff.series[0].axes, tiff.series[0].dtype) == (axes, np.int32)
        assert np.array_equal(tiff.asarray(), frames if times > 1 else frames[0])
    with Image.open(tmp_path / "a.tif") as through_libtiff:
        assert np.array_equal(through_libtiff, frames.reshape(-1, *shape[-2:])[0])


@pytest.mark.parametrize("shape", [(2, 5, 3, 6, 7), (1, 1, 1, 6, 7)])
def test_imagej_calibration_is_kept(labels_of, shape):
    calibration = {"spacing": 2.5, "unit": "\\u00B5m", "finterval": 0.1}
    with labels_of(shape, imagej=True, resolution=(4, 8), metadata={"axes": "TZCYX", **calibration}) as tiff:
        assert calibration.items() <= tiff.imagej_metadata.items()
        assert tiff.pages[0].resolution == (4, 8)


def test_ome_voxel_size_is_kept(labels_of):
    sizes = {"PhysicalSizeX": 0.25, "PhysicalSizeXUnit": "µm", "PhysicalSizeZ": 3.0, "TimeIncrement": 2.0}
    with labels_of((2, 2, 5, 6, 7), ome=True, metadata={"axes": "CTZYX", **sizes}) as tiff:
        assert (tiff.series[0].axes, tiff.series[0].shape) == ("TZYX", (2, 5, 6, 7))
        assert sizes.items() <= tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"].items()


def test_resolution_turns_with_the_picture(labels_of):
    with labels_of((6, 7), resolution=(100, 200), resolutionunit="CENTIMETER", extratags=[(274, "H", 1, 6)]) as tiff:
        page = tiff.pages[0]
        assert (page.shape, page.resolution, page.resolutionunit) == ((7, 6), (200, 100), 3)
        assert 274 not in page.tags


def test_an_unknown_resolution_unit_becomes_none(tmp_path):
    Image.new("L", (4, 3)).save(tmp_path / "in.tif", resolution=5, resolution_unit=0)
    with open_image(tmp_path / "in.tif") as image:
        write_labels(tmp_path / "out.tif", [np.ones((3, 4), np.int32)], (3, 4), 1, image.geometry)
    with tifffile.TiffFile(tmp_path / "out.tif") as tiff:
        assert (tiff.pages[0].resolution, tiff.pages[0].resolutionunit) == ((5, 5), 1)


def test_georeferencing_is_kept_and_zero_is_no_data(labels_of):
    tags = [
        (33550, "d", 3, (30, 30, 0)),
        (33922, "d", 6, (0, 0, 0, 101985, 2826915, 0)),
        (34735, "H", 16, (1, 1, 0, 3, 1026, 34737, 9, 0, 2057, 34736, 1, 0, 3072, 0, 1, 32618)),
        (34736, "d", 1, (6378137.0,)),
        (34737, "s", 0, " Réseau|".encode()),
        (42113, "s", 0, "255"),
    ]
    with labels_of((6, 7), extratags=tags) as tiff:
        assert tiff.geotiff_metadata["ModelPixelScale"] == [30, 30, 0]
        assert tiff.geotiff_metadata["ModelTiepoint"] == [0, 0, 0, 101985, 2826915, 0]
        assert tiff.geotiff_metadata["ProjectedCSTypeGeoKey"] == 32618
        assert tiff.pages[0].tags.valueof("GDAL_NODATA") == "0"


@pytest.mark.parametrize(
    "text", ["2\n0.5\n0.25\n-3\n101\n200\n", "\ufeff2,0\r\n0,5\r\n0,25\r\n-3\r\n101\r\n200\r\n\r\n"]
)
def test_a_world_file_becomes_georeferencing(labels_of, tmp_path, text):
    (tmp_path / "in.TFW").write_bytes(text.encode())
    with labels_of((6, 7)) as tiff:
        matrix = np.reshape(tiff.pages[0].tags.valueof("ModelTransformationTag"), (4, 4))
    assert (matrix @ [0.5, 0.5, 0, 1])[:2].tolist() == [101, 200]
    assert (matrix @ [1.5, 0.5, 0, 1])[:2].tolist() == [103, 200.5]
    (tmp_path / "in.TFW").write_text(text[:5])
    with pytest.raises(InputError, match=r"in\.TFW, does not hold six numbers"):
        labels_of((6, 7))
