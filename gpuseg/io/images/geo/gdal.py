"""The terms on which GDAL runs: local files only, no code from them, and a small cache."""

import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any

import rasterio
from rasterio.env import GDALVersion, get_gdal_config, set_gdal_config
from rasterio.errors import NodataShadowWarning, NotGeoreferencedWarning
from rasterio.io import DatasetReader
from rasterio.session import DummySession

from gpuseg.errors import InputError
from gpuseg.io import buckets
from gpuseg.io.images.geo.linked_files import linked_files

CACHE_BYTES = 64 << 20  # GDAL's own default is a twentieth of the machine's memory

_MISREADS_MOSAICS = not GDALVersion.runtime().at_least("3.12")  # it leaves a window with one source unfilled
_SKIPS_SOURCES = re.compile(rb"SkipNonContributingSources\W+(?!false|no|off|0)\w+\s*[<\"']", re.IGNORECASE)
_OPTIONS = {
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",  # a second fence, behind `linked_files`
    "GDAL_VRT_ENABLE_PYTHON": "NO",
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",  # so that it finds sidecars by the names that `sidecars` knows
    "GDAL_PAM_ENABLED": "YES",
    "GDAL_NUM_THREADS": "1",  # its threads would not see these options
    "VRT_NUM_THREADS": "1",
    "VRT_SHARED_SOURCE": "0",  # threads must not meet in one source
    "GDAL_VRT_WARP_USE_DATASET_RASTERIO": "NO",  # warp block by block, whatever the window
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",  # which gives unset memory for a cut-off file
}


class _SmallCache:
    """The cache is the whole process's, so it shrinks when the first thread enters and grows when the last leaves."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._before = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._before = get_gdal_config("GDAL_CACHEMAX")
                set_gdal_config("GDAL_CACHEMAX", min(self._before, CACHE_BYTES))
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                set_gdal_config("GDAL_CACHEMAX", self._before)


_small_cache = _SmallCache()


@contextmanager
def environment(**options: str) -> Iterator[None]:
    """Hold this for each call into GDAL. Its options belong to the calling thread."""
    for category in (NotGeoreferencedWarning, NodataShadowWarning):
        warnings.filterwarnings("ignore", category=category, module=r"gpuseg\.")
    with rasterio.Env(session=DummySession(), **{**_OPTIONS, **options}), _small_cache:
        yield


def open_raster(name: Path | str, driver: str, **options: Any) -> DatasetReader:
    """Unlike `rasterio.open`, this ties the dataset to no thread. It must be called within `environment`."""
    return DatasetReader(name, driver=driver, sharing=False, **options)


def open_by_ranges(path: Path) -> DatasetReader:
    """`open_raster` for a TIFF in a bucket. GDAL sees only this file, and makes no request itself."""

    def opener(name: str, mode: str = "rb") -> IO[bytes]:
        if name != str(path):
            raise FileNotFoundError(name)
        return buckets.open_file(path, defers_faults=True)

    return rasterio.open(str(path), driver="GTiff", opener=opener)


def check_linked_files(path: Path) -> int:
    """Refuse a raster unless all that it leads GDAL to are sound local rasters. Return their tallest block's height."""
    tallest = 1
    for file, driver in linked_files(path).items():
        if driver is None:
            continue
        prefix = "" if file == path else f"{file}: "
        if driver == "VRT" and _MISREADS_MOSAICS and _SKIPS_SOURCES.search(file.read_bytes()):
            raise InputError(
                f"{prefix}GDAL {rasterio.__gdal_version__} misreads parts of a VRT with SkipNonContributingSources; "
                "remove that setting, or install rasterio 1.5 or later"
            )
        try:
            dataset = open_raster(file, driver)
        except UnicodeEncodeError:
            raise InputError(f"{prefix}rasterio opens only paths that are valid UTF-8; rename it") from None
        except rasterio.RasterioIOError as error:
            raise InputError(f"{prefix}GDAL cannot open it ({error})") from error
        with closing(dataset):
            check_overviews(dataset, prefix)
            tallest = max([tallest, *(rows for rows, _ in dataset.block_shapes)])
    return tallest


def check_overviews(dataset: DatasetReader, prefix: str = "") -> None:
    if dataset.tags(ns="OVERVIEWS"):
        raise InputError(f"{prefix}its metadata names another file as its overviews, which gpuseg does not allow")
