"""The rule that brings a second input onto its picture's grid, and the library's calls that follow it."""

import warnings

import nibabel
import numpy as np
import pytest
import rasterio.warp
import rioxarray  # noqa: F401
import xarray
from affine import Affine
from numpy.testing import assert_array_equal
from PIL import Image
from rasterio.crs import CRS
from skimage import data

import gpuseg
from gpuseg import AlignmentWarning, InputError, metrics
from gpuseg.data.geometry import Geometry
from gpuseg.data.grids import Block, Grid
from gpuseg.inputs.alignment import Aligned, resampling
from gpuseg.io.grids import grid_of_file

pytestmark = pytest.mark.filterwarnings("ignore::gpuseg.AlignmentWarning")

PHOTO = data.astronaut()[:240:4, 100:420:4].copy()  # 60 x 80
GREY = PHOTO[..., 1]
BLOB = ((np.indices(GREY.shape) - [[[20]], [[30]]]) ** 2).sum(0) < 18**2
UTM = CRS.from_epsg(32633).to_wkt()
DEGREES = CRS.from_epsg(4326).to_wkt()


class Numbered:
    """An overlay whose values are its pixels' numbers from 1, and that remembers the most that was read at once."""

    reads_whole_rows = False
    chunk_height = 3

    def __init__(self, grid):
        self.grid = grid
        self.values = np.arange(1, np.prod(grid.shape) + 1).reshape(grid.shape)
        self.most = 0

    def read(self, window):
        self.most = max(self.most, self.values[window].size)
        return Block(self.values[window], None)


def raster(shape, transform, crs=UTM):
    return grid_of_file(shape, Geometry(transform=tuple(transform)[:6], crs=crs))


def filled(block):
    return block.values if block.keep is None else block.values * block.keep


def placed(values, transform, crs=UTM, dims=("y", "x")):
    """As rioxarray gives a raster."""
    height, width = (values.shape[dims.index(name)] for name in "yx")
    x, y = transform * (np.indices((height, width))[::-1] + 0.5)
    coords = {"xc": (("y", "x"), x), "yc": (("y", "x"), y)} if transform.b else {"x": x[0], "y": y[:, 0]}
    return xarray.DataArray(values, coords, dims).rio.write_crs(crs).rio.write_transform(transform)


@pytest.mark.parametrize("seed", range(24))
def test_rasters_line_up_as_gdal_warps_them_in_any_window(seed, monkeypatch):
    monkeypatch.setattr(resampling, "LEAST_READ", 1)
    monkeypatch.setattr(resampling, "LOCATED_AT_ONCE", 500)
    rng = np.random.default_rng(seed)
    shape, own_shape = (tuple(rng.integers(30, 70, 2).tolist()) for _ in range(2))
    corner = Affine.translation(500_000, 4_000_000)
    ours = corner * Affine.rotation(20 * (seed % 4 == 1)) * Affine.scale(10, -10)
    centre = ours * (shape[1] / 2 + rng.normal(0, 8), shape[0] / 2 + rng.normal(0, 8))
    step, crs = rng.uniform(4, 25, 2) * rng.choice([-1, 1], 2), UTM
    if seed % 3 == 0:
        (x,), (y,) = rasterio.warp.transform(UTM, DEGREES, *zip(centre))
        centre, step, crs = (x, y), step * 1e-5, DEGREES
    turn = Affine.rotation([0, 0, 33, 90][seed % 4])
    theirs = Affine.translation(*centre) * turn * Affine.scale(*step) * Affine.translation(-20, -20)
    overlay = Numbered(raster(own_shape, theirs, crs))

    aligned = Aligned(overlay, raster(shape, ours), "mask")
    whole = filled(aligned.read())
    x, y = ours * (np.indices(shape)[::-1].reshape(2, -1) + 0.5)
    column, row = np.floor(~theirs * np.array(rasterio.warp.transform(UTM, crs, x, y))).astype(int)
    inside = (row >= 0) & (row < own_shape[0]) & (column >= 0) & (column < own_shape[1])
    expected = np.where(inside, row * own_shape[1] + column + 1, 0).reshape(shape)
    assert (whole != expected).mean() < 0.006  # centres on the very border of two pixels
    assert aligned.change.covered == pytest.approx(inside.mean(), abs=0.03)
    assert aligned.change.how == ("reprojected" if crs == DEGREES else "resampled")
    for top, bottom in ((0, 1), (7, 26), (shape[0] - 2, shape[0] + 5)):
        assert_array_equal(filled(aligned.read((slice(top, bottom), slice(3, 21)))), whole[top:bottom, 3:21])


def test_a_window_reads_little_of_a_much_finer_overlay():
    overlay = Numbered(raster((2000, 2000), Affine(1, 0, 500_000, 0, -1, 4_000_000)))
    aligned = Aligned(overlay, raster((100, 100), Affine(20, 0, 500_000, 0, -20, 4_000_000)), "mask")
    assert_array_equal(aligned.read().values, overlay.values[10::20, 10::20])
    assert overlay.most <= resampling.LEAST_READ


def test_longitudes_may_run_from_0_or_from_minus_180():
    overlay = Numbered(raster((18, 36), Affine(10, 0, 0, 0, -10, 90), DEGREES))
    aligned = Aligned(overlay, raster((18, 36), Affine(10, 0, -180, 0, -10, 90), DEGREES), "mask")
    assert_array_equal(filled(aligned.read()), np.roll(overlay.values, 18, axis=1))


def test_a_scene_across_the_antimeridian_finds_both_edges_of_a_world_mask():
    overlay = Numbered(raster((180, 360), Affine(1, 0, -180, 0, -1, 90), DEGREES))
    scene = raster((40, 40), Affine(2000, 0, 795_000, 0, -2000, 100_000), CRS.from_epsg(32660).to_wkt())
    values, keep = Aligned(overlay, scene, "mask").read()
    assert keep is None and set(((values - 1) % 360).ravel()) == {0, 359}


def test_a_small_overlay_between_the_probes_still_overlaps():
    overlay = Numbered(raster((3, 3), Affine.translation(500_305, 3_999_695) * Affine.rotation(30) * Affine.scale(10)))
    aligned = Aligned(overlay, raster((5000, 5000), Affine(10, 0, 500_000, 0, -10, 4_000_000)), "markers")
    assert aligned.read((slice(20, 40), slice(20, 40))).keep.sum() in range(7, 12)


@pytest.mark.parametrize(
    ("transform", "crs"),
    [
        (Affine(10, 0, 501_000, 0, -10, 4_000_000), UTM),
        (Affine(10, 0, 500_000, 0, -10, 4_000_000), CRS.from_epsg(32617).to_wkt()),
        (Affine(10, 0, 0, 0, -10, 0), CRS.from_proj4("+proj=ortho +lon_0=-165 +lat_0=-36").to_wkt()),
    ],
    ids=["beside it", "another zone", "the far side of the Earth"],
)
def test_rasters_that_do_not_overlap_are_refused(transform, crs):
    with pytest.raises(InputError, match="do not overlap"):
        Aligned(Numbered(raster((9, 9), transform, crs)), raster((9, 9), Affine(10, 0, 5e5, 0, -10, 4e6)), "mask")


def test_control_points_must_be_the_pictures_own():
    def tied(x):
        return grid_of_file((9, 9), Geometry(crs=DEGREES, control_points=((0, 0, x, 50, 0), (9, 9, x + 1, 49, 0))))

    assert Aligned(Numbered(tied(5)), tied(5), "mask").is_identity
    assert Aligned(Numbered(Grid((9, 9))), tied(5), "mask").is_identity
    with pytest.raises(InputError, match="gdalwarp"):
        Aligned(Numbered(tied(6)), tied(5), "mask")


def staged(shape, scale, translation, unit="micrometer"):
    axes = {name: {"unit": unit, "scale": scale, "translation": translation} for name in "ZYX"[-len(shape) :]}
    return grid_of_file(shape, Geometry(ome_zarr={"axes": axes}))


def test_stage_positions_are_compared_in_one_unit():
    overlay = Numbered(staged((4, 4), 0.001, 0.102, "millimeter"))
    found = filled(Aligned(overlay, staged((3, 8, 8), 1, 100), "mask", "mask").read())
    assert_array_equal(found, np.broadcast_to(np.pad(overlay.values, 2), (3, 8, 8)))


@pytest.mark.parametrize("picture", [staged((8, 8), 0.5, 0), staged((8, 8), 0.5, 1), staged((8, 8), 0.5, 900)])
@pytest.mark.parametrize("scale", [1, 0.5, 3])
def test_a_bare_pixel_size_is_no_position(picture, scale):
    assert Aligned(Numbered(staged((8, 8), scale, 0)), picture, "mask").is_identity


@pytest.mark.parametrize("seed", range(12))
def test_a_scan_matches_its_mask_however_that_is_stored(seed):
    rng = np.random.default_rng(seed)
    affine = np.diag([0.8, 0.8, 2.5, 1])
    if seed % 3:  # oblique, and away from the origin
        affine = (
            nibabel.affines.from_matvec(nibabel.eulerangles.euler2mat(*rng.normal(0, 0.2, 3)), [-90, 20, 7]) @ affine
        )
    inside = rng.random((9, 12, 7)) < 0.7
    scan = nibabel.Nifti1Image(rng.integers(0, 999, inside.shape, np.int16), affine)
    order = np.column_stack([rng.permutation(3), [-1, *rng.choice([-1, 1], 2)]])
    mask = nibabel.Nifti1Image(inside.astype(np.uint8), affine).as_reoriented(order)
    mask = nibabel.Nifti1Image.from_bytes(mask.to_bytes())  # which rounds its affine to float32
    with pytest.warns(AlignmentWarning, match="mask was reordered"):
        assert_array_equal(gpuseg.srm(scan, mask=mask, volume=True) != 0, inside)

    crop = nibabel.Nifti1Image(inside.astype(np.uint8), affine).slicer[2:6, 3:9, 4:5]
    expected = np.zeros_like(inside)
    expected[2:6, 3:9, 4] = inside[2:6, 3:9, 4]
    assert_array_equal(gpuseg.srm(scan, mask=crop, volume=True) != 0, expected)


@pytest.mark.parametrize("affine", [np.eye(4), np.diag([2, 2, 3, 1]), None])
def test_a_mask_saved_without_its_scans_affine_matches_voxel_for_voxel(affine):
    inside = np.random.default_rng(0).random((9, 12, 7)) < 0.7
    scan = nibabel.Nifti1Image(np.ones(inside.shape), nibabel.affines.from_matvec(np.diag([-2, 2, 3]), [9, -5, 4]))
    with warnings.catch_warnings(action="error"):
        labels = gpuseg.srm(scan, mask=nibabel.Nifti1Image(inside.astype(np.uint8), affine), volume=True)
    assert_array_equal(labels != 0, inside)


NAMED = xarray.DataArray(GREY, {"lat": np.linspace(50, 44, 60) ** 1.1, "lon": np.arange(80.0)}, ("lat", "lon"))
NAMED_BLOB = NAMED.copy(data=BLOB)


@pytest.mark.parametrize(
    "mask",
    [
        NAMED_BLOB.T,
        NAMED_BLOB.T.drop_vars(["lat", "lon"]),
        NAMED_BLOB.sortby("lat").rename(lat="latitude", lon="longitude"),
        NAMED_BLOB.roll(lon=17, roll_coords=True),
        NAMED_BLOB[1:45, 10:60],
        NAMED_BLOB.expand_dims("band").chunk(lat=7),
        NAMED.where(BLOB) + 1,
        NAMED_BLOB.astype(np.uint8).where(BLOB, 255).assign_attrs(_FillValue=255),
    ],
    ids=["transposed", "names alone", "south up", "rolled", "cropped", "one band", "NaN", "no-data"],
)
@pytest.mark.parametrize("memory", [None, "400kB"])
def test_an_xarray_mask_goes_by_its_names_and_coordinates(mask, memory):
    assert_array_equal(gpuseg.srm(NAMED, mask=mask, memory=memory), gpuseg.srm(GREY, mask=BLOB))


def test_unnamed_axes_of_an_xarray_go_in_order():
    image = xarray.DataArray(PHOTO[:, :60].transpose(2, 0, 1))
    assert_array_equal(gpuseg.srm(image, mask=xarray.DataArray(BLOB[:, :60]), channel_axis=0) != 0, BLOB[:, :60])


@pytest.mark.parametrize("angle", [0, 25])
def test_a_mask_that_rioxarray_reprojected_comes_back(angle):
    transform = Affine.translation(500_000, 4_000_000) * Affine.rotation(angle) * Affine.scale(10, -10)
    scene = placed(PHOTO.transpose(2, 0, 1), transform, dims=("band", "y", "x"))
    around = {"transform": Affine(2e-5, 0, 14.998, 0, -2e-5, 36.15), "shape": (650, 750)}
    mask = placed(BLOB.astype(np.uint8), transform).rio.reproject(DEGREES, **around, nodata=255)
    with pytest.warns(AlignmentWarning, match="reprojected"):
        assert_array_equal(gpuseg.srm(scene, mask=mask, channel_axis=0) != 0, BLOB)


def test_a_raster_without_coordinates_goes_by_its_transform():
    scene = placed(GREY, Affine(10, 0, 500_000, 0, -10, 4_000_000))
    mask = placed(BLOB[::-1], Affine(10, 0, 500_000, 0, 10, 3_999_400)).drop_vars(["x", "y"])
    assert_array_equal(gpuseg.srm(scene, mask=mask) != 0, BLOB)


@pytest.mark.parametrize("size", [(40, 30), (20, 15), (27, 20), (26, 20), (76, 57)])
def test_a_smaller_mask_is_enlarged(size):
    small = Image.fromarray(BLOB).resize(size, Image.Resampling.NEAREST)
    centres = [((np.arange(n) + 0.5) * m / n + 1e-9).astype(int) for m, n in zip(size[::-1], BLOB.shape, strict=True)]
    with pytest.warns(AlignmentWarning, match="mask was enlarged"):
        assert_array_equal(gpuseg.srm(PHOTO, mask=small) != 0, np.asarray(small)[np.ix_(*centres)])


@pytest.mark.parametrize("shape", [(59, 79), (60, 40), (40, 30), (30, 30), (120, 160), (80,), (2, 60, 80), (0, 0)])
def test_a_mask_of_another_shape_is_refused(shape):
    with pytest.raises(InputError, match="mask has shape"):
        gpuseg.srm(GREY, mask=np.ones(shape, bool))


def test_a_flat_mask_serves_every_slice_and_a_stack_every_frame():
    frames = np.stack([GREY] * 3)
    masks = np.stack([BLOB, ~BLOB, BLOB[::-1]])
    assert_array_equal(gpuseg.srm(frames, mask=BLOB, volume=True) != 0, [BLOB] * 3)
    assert_array_equal(np.array(list(gpuseg.stream(frames, mask=masks))) != 0, masks)
    with pytest.raises(InputError, match="only 2 time points"):
        list(gpuseg.stream(frames, mask=masks[:2]))


def test_a_pillow_mask_is_turned_as_its_picture_is(tmp_path):
    exif = Image.Exif()
    exif[274] = 3
    Image.fromarray(PHOTO).save(tmp_path / "a.png", exif=exif)
    Image.fromarray(BLOB).convert("RGB").save(tmp_path / "mask.png", exif=exif)
    labels = gpuseg.srm(Image.open(tmp_path / "a.png"), mask=Image.open(tmp_path / "mask.png"))
    assert_array_equal(labels != 0, BLOB[::-1, ::-1])


def test_labels_and_truths_are_lined_up_too():
    labels = NAMED.copy(data=gpuseg.srm(GREY, 300))
    other = labels.sortby("lat").T
    assert metrics.covering(labels, other) == 1
    assert metrics.covering(labels, other[10:40]) == 1  # what a truth does not cover is not scored
    assert_array_equal(gpuseg.regions(other, NAMED)["mean_0"], gpuseg.regions(labels.values, GREY)["mean_0"])
    with pytest.raises(InputError, match="out has its axes in another order"):
        gpuseg.srm(NAMED, out=labels.sortby("lat"))


def test_the_markers_of_a_clip_are_lined_up_with_its_first_frame():
    markers = NAMED.copy(data=np.uint8(BLOB) + 1)
    (ids,) = gpuseg.follow([NAMED], markers=markers.sortby("lat").T)
    assert_array_equal(ids, markers)


def test_labels_saved_as_floats_are_labels():
    labels = gpuseg.srm(GREY, 300)
    assert_array_equal(gpuseg.regions(np.float32(labels))["label"], gpuseg.regions(labels)["label"], strict=True)


def test_every_input_of_a_hierarchy_is_lined_up():
    rng = np.random.default_rng(0)
    markers = np.zeros(GREY.shape, np.uint8)
    markers[[5, 20, 50], [70, 30, 9]] = 1, 2, 3
    plain = {"initial": gpuseg.srm(GREY, 3000), "edges": rng.random(GREY.shape), "features": rng.random((15, 20, 5))}
    transform = Affine(10, 0, 500_000, 0, -10, 4_000_000)
    turned = {name: placed(plain[name], transform).sortby("y").T for name in ("initial", "edges")}
    turned["features"] = placed(plain["features"], transform * Affine.scale(4), dims=("y", "x", "band")).sortby("y").T
    expected, tree = gpuseg.hierarchy(GREY, **plain), gpuseg.hierarchy(placed(GREY, transform), **turned)
    assert_array_equal(tree.costs, expected.costs)

    strokes = placed(np.where(markers, markers, 255), transform).rio.write_nodata(255)[2:55, 4:75].T
    assert_array_equal(tree.cut(markers=strokes), expected.cut(markers=markers))
    for name, part in turned.items():
        west = part.sel(x=slice(None, 500_400))
        basins = gpuseg.hierarchy(placed(GREY, transform), **{name: west}).basins
        assert basins[:, :40].all() and not basins[:, 40:].any()


@pytest.mark.parametrize(("shape", "is_refused"), [((64, 6, 8), True), ((384, 4, 5), True), ((16, 16, 64), False)])
def test_features_with_their_channels_first_are_refused(shape, is_refused):
    features = np.random.default_rng(0).random(shape)
    if is_refused:
        with pytest.raises(InputError, match="channels first"):
            gpuseg.hierarchy(PHOTO, features=features)
        features = np.moveaxis(features, 0, -1)
    assert gpuseg.hierarchy(PHOTO, features=features).finest > 1
