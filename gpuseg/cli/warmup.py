"""`gpuseg warmup`"""

from importlib.util import find_spec
from itertools import product
from time import perf_counter
from typing import Any, get_args

from gpuseg.cli import options, terminal
from gpuseg.typing import BackendName, Style

_SHAPES = ((384, 384), (16, 160, 160))  # large enough for every stage to run, and for "auto" to take a GPU
_CHANNELS = (1, 2, 3, 4, 5)
_SLAB_BUDGET_BYTES = 100  # for each pixel: too few for one slab
_TYPES = ("uint16", "int16", "int32", "float32", "float64")


def command(backend: options.Backend = "auto", _quiet: options.Quiet = False) -> None:
    """Compile ahead of time, so that no later run waits for it."""
    start = perf_counter()
    for shape, channels in product(_SHAPES, _CHANNELS):
        _exercise(shape, channels, backend)
        kind = f"{len(shape)}-D, {terminal.count(channels, 'channel')}"
        terminal.progress(f"{kind}: ready at {perf_counter() - start:.0f} s")


def _exercise(shape: tuple[int, ...], channels: int, backend: BackendName) -> None:
    """Code is compiled for each number of axes and of channels, each type, and input that can and cannot be written."""
    import numpy as np

    import gpuseg
    from gpuseg.io.labels import deflate

    rng = np.random.default_rng(0)
    blocks = np.kron(
        rng.integers(0, 200, (*(side // 8 for side in shape), channels)), np.ones((8,) * len(shape) + (1,))
    )
    pixels = (blocks + rng.integers(0, 20, blocks.shape)).astype(np.uint8)
    kinds = [pixels, *map(pixels.astype, _TYPES)]
    kinds += [np.broadcast_to(kind, kind.shape) for kind in kinds]
    common: dict[str, Any] = {"channel_axis": -1, "backend": backend}
    for mask in (None, blocks[..., 0] > 9):
        picture = {"mask": mask, "volume": len(shape) == 3, **common}
        for kind in kinds:
            labels = gpuseg.srm(kind, **picture)
            gpuseg.regions(labels, kind, **common)
        gpuseg.srm(pixels, q=256, delta=1, rule="srm", min_size=100, occlusion=True, **picture)
        tree = gpuseg.hierarchy(pixels, **picture)
        tree.contours()
        gpuseg.metrics.scores(labels, tree.cut())
        gpuseg.hierarchy(pixels, features=blocks[..., ::8, ::8, :], edges=pixels[..., 0], **picture)
        tree.cut(markers=labels)
        gpuseg.superpixels(pixels, 20, **picture)
        gpuseg.objects(pixels, bright=True, scale=8, **picture)
        gpuseg.srm(pixels, q=256, min_size=100, memory=_SLAB_BUDGET_BYTES * labels.size, **picture)
        for model in ("iid", "markov"):
            gpuseg.hierarchy(pixels, criterion="kl", model=model, initial=labels, **picture).cut()
        list(gpuseg.follow([pixels, pixels], **picture))
        list(gpuseg.follow([pixels, pixels], markers=labels, features=lambda frame: frame, **picture))
        list(gpuseg.track([labels, tree.cut()]))
    gpuseg.srm(pixels, delta=100, volume=len(shape) == 3, **common)
    gpuseg.hierarchy(pixels, volume=len(shape) == 3, **common).linkage()
    deflate.compress(np.zeros((256, 256), np.int32))
    gpuseg.adjacency(labels, backend=backend)
    if len(shape) == 2 and find_spec("shapely"):
        gpuseg.polygons(labels, backend=backend)
    for style in get_args(Style):
        gpuseg.render(labels, pixels, style=style, **common)
