"""Find the picture that is meant, among a TIFF's series and a microscope's positions."""

from itertools import product
from typing import NamedTuple

from tifffile import TiffFile, TiffPageSeries

from gpuseg.io.images import axes
from gpuseg.io.images.tiff import slides
from gpuseg.io.images.tiff.windows import page_numbers


class Choice(NamedTuple):
    series: TiffPageSeries
    fixed: dict[int, int]  # the position: an index along each axis of the series that counts separate pictures


def choose(tiff: TiffFile, index: int | None, split_positions: bool) -> Choice:
    if tiff.series[0].kind in slides.KINDS:
        pictures = slides.scans(tiff)
    else:
        pictures = [series for series in tiff.series if _is_picture_of(tiff, series)] or list(tiff.series)
    first = pictures[0]
    if split_positions and (positions := _positions(first)) and (len(pictures) == 1 or first.kind == "lsm"):
        if index is None and first.is_multifile:  # a file of a set stands for the position that it holds
            positions = [position for position in positions if _holds(tiff, position)] or positions
        shape = tuple(size for axis, size in enumerate(first.shape) if axis not in positions[0].fixed)
        return positions[axes.choose_picture([shape] * len(positions), index)]
    if index is None and len(pictures) > 1 and _is_stack_written_page_by_page(pictures):
        pages = [one.keyframe for one in pictures]
        return Choice(TiffPageSeries(pages, (len(pages), *pages[0].shape), first.dtype, "Q" + pages[0].axes), {})
    return Choice(pictures[axes.choose_picture([series.shape for series in pictures], index)], {})


def _is_stack_written_page_by_page(pictures: list[TiffPageSeries]) -> bool:
    first = pictures[0]
    are_alike = all(len(one) == 1 and one.keyframe.hash == first.keyframe.hash for one in pictures)
    return first.kind in ("generic", "shaped", "geotiff") and are_alike


def window_of(choice: Choice) -> tuple[slice, ...]:
    """The part of the series that was chosen."""
    return tuple(
        slice(choice.fixed[axis], choice.fixed[axis] + 1) if axis in choice.fixed else slice(0, size)
        for axis, size in enumerate(choice.series.shape)
    )


def _positions(series: TiffPageSeries) -> list[Choice]:
    letters = "RPM" if series.kind == "lsm" else "R"  # to other dialects, P is a phase
    sizes = {axis: size for axis, size in enumerate(series.shape) if series.axes[axis] in letters and size > 1}
    indices = product(*map(range, sizes.values())) if sizes else ()
    return [Choice(series, dict(zip(sizes, position, strict=True))) for position in indices]


def _holds(tiff: TiffFile, choice: Choice) -> bool:
    pages = (choice.series[number] for number in page_numbers(choice.series, window_of(choice)))
    return any(page is not None and page.parent is tiff for page in pages)


def _is_picture_of(tiff: TiffFile, series: TiffPageSeries) -> bool:
    """Not a thumbnail or a mask, nor one of the pictures that OME metadata lists but other files hold."""
    elsewhere = series.kind == "ome" and not any(page is not None and page.parent is tiff for page in series)
    return not (elsewhere or series.keyframe.is_reduced or series.keyframe.is_mask)
