"""The contour criterion in plain NumPy, as defined in docs/contour-criterion.md. It calls nothing in gpuseg."""

import json
from importlib.resources import files

import numpy as np
from numpy import log
from scipy import ndimage

from tests.hierarchy.reference import ycbcr

NETWORKS = json.loads((files("gpuseg") / "methods/hierarchy/contour/networks.json").read_text(encoding="utf-8"))


def network(name, cues):
    rows = NETWORKS[name]
    assert set(rows) == {*cues, "biases", "outputs", "constant"}
    units = sum(value * np.array(rows[cue]) for cue, value in cues.items()) + rows["biases"]
    return np.maximum(units, 0) @ rows["outputs"] + rows["constant"][0]


def shifted(array, axis, by, fill=np.nan):
    """Each element's neighbour `by` steps along the axis."""
    return ndimage.shift(array, -by * np.eye(array.ndim)[axis], order=0, cval=fill)


def blurred(planes, sigmas, coarse):
    """Planes (..., channels) in 128ths of an intensity, and NaN where masked. The last axis goes first."""
    for axis, sigma in reversed(list(enumerate(sigmas))):
        apart = 2 if coarse and sigma > 2.5 else 1
        offsets = apart * np.arange(-(reach := max(round(2.5 * sigma / apart), 1)), reach + 1)
        bell = np.exp(-0.5 * (offsets / sigma) ** 2)
        taps, others = np.rint(4096 * bell / bell.sum()), np.stack([shifted(planes, axis, by) for by in offsets], -1)
        means = np.nan_to_num(others) @ taps / np.maximum(np.isfinite(others) @ taps, 1)
        planes = np.floor(means + 0.5) + 0 * planes
    return planes


def slopes(planes, widths):
    """Along each axis, in intensities for each pixel of the reference."""
    found = []
    for axis, width in enumerate(np.maximum(np.rint(16 * widths / widths.max()), 1) / 16 * widths.max()):
        before, after = (shifted(planes, axis, by) for by in (-1, 1))
        before, after = (np.where(np.isnan(other), planes, other) for other in (before, after))
        found.append(np.nan_to_num(after - before) / 256 * width)
    return np.array(found)


def overlap(cells, one, other, bins):
    shares = [np.bincount(cells[inside], minlength=bins) / inside.sum() for inside in (one, other)]
    return min(np.sqrt(shares[0] * shares[1]).sum(), 1)


class Criterion:
    """For a uint8 picture or volume with its channels last, all of which vary. `basins` is 0 where it is masked."""

    def __init__(self, image, basins, scale, spacing=None, features=None, edges=None):
        self.basins, self.axes, self.in_colour = basins, basins.ndim, image.shape[-1] == 3
        self.spacing = np.ones(self.axes) if spacing is None else np.divide(spacing, min(spacing))
        self.intensities = np.array(
            ycbcr(image.reshape(-1, 3)).reshape(image.shape) if self.in_colour else image, float
        )
        self.width = 3.5 * scale
        self.blur = max(self.width / {2: 393, 3: 200}[self.axes], 0.7)
        self.features = None if features is None else self._interpolated(features)
        self.edges = None if edges is None else edges / max(edges.max(), 0.2)
        self._look()
        length, self.usual_strength = self._along(basins, self.fine)
        assert length

    def _look(self):
        factor = max(int((self.blur / self.spacing).min() + 0.3), 1)
        widths, cell_of = self.blur / self.spacing / factor, tuple(np.indices(self.basins.shape) // factor)
        shape = [index.max() + 1 for index in cell_of]
        sums, counts = np.zeros((*shape, self.intensities.shape[-1])), np.zeros((*shape, 1))
        np.add.at(sums, cell_of, self.intensities * (self.basins > 0)[..., None])
        np.add.at(counts, cell_of, (self.basins > 0)[..., None])
        means = np.floor(128 * sums / np.where(counts, counts, np.nan) + 0.5)
        fine_widths, coarse_widths = np.maximum(widths, 0.7), np.maximum(widths, 0.14)
        fine = blurred(means, np.sqrt(fine_widths**2 * (0.7**2 + 1 / 3) - 1 / 3), False)

        ordered = np.sort(fine[counts[..., 0] > 0], axis=0)
        tail = len(ordered) // 1000
        low, median, high = ordered[[tail, len(ordered) // 2, -1 - tail]]
        lacking = np.maximum(12 * 128 - (high - low), 0) // 2
        low, median, high = (low - lacking) / 128, median / 128, (high + lacking) / 128
        self.cells = np.clip((self.intensities - low) * 10 // (high - low), 0, 9).astype(int)
        gain, greys = 255 / (high - low).max(), 1 if self.in_colour else len(low)
        self.greys = gain * (self.intensities[..., :greys] - low[:greys].mean())
        self.median = gain * (median - low)[:greys].mean()
        self.chroma = gain * (self.intensities[..., 1:] - 128) if self.in_colour else np.zeros((*self.basins.shape, 2))

        weights = np.array([1, 6.25, 6.25]) if self.in_colour else np.full(greys, 1 / greys)
        fine_slopes = slopes(fine, fine_widths)
        coarse_slopes = 8 * slopes(blurred(fine, 5 * coarse_widths, True), coarse_widths)
        self.fine, self.coarse = (
            np.minimum(np.floor(16 * np.sqrt(gain * np.sqrt((each**2).sum(0) @ weights)) + 0.5), 255)[cell_of]
            for each in (fine_slopes, coarse_slopes)
        )
        self.busyness = np.digitize(self.fine, [9, 14, 20, 28, 38, 51, 68])
        doubled = (fine_slopes[-1] + 1j * fine_slopes[-2]) ** 2 @ weights
        # Octants, with 5/12 for tan 22.5°. Those off the axes and diagonals take the ties, and a flat cell.
        along, across = abs(doubled.real), abs(doubled.imag)
        on_axis = np.minimum(along, across) < (5 / 12 - 1e-9) * np.maximum(along, across)
        angles = np.angle(np.where(doubled == 0, -1 - 1j, doubled), deg=True)
        self.directions = (np.where(on_axis, 2 * np.rint(angles / 90), 2 * (angles // 90) + 1) % 8).astype(int)[cell_of]

    def _interpolated(self, features):
        """The basins' means of features that have at most 16 components, at each pixel."""
        centred = features - features.mean(axis=tuple(range(self.axes)))
        centred /= np.sqrt((centred**2).sum(-1).mean())
        zoom = [*np.divide(self.basins.shape, features.shape[:-1]), 1]
        return self._by_basin(ndimage.zoom(centred, zoom, order=1, mode="nearest", grid_mode=True))

    def _by_basin(self, values):
        result = np.zeros(values.shape)
        for basin in range(1, self.basins.max() + 1):
            result[self.basins == basin] = values[self.basins == basin].mean(0)
        return result

    def _along(self, sides, values, pair=np.mean):
        """The length of the borders between different values of `sides` but 0, and the mean of `values` on them."""
        length = total = 0
        for axis, step in enumerate(self.spacing):
            others = shifted(sides.astype(int), axis, 1, 0)
            crossing = (sides > 0) & (others > 0) & (sides != others)
            length += self.spacing.prod() / step * crossing.sum()
            both = np.array([values[crossing], np.roll(values, -1, axis)[crossing]])
            total += self.spacing.prod() / step * pair(both, axis=0).sum()
        return length, total / length

    def _of_region(self, inside, length):
        outline, strength = self._along((1 + inside) * (self.basins > 0), self.fine)
        size, luma = inside.sum() * self.spacing.prod(), self.greys[inside].mean()
        means = self._by_basin(self.greys)[inside]
        variance = ((self.greys[inside] - means) ** 2).mean() + means.mean(1).var()
        cues = {
            "share of the outline": min(log(length / min(outline, 2 * self.axes * self.width ** (self.axes - 1))), 0)
            + 2,
            "outline's edge": log(strength / 40 + 0.05),
            "raggedness": min(log(outline / (2 * self.axes * size ** (1 - 1 / self.axes))), 1.5),
            "busyness": self.busyness[inside].mean() / 2 - 1.5,
            "variance": min(log(variance + 5) / 2, 5) - 2.5,
            "brightness": log(np.clip(luma, 0, 300) / 100 + 0.1),
            "offset": log(min(abs(luma - self.median), 300) + 10) - 3.5,
        }
        return cues, outline / size, luma, variance, self.chroma[inside].mean(0)

    def cues(self, small, large):
        """Of the picture, for two masks. Also the size cue before it is limited."""
        shares = [min(inside.sum() * self.spacing.prod() / self.width**self.axes, 1) for inside in (small, large)]
        size, sides = 6 + 2 / self.axes * log(np.prod(shares) / sum(shares)), small + 2 * large
        length, strength = self._along(sides, self.fine)
        overlaps = np.array([overlap(cells, small, large, 10) for cells in np.moveaxis(self.cells, -1, 0)])
        distances = (1 - overlaps) / (overlaps + 0.3)
        each, thinness, lumas, variances, chromas = zip(
            *(self._of_region(x, length) for x in (small, large)), strict=True
        )
        step, hues = (lumas[0] - lumas[1]) ** 2, np.array(chromas) / (np.maximum(lumas, 0)[:, None] + 20)
        return size, {
            "size": max(size, -2.5),
            "size ratio": min(2 / self.axes * log(shares[1] / shares[0]), 8) - 1,
            "fine edge": log(strength / 40 + 0.05),
            "colour": log((distances.mean() if self.in_colour else distances.max()) + 0.003) + 2,
            "luma": log((distances[0] if self.in_colour else distances.max()) + 0.02) + 1.5,
            "texture": log(1.02 - overlap(self.busyness, small, large, 8)) + 2,
            "direction": log(1.01 - overlap(self.directions, small, large, 8)) + 3,
            "coarse edge": log(self._along(sides, self.coarse)[1] / 50 + 0.1),
            "step": min(log(step + 4) / 2, 6) - 3,
            "shading": log(min(step / (sum(variances) + 10), 30) + 0.1),
            "chroma": min(log(((chromas[0] - chromas[1]) ** 2).sum() + 1) / 2, 5),
            "hue": min(log(2500 * ((hues[0] - hues[1]) ** 2).sum() + 1) / 2, 5),
            "saturation": min(log(100 * (hues.sum(0) ** 2).sum() + 1) / 2, 4),
            "thinness": np.clip(log(thinness[0] * self.blur), -3, 1.5) + 1,
            **{f"smaller: {name}": value for name, value in each[0].items()},
            **{f"larger: {name}": value for name, value in each[1].items()},
            "the picture's edges": log(self.usual_strength / 40 + 0.05),
            "the picture's brightness": log(np.clip(self.median, 0, 300) / 100 + 0.1),
            "the window's width": np.clip(log(self.width / 275), -2.5, 0),
            "in colour": float(self.in_colour),
        }

    def _feature_cues(self, small, large):
        own, other = self.features[small].mean(0), self.features[large].mean(0)
        across = self._along(
            small + 2 * large, self.features, lambda both, axis: np.linalg.norm(both[0] - both[1], axis=1)
        )
        cues = {
            "distance": log(((own - other) ** 2).sum() + 0.02) + 1,
            "distance across the border": log(across[1] + 0.05) + 1,
            "cosine": 2 * own @ other / (np.linalg.norm(own) * np.linalg.norm(other) + 0.005) - 1,
        }
        for name, inside, mean in (("smaller", small, own), ("larger", large, other)):
            cues[f"{name}: spread"] = log(self.features[inside].var(0).sum() + 0.01) + 3
            cues[f"{name}: rarity"] = log(mean @ mean + 0.05)
        return cues

    def log_odds(self, small, large):
        size, cues = self.cues(small, large)
        odds, common = network("picture", cues), {name: cues[name] for name in list(cues)[:4]}
        if self.features is not None:
            odds += network("features", {"log odds": odds, **common, **self._feature_cues(small, large)})
        if self.edges is not None:
            mean = self._along(small + 2 * large, self.edges)[1]
            mapped = {"probability": 4 * mean - 1, "log probability": log(mean + 0.02) + 2}
            odds += network("edges", {"log odds": odds, **common, **mapped})
        odds += 0.8 * min(size + 2.5, 0)
        return odds if odds < 0 else odds * np.clip(max(size + 1, 0) ** 2 / 25, 0.05, 1)
