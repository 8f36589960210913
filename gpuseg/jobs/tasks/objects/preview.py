"""The preview of `gpuseg objects`: each object's outline, on the picture itself."""

import numpy as np

import gpuseg
from gpuseg.io.previews import write_png
from gpuseg.jobs.outputs.measurements import shown_pixels
from gpuseg.jobs.work import Work
from gpuseg.methods.objects.search import Search
from gpuseg.typing import Style

ON_A_DARK_GROUND = (255, 255, 0)
ON_A_BRIGHT_GROUND = (0, 230, 0)  # no common stain is green


class ObjectsPreview:
    """A `style` of None asks for no preview."""

    def __init__(self, work: Work, style: Style | None) -> None:
        self._work = work
        self._style = style

    def is_due(self, time: int, count: int) -> bool:
        """A series is shown by its first time point that has objects, or else by its last."""
        return self._style is not None and (count > 0 or time == self._work.image.times - 1)

    def write(self, labels: np.ndarray, pixels: np.ndarray, mask: np.ndarray | None, search: Search) -> None:
        """A volume is shown by its middle slice."""
        assert self._style is not None
        middle = len(labels) // 2 if labels.ndim == 3 else ...
        mask = None if mask is None else mask[middle]
        shown = shown_pixels(self._work, pixels[middle], mask, search.keywords["value_range"])
        colour = ON_A_DARK_GROUND if search.options.bright else ON_A_BRIGHT_GROUND
        picture = outlined(labels[middle], shown, self._style, colour)
        if mask is not None:
            picture[~mask] = 0
        write_png(self._work.output(".preview.png"), picture)
        self._style = None


def outlined(labels: np.ndarray, shown: np.ndarray, style: Style, colour: tuple[int, int, int]) -> np.ndarray:
    """RGB. `style` fills the objects, and `colour` takes those of their pixels that touch another label."""
    ground = gpuseg.render(np.ones_like(labels), shown, style="image", borders=False, channel_axis=-1)
    filled = gpuseg.render(labels, shown, style=style, borders=False, channel_axis=-1)
    around = np.pad(labels, 1, "edge")
    is_outline = np.zeros(labels.shape, bool)
    for neighbours in (around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]):
        is_outline |= neighbours != labels
    filled[is_outline] = colour
    return np.where(labels[..., None] == 0, ground, filled)
