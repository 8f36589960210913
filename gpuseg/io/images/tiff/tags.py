"""The tags that only GDAL interprets. gpuseg notices them, and moves them as they are."""

from typing import Any

from tifffile import TiffPage

# Pixel scale, tie points, transformation, the three that hold the keys, GDAL's metadata and no-data, and RPCs.
GDAL_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 42112, 42113, 50844)


def gdal_tags(page: TiffPage) -> list[tuple[int, int, int, Any, bool]]:
    """As tifffile's `extratags`."""
    copies = []
    for tag in (page.tags[code] for code in GDAL_TAGS if code in page.tags):
        value = tag.value
        if isinstance(value, str | bytes):  # the keys point into it by byte, so it must not be decoded or trimmed
            page.parent.filehandle.seek(tag.valueoffset)
            value = page.parent.filehandle.read(tag.count)
        copies.append((tag.code, int(tag.dtype), tag.count, value, True))
    return copies
