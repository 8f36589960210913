"""The largest input that gpuseg takes."""

from gpuseg.errors import InputError

MAX_PIXELS = 1_400_000_000  # the three edges of each voxel must be numbered in 32 bits
MAX_PIXELS_IN_SLABS = 200_000_000_000
MAX_ROW_PIXELS = 400_000_000  # in a row or a slice of a picture in slabs, since a slab has three or more
MAX_LABELS = 2**31 - 1
MAX_CHANNELS = 1024
MAX_BASINS = 1 << 23  # merging takes about a kilobyte for each; a 4K picture can start from single pixels
MAX_GRAPH_BASINS = 1 << 25  # for the Ward criterion, which takes a third of that, and for any in slabs
MAX_COUNTERS = 1 << 29  # in the models of all basins; 4 GiB
MOST_IMPLICIT_CHANNELS = 4  # a last axis up to this long is channels, unless something says otherwise


def check_size(pixels: int, channels: int) -> None:
    if pixels > MAX_PIXELS:
        raise InputError(
            f"the picture has {pixels:,} pixels, and the limit is {MAX_PIXELS:,}. Crop or reduce it; only `srm`, "
            "`superpixels`, `objects` and the commands `segment`, `hierarchy`, `objects` and `measure` take more, "
            "from an array, a tiled or striped TIFF, a VRT, OME-Zarr or NIfTI"
        )
    if channels > MAX_CHANNELS:
        raise InputError(f"the picture has {channels:,} channels, and the limit is {MAX_CHANNELS:,}")


def check_size_in_slabs(pixels: int) -> None:
    if pixels > MAX_PIXELS_IN_SLABS:
        raise InputError(f"the picture has {pixels:,} pixels, and the limit is {MAX_PIXELS_IN_SLABS:,}")


def check_basins(count: int, counters_each: int, most: int | None = None) -> None:
    most = most or MAX_BASINS
    if count > most:
        raise InputError(f"there are {count:,} regions to start from, and the limit is {most:,}: use larger ones")
    if count * counters_each > MAX_COUNTERS:
        raise InputError(
            f"the models of {count:,} regions need {count * counters_each:,} counters, and the limit is "
            f"{MAX_COUNTERS:,}: use fewer bins or channels, or larger basins"
        )


def least_basin(pixels: int, most: int = MAX_BASINS) -> int:
    """Basins of this size cannot be too many."""
    return max(-(-pixels // most), 1)
