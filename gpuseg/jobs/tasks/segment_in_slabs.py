"""Segment a file out of core, or shared among a cluster's workers: labels, table and preview in one pass."""

from pathlib import Path
from typing import Any

from gpuseg import backends
from gpuseg.io.labels import labels_writer
from gpuseg.jobs.outputs.measurements import Measurements
from gpuseg.jobs.tasks.slabs import SampledPreview, reserved_bytes, source_of, write_slabs
from gpuseg.jobs.work import Work
from gpuseg.methods.merging import Options
from gpuseg.methods.srm.slabs.segmenting import in_slabs
from gpuseg.typing import Style


def segment_in_slabs(
    work: Work, path: Path, options: Options, choice: str, style: Style | None, measurements: Measurements
) -> dict[str, Any]:
    """Write the labels to `path`, and return what the report should say."""
    image = work.image
    resources = work.resources()
    reserved = reserved_bytes(work, style is not None)
    preview = None if style is None else SampledPreview(image.shape, len(image.channels), image.dtype)
    value_range = work.reading.value_range
    if image.times > 1:
        chosen = work.settings(options.q)
        options = options.with_choices(chosen)
        value_range = chosen["value_range"]
    regions = 0

    with labels_writer(path, image.shape, image.times, image.geometry, pyramid=image.in_parts) as writer:
        for time in range(image.times):
            source = source_of(work, time)
            with in_slabs(
                source, options, value_range, choice, resources, colours=image.rgb, reserved=reserved
            ) as segmented:
                used = backends.last_used()
                write_slabs(segmented, source, writer, measurements, not options.occlusion, time, preview)
                regions += segmented.count
            if preview is not None and style is not None:
                preview.write(work, style)
                preview = None
    reported = options.with_choices(segmented.settings.keywords).reported
    return {"regions": regions, "backend": used, **reported, "value_range": segmented.settings.value_range}
