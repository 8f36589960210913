"""The report of a clip: how each frame's markers were read, the scene cuts, and where a marked object was lost."""

from collections.abc import Iterable
from typing import Any


class Report:
    def __init__(self, events: dict[str, Any]) -> None:
        """`events` is filled in, with JSON's types alone."""
        self.frames = 0
        self.events = events
        events.update(markers=[], scene_cuts=[], lost=[])
        self._still_lost: dict[int, dict[str, int]] | None = None

    def add_frame(self, starts_shot: bool, rule: str | None = None, lost: Iterable[int] = ()) -> None:
        """`rule` is that of a marked frame, and `lost` holds the marked labels that have no pixel."""
        number = self.frames
        self.frames += 1
        if starts_shot and number:
            self.events["scene_cuts"].append(number)
        if rule:
            self.events["markers"].append({"frame": number, "rule": rule})
        if self._still_lost is None:  # perhaps resumed
            self._still_lost = {span["label"]: span for span in self.events["lost"] if span["last"] == number - 1}
        spans = {label: self._still_lost.get(label) or self._new_span(label, number) for label in sorted(lost)}
        for span in spans.values():
            span["last"] = number
        self._still_lost = spans

    def _new_span(self, label: int, first: int) -> dict[str, int]:
        self.events["lost"].append({"label": label, "first": first})
        return self.events["lost"][-1]
