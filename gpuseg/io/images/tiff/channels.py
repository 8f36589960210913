"""Find the names of a TIFF's channels, such as its stains."""

from tifffile import TiffFile, TiffPageSeries

from gpuseg.io.images.tiff import slides
from gpuseg.io.images.tiff.sizes import ome_pixels


def names(tiff: TiffFile, series: TiffPageSeries) -> tuple[str | None, ...]:
    match series.kind:
        case "ome":
            found = [channel.get("Name") for channel in ome_pixels(tiff, series).iterfind("{*}Channel")]
        case "lsm":
            found = ((tiff.lsm_metadata or {}).get("ChannelColors") or {}).get("ColorNames", [])
        case "mmstack":
            found = (tiff.micromanager_metadata or {}).get("Summary", {}).get("ChNames", [])
        case "imagej" if series.keyframe.samplesperpixel == 1:
            # It labels planes, which are the channels if there is no other axis.
            labels = (tiff.imagej_metadata or {}).get("Labels", [])
            found = labels if isinstance(labels, list) else [labels]
        case _:
            found = slides.channel_names(tiff, series)
    return tuple(found)
