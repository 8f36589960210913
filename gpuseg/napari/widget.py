"""The dock widget: choose a layer, drag a slider, paint seeds."""

from collections.abc import Callable
from typing import Any, NamedTuple

import napari
import numpy as np
from magicgui.widgets import CheckBox, ComboBox, Container, FloatSlider, FloatSpinBox, Label, LogSlider, PushButton
from napari.layers import Image, Labels, Layer
from napari.qt.threading import create_worker

from gpuseg.errors import BackendError, InputError
from gpuseg.methods.objects.search import LARGEST_SCALE, ObjectOptions
from gpuseg.methods.objects.settings import SMALLEST_SCALE
from gpuseg.napari.features import Features, Measure, checksum
from gpuseg.napari.segmenting import Segmenter

PLACEMENT = ("scale", "translate", "rotate", "shear", "affine", "units")
Q_OCTAVES = 21  # a mask of zeros and ones needs so high a Q
POLARITIES = {"measured": None, "bright": True, "dark": False}


class _Result(NamedTuple):
    """The layer that shows a picture's regions, and the checksum of the labels that were last put in it."""

    layer: Labels
    checksum: int
    features: Features

    def is_edited(self) -> bool:
        return checksum(self.layer.data) != self.checksum


class RegionsWidget(Container):
    """One job runs at a time, off the interface's thread. Of the changes made meanwhile, only the last counts."""

    def __init__(self, viewer: napari.Viewer) -> None:
        self._viewer = viewer
        self._results: dict[Image, _Result] = {}  # before the controls, which list the other layers as they are made
        self.image = ComboBox(label="layer", nullable=True, choices=lambda _: self._layers(Image))
        self.volume = CheckBox(text="whole volume", value=True, tooltip="Otherwise, only the slice in view")
        self.method = ComboBox(label="method", choices=["hierarchy", "srm", "objects"])
        self.level = FloatSlider(label="level", value=0.5, min=0, max=1, step=0.01, tooltip="Higher is coarser")
        steps: dict[str, Any] = {"max_pos": 100 * Q_OCTAVES}  # LogSlider passes it on, but its type leaves it out
        self.q = LogSlider(label="Q", min=1, max=2**Q_OCTAVES, **steps, tooltip="Higher is finer")
        self.q.value = 32
        self.polarity = ComboBox(label="objects are", choices=list(POLARITIES), tooltip="Compared with their ground")
        unset = SMALLEST_SCALE - 1
        self.scale = FloatSpinBox(label="scale", value=unset, min=unset, max=LARGEST_SCALE, step=1)
        self.scale.tooltip = "The objects' usual width, in pixels"
        self.scale.native.setDecimals(0)
        self.scale.native.setSpecialValueText("measured")
        self.scale.native.setKeyboardTracking(False)
        self.seeds = ComboBox(label="seeds", nullable=True, choices=lambda _: self._layers(Labels))
        self.new_seeds = PushButton(text="Paint seeds", tooltip="One value joins regions, and two split one")
        self.status = Label(value="Choose a layer")
        self.status.native.setWordWrap(True)
        controls = self.image, self.volume, self.method, self.level, self.q, self.polarity, self.scale, self.seeds
        self._watched: list[tuple[Any, Callable[[], None]]] = []
        self._segmenter: Segmenter | None = None
        self._subject: tuple = ()  # what the segmenter was made for
        self._worker: Any = None
        self._outdated = False
        super().__init__(widgets=[*controls, self.new_seeds, self.status])

        for control in controls:
            control.changed.connect(self._refresh)
        self.new_seeds.clicked.connect(self._add_seeds)
        viewer.layers.events.inserted.connect(self.reset_choices)
        viewer.layers.events.removed.connect(self._forget_removed)
        viewer.dims.events.point.connect(self._follow_view)
        self._refresh()

    @property
    def busy(self) -> bool:
        return self._worker is not None or any(result.features.busy for result in self._results.values())

    def _layers(self, kind: type[Layer]) -> list[tuple[str, Layer]]:
        own = [result.layer for result in self._results.values()]
        return [(layer.name, layer) for layer in self._viewer.layers if isinstance(layer, kind) and layer not in own]

    def _forget_removed(self) -> None:
        layers = self._viewer.layers
        self._results = {
            image: result for image, result in self._results.items() if image in layers and result.layer in layers
        }
        self.reset_choices()

    def _forget_pixels(self) -> None:
        self._subject = ()
        self._refresh()

    def _follow_view(self) -> None:
        if self.image.value in self._viewer.layers and self._in_view(self.image.value) != self._subject:
            self._refresh()

    def _in_view(self, image: Image) -> tuple[Image, tuple[int, ...], tuple[float, ...]]:
        """The layer, the index along its leading axes of the picture or volume to segment, and that one's spacing."""
        leading = max(image.ndim - (3 if self.volume.value else 2), 0)
        point = np.rint(image.world_to_data(self._viewer.dims.point))[:leading]
        index = np.clip(point, 0, np.subtract(_pixels(image).shape[:leading], 1)).astype(int)
        return image, tuple(index.tolist()), tuple(np.abs(image.scale[leading:]).tolist())

    def _watch(self, image: Image | None, seeds: Labels | None) -> None:
        watched = []
        if image is not None:
            watched += [(image.events.data, self._forget_pixels)]
            watched += [(getattr(image.events, name), self._refresh) for name in PLACEMENT]
        if seeds is not None:  # undoing a stroke sends only the last
            watched += [(seeds.events.paint, self._refresh), (seeds.events.set_data, self._refresh)]
        if watched != self._watched:
            for event, listener in self._watched:
                event.disconnect(listener)
            for event, listener in watched:
                event.connect(listener)
            self._watched = watched

    def _refresh(self) -> None:
        image, seeds, method = self.image.value, self.seeds.value, self.method.value
        self.level.visible = method == "hierarchy"
        self.q.visible = method == "srm"
        self.polarity.visible = self.scale.visible = method == "objects"
        self.new_seeds.enabled = image is not None
        self.volume.visible = image is not None and image.ndim > 2
        self._watch(image, seeds)
        if image is None:
            self._segmenter = None
            self._subject = ()
            self.status.value = "Choose a layer"
        elif self._worker is not None:
            self._outdated = True
        elif seeds is not None and _pixels(seeds).shape != _pixels(image).shape[: image.ndim]:
            self.status.value = "The seeds must have the shape of the layer"
        else:
            self._start(image, seeds, method, self._setting(method))

    def _setting(self, method: str) -> float | ObjectOptions:
        if method == "objects":
            scale = self.scale.value if self.scale.value >= SMALLEST_SCALE else None
            return ObjectOptions(POLARITIES[self.polarity.value], scale)
        return self.q.value if method == "srm" else self.level.value

    def _start(self, image: Image, seeds: Labels | None, method: str, setting: float | ObjectOptions) -> None:
        subject = _, index, spacing = self._in_view(image)
        if self._segmenter is None or subject != self._subject:
            self._segmenter = Segmenter(_pixels(image), index, image.rgb, spacing)
            self._subject = subject
        segmenter = self._segmenter
        measure = segmenter.measure if method == "objects" else None
        strokes = None if seeds is None else _pixels(seeds)

        def work() -> tuple[np.ndarray, str]:
            # A stroke that changes the seeds while they are copied also starts another job.
            labels = segmenter.labels(method, setting, None if strokes is None else np.array(strokes[index]))
            count = int(np.count_nonzero(np.unique(labels[np.diff(labels, prepend=0) != 0])))
            return labels, _describe(count, segmenter.chosen if method == "objects" else None)

        self.status.value = "Working…"
        self._outdated = False
        self._worker = create_worker(work, _ignore_errors=True)
        self._worker.returned.connect(lambda result: self._show(image, index, measure, *result))
        self._worker.errored.connect(self._complain)
        self._worker.finished.connect(self._finish)
        self._worker.start()

    def _finish(self) -> None:
        self._worker = None
        if self._outdated:
            self._refresh()

    def _complain(self, error: Exception) -> None:
        self.status.value = str(error) or type(error).__name__
        if not isinstance(error, InputError | BackendError | MemoryError):
            raise error

    def _show(
        self, image: Image, index: tuple[int, ...], measure: Measure | None, labels: np.ndarray, status: str
    ) -> None:
        layers = self._viewer.layers
        if image not in layers:
            return
        labels = labels.reshape((1,) * len(index) + labels.shape)
        placement = _placement(image)
        placement["translate"] = image.translate + np.pad(index, (0, image.ndim - len(index))) * image.scale
        earlier = self._results.get(image)
        if earlier is None or earlier.is_edited():  # an edited layer is the user's from now on
            if earlier is not None:
                earlier.layer.name = f"{earlier.layer.name}, edited"
            shown = Labels(labels, name=f"{image.name} regions", opacity=0.4, **placement)
            self._results[image] = _Result(shown, checksum(labels), Features(shown))
            active = layers.selection.active
            layers.insert(layers.index(image) + 1, shown)
            layers.selection.active = active
        else:
            shown = earlier.layer
            shown.data = labels
            self._results[image] = earlier._replace(checksum=checksum(labels))
            for name, value in placement.items():
                if name == "affine" or not np.array_equal(getattr(shown, name), value):
                    setattr(shown, name, value)
        self._results[image].features.measure_with(measure)
        self.status.value = status

    def _add_seeds(self) -> None:
        image = self.image.value
        blank = np.zeros(_pixels(image).shape[: image.ndim], np.int32)
        seeds = self._viewer.add_labels(blank, name=f"{image.name} seeds", opacity=1, **_placement(image))
        seeds.mode = "paint"
        seeds.brush_size = 3
        self.seeds.value = seeds


def _describe(count: int, chosen: dict[str, Any] | None) -> str:
    """`chosen` are the settings of objects, and None for regions."""
    plural = "s" * (count != 1)
    if chosen is None:
        return f"{count:,} region{plural}"
    if chosen["bright"] is None or chosen["scale"] is None:
        return f"{count:,} object{plural}: nothing but noise"
    return f"{count:,} {'bright' if chosen['bright'] else 'dark'} object{plural}, scale {chosen['scale']:g}"


def _pixels(layer: Image | Labels) -> Any:
    return layer.data[0] if layer.multiscale else layer.data


def _placement(layer: Layer) -> dict[str, Any]:
    return {name: getattr(layer, name) for name in PLACEMENT}
