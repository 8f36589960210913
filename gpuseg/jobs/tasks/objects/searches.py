"""Start the search of each of a file's time points, with one choice of settings for them all."""

from dataclasses import replace
from typing import Any

from gpuseg.inputs.settings import PAPERS_Q, choose
from gpuseg.inputs.sources import RowSource
from gpuseg.io.video.clip import sampled
from gpuseg.jobs.tasks.slabs import source_of
from gpuseg.jobs.work import Work
from gpuseg.methods.objects.search import ObjectOptions, Search
from gpuseg.typing import BackendName


class Searches:
    """Making one for a time series measures the series."""

    def __init__(self, work: Work, options: ObjectOptions, backend: BackendName) -> None:
        self._work = work
        self._backend = backend
        self._options = options
        self._value_range = work.reading.value_range
        self.reported: dict[str, Any] = {}  # the settings so far; None where no time point had anything to measure
        if work.image.times > 1:
            self._value_range = work.settings(PAPERS_Q)["value_range"]
            self._options = self._for_series(options)

    def of(self, source: RowSource) -> Search:
        search = self._search(source, self._options)
        self.reported = search.keywords | {name: value for name, value in self.reported.items() if value is not None}
        return search

    def in_slabs(self, source: RowSource, time: int) -> Search:
        """As `of`, but the range is measured within the job's budget."""
        if self._value_range is None:
            self._value_range = choose(self._work.scan(time), colours=self._work.image.rgb).value_range
        return self.of(source)

    def _search(self, source: RowSource, options: ObjectOptions) -> Search:
        image = self._work.image
        memory = self._work.budget.stated_memory
        return Search(source, options, image.geometry.spacing, self._value_range, self._backend, image.rgb, memory)

    def _for_series(self, given: ObjectOptions) -> ObjectOptions:
        """The polarity of most time points that have objects, and their median scale."""
        if given.bright is not None and given.scale is not None:
            return given
        found = self._measured(ObjectOptions(given.bright))  # with a scale, an empty frame would have a say too
        if not found:
            return given
        bright = 2 * sum(bool(one.bright) for one in found) >= len(found)
        scales = sorted(one.scale for one in found if one.scale and one.bright == bright)
        return replace(given, bright=bright, scale=given.scale or scales[len(scales) // 2])

    def _measured(self, options: ObjectOptions) -> list[ObjectOptions]:
        """Of the sampled time points that have objects, or else of the first other one that has."""
        times = self._work.image.times
        sample = sampled(times)
        found: list[ObjectOptions] = []
        for time in sorted(range(times), key=lambda time: time not in sample):
            if found and time not in sample:
                break
            with self._work.computing():
                measured = self._search(source_of(self._work, time), options).options
            if measured.scale is not None:
                found.append(measured)
        return found
