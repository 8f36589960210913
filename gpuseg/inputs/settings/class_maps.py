"""Recognise a mask, a class map or a drawing in flat colours, where even the least step in intensity is a border."""

import numpy as np

from gpuseg.inputs.settings.statistics import ALL_SEEN, Quads, Statistics

FLAT_SHARE = 0.6  # of the quads have one colour
SAME_SHARE = 0.4  # of the pairs of adjacent quads have the same
KNOWN_SHARE = 0.95  # of the other quads hold only intensities that fill some quad


def least_step(quads: Quads, found: Statistics) -> int | None:
    """The least gap between two of a channel's intensities, if the quads are those of a class map."""
    # Sparse photon counts are mostly flat too, but their pixels stand alone, so a quad's mean varies less than they do.
    if not found.mostly_flat or 2 * found.quad_variance < found.step_variance:
        return None
    firsts = quads.values.astype(np.uint8)
    whole = quads.seen == ALL_SEEN
    flat = whole & (quads.values >> 8 == quads.values & 0xFFFFFF).all(0)
    if np.count_nonzero(flat) < FLAT_SHARE * np.count_nonzero(whole) or not _is_coherent(firsts, whole):
        return None

    counts = np.array([np.bincount(channel[flat], minlength=256) for channel in firsts])
    classes = [used for used in map(np.flatnonzero, counts) if len(used) > 1]
    # Classes are numbered from about 0, unlike the blocks into which JPEG turns a flat area's noise.
    if not any(2 * used[0] <= used[-1] for used in classes):
        return None
    step = min(int((used[1:] - used[:-1]).min()) for used in classes)

    borders = quads.values.compress(whole & ~flat, axis=1)
    corners = np.array([borders >> shift & 255 for shift in (0, 8, 16, 24)])  # (4, channels, quads)
    # Soft and anti-aliased edges pass through intensities of their own.
    known = counts[np.arange(len(counts))[:, None], corners].all((0, 1))
    if np.count_nonzero(known) < KNOWN_SHARE * len(known):
        return None
    if not len(known):
        return None if found.alike_everywhere else step  # small blocks on a grid are JPEG's
    rise = np.square((corners.max(0) - corners.min(0)).max(0)).mean()
    # A smooth picture with few intensities has flat terraces too, but climbs through many of them, a step at a time.
    is_terraced = rise < 9 * step**2 and 2 * rise < _greatest_variance(counts)
    # So do the ripples that JPEG leaves of a dark frame's noise, whereas a small object meets its background directly.
    is_rippled = found.alike_everywhere and rise < (max(map(len, classes)) - 1) * step**2
    return None if is_terraced or is_rippled else step


def _is_coherent(colours: np.ndarray, whole: np.ndarray) -> bool:
    """Whether a colour tends to last from one quad to the next in its row, which that of enlarged noise does not."""
    pairs = whole[1:] & whole[:-1]
    pairs[3::4] = False  # a row has four quads
    same = pairs & (colours[:, 1:] == colours[:, :-1]).all(0)
    return bool(np.count_nonzero(same) >= SAME_SHARE * np.count_nonzero(pairs))


def _greatest_variance(counts: np.ndarray) -> float:
    """Among the channels, given each one's histogram."""
    shares = counts / counts[0].sum()
    intensities = np.arange(256)
    return float((shares @ intensities**2 - (shares @ intensities) ** 2).max())
