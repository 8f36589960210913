"""Label a user's array whole if it fits, and otherwise in slabs, by any method that can do both."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any, Protocol

from gpuseg import backends
from gpuseg.data.picture import Array, Picture
from gpuseg.data.sizes import as_bytes
from gpuseg.inputs.sources import ArraySource, Destination
from gpuseg.methods.srm.slabs import segmenting
from gpuseg.methods.srm.slabs.layout import Needs
from gpuseg.methods.srm.slabs.workers import current_client
from gpuseg.runtime import memory as host_memory


class Writable(Protocol):
    def write(self, out: Destination) -> None: ...


def label_array(
    source: ArraySource,
    needs: Needs,
    whole: Callable[[Picture], Array],
    in_slabs: Callable[..., AbstractContextManager[Writable]],
    choice: str,
    out: Any,
    memory: int | str | None,
    scratch: str | os.PathLike[str] | None,
) -> Any:
    """The last three are the user's arguments. `in_slabs` takes `Resources`, and the keywords of `srm`'s."""
    backends.check_choice(choice)
    budget = None if memory is None else as_bytes(memory)
    destination = None if out is None else Destination(out, source.grid)
    client = current_client() if source.is_dask else None
    size = needs.whole(budget is not None, source.is_loaded)
    folder = Path(scratch) if scratch is not None else destination.folder if destination else None
    fits = segmenting.is_one_slab(needs, size, budget or host_memory.available, choice, folder, source.device_array)
    labels = None
    if fits and client is None:
        # The estimate is that of a photograph, and some pictures take more.
        with suppress(MemoryError) if needs.height > 1 else nullcontext():
            labels = whole(source.whole())
    if labels is not None:
        if destination is None:
            return labels
        destination.check_holds(int(labels.max()))
        destination.write(0, labels)
        return out

    with in_slabs(
        segmenting.Resources(budget, folder, client),
        multiple=destination.chunk_height if destination else 1,
        reserved=4 * needs.pixels * (out is None and source.device_array is None),
        device_array=source.device_array,
    ) as labelled:
        out = source.empty_labels() if out is None else out
        labelled.write(destination or Destination(out, source.grid))
    return out
