"""Measure what `objects` needs to know of a picture: whether its objects are bright, and how wide they are.

Both come from trials on a sample of the picture: the objects that one trial finds give the scale of the next.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuseg.data.gradient_weights import Spacing
from gpuseg.methods.objects import finding
from gpuseg.methods.objects.cues import Context, ball_size
from gpuseg.methods.objects.signal import Mixture, levels_of, mixture_for
from gpuseg.methods.objects.windows import Sample, Window
from gpuseg.runtime import threads
from gpuseg.runtime.pipeline import ahead
from gpuseg.typing import BackendName

FIRST_SCALE, SMALLEST_SCALE = 20.0, 3.0  # pixels
LARGEST_IN_A_WINDOW = {2: 128, 3: 64}  # scale, by the number of axes; wider objects are measured in the overview
TRIALS = 3
SETTLED = 1.3  # a scale that a trial changes by less than this factor needs no other
PLAIN_SKEW = 1.0  # beyond it, the tail of the histogram shows which way the objects lie
STAINED_GROUND, STAINED_ODDS = 128, 3  # a colour picture with a pale ground more likely shows a stain than lights
SURE = 0.5  # an object counts by how far its expected overlap exceeds this
PLAIN_OVERLAP, MANY, NO_SKEW = 0.9, 0.02, 0.2  # see `_is_noise`; MANY is a share of the pixels
SAMPLED_PIXELS = 7  # one in so many shows how the channels vary


class Settings(NamedTuple):
    mixture: Mixture
    context: Context


class _Trial(NamedTuple):
    settings: Settings
    areas: np.ndarray  # of the objects that it found, in units of the finest axis
    leads: np.ndarray  # of their expected overlaps over SURE


class Measurer(NamedTuple):
    is_rgb: bool
    spacing: Spacing
    backend: BackendName

    def measure(self, sample: Sample, bright: bool | None, scale: float | None) -> Settings | None:
        """Fill in `bright` and `scale`. None says that the picture has nothing but noise, or no pixel at all."""
        if not sample.windows:
            return None
        trial = self._search(sample.windows, bright, scale)
        context = trial.settings.context
        may_be_wider = not trial.leads.any() or self._is_noise(trial, sample.windows)
        may_be_wider |= context.scale > LARGEST_IN_A_WINDOW[context.axes]
        if scale is None and may_be_wider and sample.overview and sample.stride > 1:
            coarse = self._search([sample.overview], bright, None)
            if coarse.leads.any() and not self._is_noise(coarse, [sample.overview]):
                mixture, context = coarse.settings
                return self.measure(sample, mixture.bright, _rounded(context.scale * sample.stride))
        return None if scale is None and self._is_noise(trial, sample.windows) else trial.settings

    def _is_noise(self, trial: _Trial, windows: list[Window]) -> bool:
        """Smooth noise has a few lumps that could be objects. Real ones are plain, or many, or skew the histogram."""
        pixels = sum(int(window.unmasked.sum()) for window in windows) * math.prod(self.spacing)
        is_plain = trial.leads.max(initial=0) + SURE > PLAIN_OVERLAP
        return not is_plain and trial.areas.sum() < MANY * pixels and abs(trial.settings.context.levels.skew) < NO_SKEW

    def _search(self, windows: list[Window], bright: bool | None, scale: float | None) -> _Trial:
        """The settings, with what the last trial on the way to them found."""
        options = [self._first(windows, way, scale) for way in ((True, False) if bright is None else (bright,))]
        options = [one for one in options if one.context.levels.skew > -PLAIN_SKEW] or options
        if scale is not None and len(options) == 1:
            return _Trial(options[0], np.zeros(0), np.zeros(0))
        trial = max((self._try(one, windows) for one in options), key=self._evidence)
        for remaining in reversed(range(TRIALS if scale is None else 0)):
            mixture, before = trial.settings
            width = usual_width(trial.areas, trial.leads, before.axes) if trial.leads.any() else before.scale
            settings = Settings(mixture, before._replace(scale=_rounded(width), is_guess=False))
            if not remaining or 1 / SETTLED < width / before.scale < SETTLED:
                return trial._replace(settings=settings)
            trial = self._try(settings, windows)
        return trial

    def _evidence(self, trial: _Trial) -> float:
        """That the objects lie this way up. A histogram's tail is more often objects than the gaps between them."""
        mixture, context = trial.settings
        is_stained = self.is_rgb and not mixture.bright and context.levels.ground < STAINED_GROUND
        prior = math.exp(min(context.levels.skew, PLAIN_SKEW)) * (STAINED_ODDS if is_stained else 1)
        return prior * float(trial.leads @ np.sqrt(trial.areas))

    def _first(self, windows: list[Window], bright: bool, scale: float | None) -> Settings:
        masks = [window.unmasked for window in windows]
        pixels = [window.values.reshape(-1, window.values.shape[3])[::SAMPLED_PIXELS] for window in windows]
        pixels = [some[mask.ravel()[::SAMPLED_PIXELS]] for some, mask in zip(pixels, masks, strict=True)]
        mixture = mixture_for(np.concatenate([*pixels, windows[0].values[masks[0]][:1]]), bright, self.is_rgb)
        levels = levels_of([mixture.signal_of(window.values) for window in windows], masks)
        axes = 2 + (len(masks[0]) > 1)
        return Settings(mixture, Context(levels, float(scale or FIRST_SCALE), scale is None, axes, self.spacing))

    def _try(self, settings: Settings, windows: list[Window]) -> _Trial:
        def find(window: Window) -> finding.Found:
            with threads.limit(share):
                signal = settings.mixture.signal_of(window.values)
                return finding.find(signal, window.mask, settings.context, finding.ANY_SIZE, self.backend)

        share = threads.allowed() // len(windows)
        found = list(ahead(find, windows, min(threads.allowed(), len(windows))))
        areas = np.concatenate([one.areas for one in found]) * math.prod(self.spacing)
        return _Trial(settings, areas, (np.concatenate([one.overlaps for one in found]) - SURE).clip(0))


def usual_width(areas: np.ndarray, weights: np.ndarray, axes: int) -> float:
    """That of a ball with the median area. Each counts by its root, so that neither specks nor debris decide."""
    median = np.quantile(areas, 0.5, weights=weights * np.sqrt(areas), method="inverted_cdf")
    return float(median / ball_size(1, axes)) ** (1 / axes)


def _rounded(scale: float) -> float:
    """To two figures, so that it is easy to pass on, and small changes to the picture seldom move it."""
    return float(f"{max(scale, SMALLEST_SCALE):.2g}")
