"""The task behind `gpuseg explore`."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import product
from math import prod
from typing import Any, ClassVar

import numpy as np

import gpuseg
from gpuseg import backends
from gpuseg.errors import InputError
from gpuseg.inputs.settings.ranges import display_ranges
from gpuseg.io.images import Frame
from gpuseg.io.previews import write_png
from gpuseg.io.sheets import laid_out
from gpuseg.jobs.tasks.settings import frame_arguments, frame_scan
from gpuseg.jobs.work import Work
from gpuseg.methods.merging import Options

QS = [2**power for power in range(3, 14)]
MOST_SLICES, MOST_READ = 32, 1 << 28  # of a volume; and pixels in whole slices
PLACES = (1 / 2, 1 / 4, 3 / 4, 0, 1)  # along each axis, where a crop with something in it is sought


@dataclass(frozen=True)
class Explore:
    name: ClassVar[str] = "explore"

    options: Options
    size: int
    centre: tuple[int, ...] | None = None
    backend: str = "auto"

    def __call__(self, work: Work) -> dict[str, Any]:
        corner, crop = self._crop(work)
        chosen = work.settings("auto")  # of the whole picture, so that a Q means here what it will mean there
        arguments = asdict(self.options) | frame_arguments(crop, chosen["value_range"])
        middle = len(crop.pixels) // 2 if crop.pixels.ndim == 4 else ...
        shown = display_ranges(frame_scan(crop), crop.rgb)
        draw = partial(gpuseg.render, image=crop.pixels[middle], channel_axis=-1, value_range=shown)
        tiles, counts = {}, {}
        for q in QS:
            with work.computing():
                labels = gpuseg.srm(crop.pixels, **arguments | dict[str, Any](q=q, backend=self.backend))
            counts[str(q)], used = int(labels.max()), backends.last_used()
            caption = f"Q {q}: {labels.max():,} region{'s' * int(labels.max() != 1)}"
            tiles[caption] = draw(labels[middle])
        plain = draw(labels[middle], style="image", borders=False)
        write_png(work.output(".explore.png"), laid_out({f"the crop; auto chooses Q {chosen['q']}": plain} | tiles))
        box = [[start, start + length] for start, length in zip(corner, labels.shape, strict=True)]
        return {"backend": used, **chosen, "crop": box, "regions_by_q": counts}

    def _crop(self, work: Work) -> tuple[list[int], Frame]:
        """Its first pixel's place, and the crop: where it was asked for, or else as central as shows something."""
        shape = work.image.shape
        slices = [max(min(MOST_SLICES, MOST_READ // prod(shape[1:])), 1)] * (len(shape) == 3)
        sizes = np.minimum([*slices, self.size, self.size], shape)
        centres = product(*([round(share * length) for share in PLACES] for length in shape))
        if self.centre is not None:
            if len(self.centre) != len(shape) or any(np.greater_equal(self.centre, shape)):
                raise InputError(f"--at needs {','.join('ZYX'[-len(shape) :])} within its shape, which is {shape}")
            centres = product(*zip(self.centre))
        corners = dict.fromkeys(tuple(np.clip(centre - sizes // 2, 0, shape - sizes).tolist()) for centre in centres)

        best, slab, first = None, None, None
        for corner in corners:
            if slab is None or corner[0] != first:
                first, slab = corner[0], work.read(0, corner[0], corner[0] + int(sizes[0]))
            box = slice(None), *(slice(at, at + length) for at, length in zip(corner[1:], sizes[1:], strict=True))
            crop = replace(slab, pixels=slab.pixels[box].copy(), mask=None if slab.mask is None else slab.mask[box])
            share = _textured_share(crop)
            if best is None or share > best[0]:
                best = share, list(corner), crop
            if share >= 0.5:
                break
        assert best is not None
        return best[1:]


def _textured_share(crop: Frame) -> float:
    """Of the pixels that count and differ from the one before them."""
    pixels = crop.pixels.reshape(-1, crop.pixels.shape[-1])
    textured = (pixels != np.roll(pixels, 1, axis=0)).any(1) & np.isfinite(pixels).all(1)
    return float((textured if crop.mask is None else textured & crop.mask.ravel()).mean())
