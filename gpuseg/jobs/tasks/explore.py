"""The task behind `gpuseg explore`: one crop, segmented at a ladder of Q, on one sheet."""

from dataclasses import dataclass, replace
from itertools import product
from math import ceil, log2, prod
from typing import Any, ClassVar

import numpy as np

import gpuseg
from gpuseg import backends
from gpuseg.data.gradient_weights import USUAL_BLUR
from gpuseg.errors import InputError
from gpuseg.io.images import Frame
from gpuseg.io.previews import write_png
from gpuseg.io.sheets import laid_out
from gpuseg.jobs.outputs.measurements import shown_pixels
from gpuseg.jobs.tasks.settings import frame_arguments
from gpuseg.jobs.work import Work
from gpuseg.methods.merging import Options
from gpuseg.typing import BackendName

PANELS = 11  # each at twice the Q of the one before
USUAL_TOP = 13  # the last panel's Q is 2 to this power, or more to pass the automatic Q
MOST_SLICES = 32  # of a volume
MOST_READ = 1 << 28  # pixels, in whole slices
PLACES = (1 / 2, 1 / 4, 3 / 4, 0, 1)  # along each axis, where a crop with something in it is sought


@dataclass(frozen=True)
class Explore:
    name: ClassVar[str] = "explore"

    options: Options
    size: int
    centre: tuple[int, ...] | None = None
    backend: BackendName = "auto"

    def __call__(self, work: Work) -> dict[str, Any]:
        corner, crop = self._crop(work)
        chosen = work.settings("auto")  # of the whole picture, so that a Q means here what it will mean there
        automatic = self.options.with_choices(chosen)
        arguments = frame_arguments(crop, chosen["value_range"])
        middle = len(crop.pixels) // 2 if crop.pixels.ndim == 4 else ...
        mask = None if crop.mask is None else crop.mask[middle]
        shown = shown_pixels(work, crop.pixels[middle], mask, work.reading.value_range)
        tiles, counts, panels = {}, {}, {}
        top = max(USUAL_TOP, ceil(log2(chosen["q"])))
        for q in (2**power for power in range(top + 1 - PANELS, top + 1)):
            options = replace(automatic, q=q)
            with work.computing():
                labels = gpuseg.srm(crop.pixels, **vars(options), **arguments, backend=self.backend)
            used = backends.last_used()
            count = counts[str(q)] = int(labels.max())
            panels[" ".join(_order_flags(options) + _other_flags(options))] = count
            caption = f"{' '.join(_order_flags(options))}: {count:,} region{'s' * (count != 1)}"
            tiles[caption] = gpuseg.render(labels[middle], shown)
        plain = gpuseg.render(labels[middle], shown, style="image", borders=False)
        write_png(work.output(".explore.png"), laid_out({f"the crop; auto chooses Q {chosen['q']}": plain} | tiles))
        box = [[start, start + length] for start, length in zip(corner, labels.shape, strict=True)]
        found = {"backend": used, **automatic.reported, "value_range": chosen["value_range"], "crop": box}
        return found | {"regions_by_q": counts, "panels": panels}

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

        best = slab = first = None
        for corner in corners:
            if slab is None or corner[0] != first:
                first = corner[0]
                slab = work.read(0, first, first + int(sizes[0]))
            box = slice(None), *(slice(at, at + length) for at, length in zip(corner[1:], sizes[1:], strict=True))
            crop = replace(slab, pixels=slab.pixels[box].copy(), mask=None if slab.mask is None else slab.mask[box])
            share = _textured_share(crop)
            if best is None or share > best[0]:
                best = share, list(corner), crop
            if share >= 0.5:
                break
        assert best is not None
        return best[1:]


def _order_flags(options: Options) -> list[str]:
    """The options of `gpuseg segment` for Q and the order. A number for Q alone would mean the paper's order."""
    if options.order == "difference":
        return [f"-q {options.q}"]
    return [f"-q {options.q}", "--order gradient"] + [f"--blur {options.blur}"] * (options.blur != USUAL_BLUR)


def _other_flags(options: Options) -> list[str]:
    given = (name for name in ("delta", "rule", "min_size") if getattr(options, name) != getattr(Options, name))
    return [f"--{name.replace('_', '-')} {getattr(options, name)}" for name in given]


def _textured_share(crop: Frame) -> float:
    """Of the pixels that count and differ from the one before them."""
    pixels = crop.pixels.reshape(-1, crop.pixels.shape[-1])
    textured = (pixels != np.roll(pixels, 1, axis=0)).any(1) & np.isfinite(pixels).all(1)
    return float((textured if crop.mask is None else textured & crop.mask.ravel()).mean())
