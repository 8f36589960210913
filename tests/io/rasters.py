"""Small files of each kind, written by the libraries that users write them with."""

import numpy as np
import rasterio
import zarr

from gpuseg.io.images import open_image
from gpuseg.io.labels import labels_suffix, write_labels

PLACE = {"crs": "EPSG:32633", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000)}


def noise(*shape, dtype=np.uint8, seed=0):
    return np.random.default_rng(seed).integers(1, 250, shape).astype(dtype)


def by_gdal(path, bands, mask=None, driver="GTiff", **options):
    count, height, width = bands.shape
    with rasterio.open(path, "w", driver, width, height, count, dtype=bands.dtype, **{**PLACE, **options}) as file:
        file.write(bands)
        if mask is not None:
            file.write_mask(mask)
    return path


def source(name, band=1, extra=""):
    name = f'<SourceFilename relativeToVRT="1">{name}</SourceFilename>'
    return f"<SimpleSource>{name}<SourceBand>{band}</SourceBand>{extra}</SimpleSource>"


def vrt(path, *bands, size=(8, 8), kind="Byte", top=""):
    """Each of `bands` is the XML within one."""
    inner = "".join(f'<VRTRasterBand dataType="{kind}">{band}</VRTRasterBand>' for band in bands)
    path.write_text(f'<VRTDataset rasterXSize="{size[1]}" rasterYSize="{size[0]}">{top}{inner}</VRTDataset>')
    return path


def ome_zarr(path, values, names, version=3, chunks="auto", scale=None, translation=None, **more):
    kinds = {"t": {"type": "time", "unit": "second"}, "c": {"type": "channel"}}
    axes = [{"name": name, **kinds.get(name, {"type": "space", "unit": "micrometer"})} for name in names]
    changes = [{"type": "scale", "scale": scale or [1] * len(names)}]
    changes += [{"type": "translation", "translation": translation}] if translation else []
    ome = {"multiscales": [{"axes": axes, "datasets": [{"path": "s0", "coordinateTransformations": changes}]}], **more}
    group = zarr.create_group(path, zarr_format=version, attributes={"ome": ome} if version == 3 else ome)
    group.create_array("s0", data=values, chunks=chunks)
    return path


def whole(path, **choices):
    """The picture, and all its time points in one array."""
    with open_image(path, **choices) as image:
        return image, np.stack([frame.pixels for frame in image.frames()])


def labels_for(path, **choices):
    """Write the picture's first channel, plus 2**30, as its labels. They go beside it, or beside its Zarr."""
    image, pixels = whole(path, **choices)
    labels = pixels[..., 0].astype(np.int32) + (1 << 30)
    beside = path.parent if path.parent.suffix == ".zarr" else path
    target = beside.with_name("labels" + labels_suffix(image.geometry))
    write_labels(target, labels, image.shape, image.times, image.geometry)
    return target
