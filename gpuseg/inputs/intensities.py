"""Turn a whole picture into the 8-bit intensities that the methods work on."""

from typing import Any

import numpy as np

from gpuseg.backends.interface import Backend
from gpuseg.data.intensities import Intensities
from gpuseg.data.picture import Picture
from gpuseg.inputs.samples import load
from gpuseg.inputs.settings import PAPERS_Q, choose
from gpuseg.inputs.settings.scans import scan_samples
from gpuseg.runtime.stages import stage


def to_intensities(picture: Picture, value_range: Any, backend: Backend) -> Intensities:
    return intensities_and_choices(picture, PAPERS_Q, value_range, backend)[0]


def intensities_and_choices(
    picture: Picture, q: Any, value_range: Any, backend: Backend
) -> tuple[Intensities, dict[str, Any]]:
    """The choices are `q`, and `blur` if Q was "auto"."""
    samples = load(picture, backend)
    if value_range is None and picture.values.dtype == np.uint8 and not isinstance(q, str):  # nothing to choose
        return Intensities(samples.values, samples.mask, samples.count), {"q": q}
    with stage("settings"):
        settings = choose(scan_samples(samples, picture.values.dtype, backend), q, value_range)
    with stage("intensities"):
        return settings.intensities(samples, backend), settings.keywords
