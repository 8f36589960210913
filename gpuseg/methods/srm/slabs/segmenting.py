"""The phases of out-of-core `srm`: measure, contract and spill, walk, number, and paint."""

import math
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from errno import ENOSPC
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from gpuseg import backends
from gpuseg.data.limits import MAX_PIXELS
from gpuseg.data.picture import Array, Picture
from gpuseg.data.sizes import in_words
from gpuseg.errors import BackendError
from gpuseg.inputs.samples import checked_ranges
from gpuseg.inputs.settings import Scan, Settings, choose
from gpuseg.inputs.sources import Destination, RowSource
from gpuseg.io.staging import Staging, tidy
from gpuseg.methods.merging import Options, clean_up, rule_for
from gpuseg.methods.srm.slabs import tasks
from gpuseg.methods.srm.slabs.labelling import Labels, SlabCanvas
from gpuseg.methods.srm.slabs.layout import Layout, Needs, cut, lay_out
from gpuseg.methods.srm.slabs.spill import Spilled
from gpuseg.methods.srm.slabs.walking import buffer_bytes, walk_slabs
from gpuseg.methods.srm.slabs.workers import Workers, cluster_size
from gpuseg.runtime import memory, threads
from gpuseg.runtime.memory import ALWAYS_FREE
from gpuseg.runtime.stages import stage
from gpuseg.sequential.rule import Rule
from gpuseg.sequential.windows import check_delta

Result = TypeVar("Result")
Progress = Callable[[str, float], None]  # a phase, and the share of it that is done

FITS_ANY_DEVICE = 1 << 20  # pixels
LEAN = 0.5  # of a photograph's usual memory, which a smooth one may get by with
SPARE = 0.9  # of the memory that is free, since other processes and the allocator take some too


@dataclass(frozen=True)
class Resources:
    """What a picture in slabs may use."""

    memory: int | None = None  # bytes, for all the workers together
    scratch: Path | None = None  # a folder
    client: Any = None  # Dask's
    progress: Progress = lambda _phase, _done: None


class Segmented:
    """A picture whose labels are known, and can be painted while its scratch files last."""

    def __init__(
        self, labels: Labels, settings: Settings, layout: Layout, workers: Workers, progress: Progress
    ) -> None:
        self.count = labels.count
        self.settings = settings
        self._labels = labels
        self._spans = layout.spans
        self._workers = workers
        self._progress = progress

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        """An array within the budget, which lies in the scratch folder if it must."""
        table = self._labels.tables.allocate(math.prod(shape), dtype)
        table.fill(0)
        return table.reshape(shape)

    def slabs(self, also: Callable[[int, int], Result]) -> Iterator[tuple[int, np.ndarray, Result]]:
        """In order: each slab's first row, its (depth, height, width) labels, and `also(start, stop)`."""

        def paint(number: int, atom_labels: np.ndarray) -> tuple[int, np.ndarray, Result]:
            start, stop, _ = self._spans[number]
            return start, self._labels.canvases[number].paint(atom_labels), also(start, stop)

        painting = (partial(paint, number, self._labels.of_atoms(number)) for number in range(len(self._spans)))
        return counted(self._workers.local(), painting, len(self._spans), "painting", self._progress)

    def write(self, out: Destination) -> None:
        out.check_holds(self.count)
        if (shared := self._shared(out)) is None:
            for start, labels, _ in self.slabs(lambda *_: None):
                out.write(start, labels)
            return
        painting = (
            partial(tasks.paint_into, canvas, self._labels.of_atoms(number), span.start, shared)
            for number, (canvas, span) in enumerate(zip(self._labels.canvases, self._spans, strict=True))
        )
        list(counted(self._workers, painting, len(self._spans), "painting", self._progress))

    def _shared(self, out: Destination) -> Destination | None:
        """`out` for a cluster's workers, if they all reach it and no two slabs share a chunk."""
        client = self._workers.client
        if client is None or not out.is_shared or any(span.start % out.chunk_height for span in self._spans):
            return None
        shared = out.for_workers()
        return shared if all(client.run(shared.is_reachable).values()) else None


@contextmanager
def in_slabs(
    source: RowSource,
    options: Options,
    value_range: Any,
    choice: str,
    resources: Resources,
    *,
    colours: bool = True,
    multiple: int = 1,
    reserved: int = 0,
    device_array: Array = None,
) -> Iterator[Segmented]:
    """Segment a picture. The scratch files go when the block ends.

    `colours` is as for `choose`, and `multiple` as for `lay_out`. The caller needs `reserved` bytes of the budget for
    itself. `device_array` is the picture, if it lies on a device.
    """
    if value_range is not None:
        checked_ranges(value_range, source.channels)
    check_delta((1, *source.shape)[-3:], options.delta)
    needs = Needs.of(source, options.reach)
    progress = resources.progress
    own_memory = resources.memory or int(SPARE * memory.available())
    layout, workers = arrange(needs, own_memory, reserved, resources, choice, device_array, multiple)
    with scratch_folder(resources.scratch, needs) as folder:
        with stage("settings"):
            settings, count = _measure(source, options, value_range, colours, layout, workers, progress)
        options = options.with_choices(settings.keywords)
        rule = rule_for(options, count, source.channels)
        recipe = tasks.Recipe(source.shape, settings, rule, options, choice, folder)

        def contracting() -> Iterator[partial]:
            for span in layout.spans:
                first = max(span.padded[0] - options.reach, 0)
                last = min(span.padded[1] + options.reach, needs.height)
                rows = source.rows(first, last, workers.client is not None)
                yield partial(tasks.contract_slab, rows, first, span, recipe)

        def run(phase: str, work: Iterable[partial[Result]]) -> Iterator[Result]:
            return counted(workers, work, len(layout.spans), phase, progress)

        labels = merge_slabs(contracting(), rule, own_memory - reserved, folder, run, progress)
        borders = partial(labels.small_borders, partial(run, "finding small regions"))
        if (table := clean_up(labels.totals, borders, options, rule)) is not None:
            labels.rename(table)
        yield Segmented(labels, settings, layout, workers, progress)


def merge_slabs(
    contracting: Iterable[partial[tuple[Spilled, str]]],
    rule: Rule,
    budget: int,
    folder: Path,
    run: Callable[[str, Iterable[partial]], Iterator[Any]],
    progress: Progress,
) -> Labels:
    """Contract, walk and number. `run(phase, tasks)` has the workers do one task for each slab."""
    with stage("contraction"):
        spills, used = zip(*run("contracting", contracting), strict=True)
    backends.note_used("cuda" if "cuda" in used else "cpu")
    with stage("host"):
        tables = memory.Tables(int(SPARE * max(budget - buffer_bytes(spills), 0)), folder)
        merged = walk_slabs(spills, rule, tables, partial(progress, "walking"))
        labels = Labels(spills, merged, tables)
        for spilled in spills:
            spilled.discard_lists()
    with stage("labels"):
        numbering = (partial(SlabCanvas.atoms_in_order, canvas) for canvas in labels.canvases)
        for number, atoms in enumerate(run("numbering", numbering)):
            labels.number(number, atoms)
    return labels


def is_one_slab(
    needs: Needs,
    size: int,
    budget: Callable[[], int] | int,
    choice: str,
    scratch: Path | None,
    device_array: Array = None,
) -> bool:
    """Whether a picture of `size` bytes fits in the budget, or in what `budget()` finds free, and on the GPU."""

    def has_scratch_space() -> bool:
        return needs.pixels * needs.scratch <= _free_space(scratch)

    if needs.pixels > MAX_PIXELS or (isinstance(budget, int) and size > budget):
        return False
    if callable(budget) and size > ALWAYS_FREE and size > budget():
        return not has_scratch_space() and LEAN * size <= budget()  # where slabs cannot work, it may yet fit
    device_memory = None if needs.pixels < FITS_ANY_DEVICE else free_device_memory(choice, needs.shape, device_array)
    fits_device = device_memory is None or needs.pixels * needs.on_device <= device_memory
    return fits_device or needs.height == 1 or not has_scratch_space()


def _free_space(folder: Path | None) -> int:
    folder = Path(folder or tempfile.gettempdir()).absolute()
    return shutil.disk_usage(next(filter(Path.exists, (folder, *folder.parents)))).free


def free_device_memory(choice: str, shape: tuple[int, ...], device_array: Array = None) -> int | None:
    """The free bytes of the GPU that would work on such a picture, if one would."""
    return _device(choice, shape, device_array)[0]


def _device(
    choice: str, shape: tuple[int, ...], device_array: Array
) -> tuple[int | None, Callable[[], AbstractContextManager]]:
    """The GPU's free bytes, and the context in which another thread works on that GPU."""
    picture = Picture(device_array, None, shape)
    if not picture.on_device and not backends.wants_gpu(choice, picture):
        return None, nullcontext
    cuda = backends.load_cuda(device_array)
    from gpuseg.backends.cuda import capacity

    try:
        with cuda.working_on(device_array):
            return None if choice == "cpu" else capacity.free_memory(), capacity.hand_over()
    except BackendError:  # the work meets it too, and falls back or says so
        return None, nullcontext


def arrange(
    needs: Needs, own_memory: int, reserved: int, resources: Resources, choice: str, device_array: Array, multiple: int
) -> tuple[Layout, Workers]:
    client = resources.client
    if client is None:
        device_memory, context = _device(choice, needs.shape, device_array)
        slots = threads.allowed()
        budget = own_memory
    else:
        slots, cluster_memory = cluster_size(client)
        context = nullcontext
        device_memory = client.submit(free_device_memory, choice, needs.shape, pure=False).result()
        budget = resources.memory or (cluster_memory + reserved if cluster_memory else own_memory)
    layout = lay_out(needs, budget, reserved, slots, device_memory, multiple)
    return layout, Workers(layout.workers, client, context)


@contextmanager
def scratch_folder(parent: Path | None, needs: Needs) -> Iterator[Path]:
    parent = Path(parent or tempfile.gettempdir()).absolute()
    tidy(parent)
    staging = Staging(parent / f"scratch-{os.urandom(6).hex()}")
    try:
        staging.take()
        wanted = needs.pixels * needs.scratch
        free = _free_space(parent)
        if wanted > free:
            problem = f"the scratch files may take {in_words(wanted)}, and {in_words(free)} is free"
            raise OSError(ENOSPC, f"{problem}; choose another scratch folder", str(parent))
        yield staging.folder
    finally:
        staging.release()


def _measure(
    source: RowSource,
    options: Options,
    value_range: Any,
    colours: bool,
    layout: Layout,
    workers: Workers,
    progress: Progress,
) -> tuple[Settings, int]:
    """The settings and the count of unmasked pixels, in few passes."""
    counts: list[int] = []
    scan = scan_of(source, layout, workers, progress, counts)
    settings = choose(scan, options.q, value_range, colours)
    if source.may_hide and not counts:
        list(scan.map(_nothing))
    return settings, sum(counts) if counts else math.prod(source.shape)


def scan_of(source: RowSource, layout: Layout, workers: Workers, progress: Progress, counts: list[int]) -> Scan:
    """Passes over the picture by the workers. Each leaves the slabs' numbers of unmasked pixels in `counts`."""
    needs = Needs.of(source, 0)
    spans = cut(needs.height, needs.scanned(layout.spans[0].stop))

    def scan(step: Callable[..., Result]) -> Iterator[Result]:
        reads = ((source.rows(span.start, span.stop, workers.client is not None), span.start) for span in spans)
        scanning = (partial(tasks.scan_slab, *read, source.shape, step) for read in reads)
        counts.clear()
        for result, count in counted(workers, scanning, len(spans), "measuring", progress):
            counts.append(count)
            yield result

    return Scan(source.dtype, source.channels, scan)


def _nothing(*_arguments: object) -> None:
    """A step for a pass that only counts."""


def counted(
    workers: Workers, work: Iterable[partial[Result]], total: int, phase: str, progress: Progress
) -> Iterator[Result]:
    progress(phase, 0)
    with closing(workers.map(work)) as results:
        for done, result in enumerate(results, 1):
            yield result
            progress(phase, done / total)
