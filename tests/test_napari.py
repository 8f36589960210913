"""The napari plug-in, in a real viewer. Without a display, run `xvfb-run -a pytest`."""

import os
import sys
import threading
import time
import tomllib
from importlib import resources
from pathlib import Path

import numpy as np
import pytest
import tifffile
from skimage import data

import gpuseg
from gpuseg.napari.segmenting import corrected
from tests.objects.pictures import balls

IMAGE = data.astronaut()[::4, ::4].copy()


@pytest.fixture
def napari():
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        pytest.skip("no display")
    return pytest.importorskip("napari")


@pytest.fixture
def viewer(napari):
    """A new one each time: napari itself can crash in OpenGL when a viewer is cleared and used again."""
    viewer = napari.Viewer()
    yield viewer
    viewer.close()


@pytest.fixture
def plugin(napari):
    """Registered by the entry point that the project declares."""
    import npe2

    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    package, name = project["entry-points"]["napari.manifest"]["gpuseg"].split(":")
    if "gpuseg" not in npe2.PluginManager.instance():
        npe2.PluginManager.instance().register(npe2.PluginManifest.from_file(str(resources.files(package) / name)))


@pytest.fixture
def widget(viewer, plugin):
    widget = viewer.window.add_plugin_dock_widget("gpuseg", "Regions")[1]
    yield widget
    settle(widget)


def settle(widget):
    from qtpy.QtWidgets import QApplication

    deadline = time.monotonic() + 300
    while widget.busy:
        assert time.monotonic() < deadline
        QApplication.processEvents()
        time.sleep(0.005)


def regions(viewer, widget):
    settle(widget)
    return viewer.layers["a regions"]


def choose_first_layer(viewer):
    (widget,) = viewer.window.dock_widgets.values()
    widget.image.value = viewer.layers[0]
    return regions(viewer, widget).data


def test_napari_s_command_opens_a_file_with_the_plug_in(napari, plugin, tmp_path, monkeypatch):
    from napari.__main__ import main

    found = []

    def instead_of_the_event_loop(**_):
        viewer = napari.current_viewer()
        found.append(choose_first_layer(viewer))
        viewer.close()

    tifffile.imwrite(tmp_path / "a.tif", IMAGE)
    monkeypatch.setattr(sys, "argv", ["napari", str(tmp_path / "a.tif"), "--with", "gpuseg"])
    monkeypatch.setattr(napari, "run", instead_of_the_event_loop)
    main()
    assert np.array_equal(found[0], gpuseg.hierarchy(IMAGE).cut(level=0.5))


def test_the_plugins_menu_opens_it_over_open_layers_and_again_after_it_was_closed(plugin, viewer):
    from qtpy.QtCore import QEvent
    from qtpy.QtWidgets import QApplication

    viewer.add_image(IMAGE, name="a")
    for _ in range(2):
        viewer.add_labels(np.zeros((128, 128), np.int32))
        (entry,) = (action for action in viewer.window.plugins_menu.actions() if action.text().startswith("Regions"))
        entry.trigger()
        assert np.array_equal(choose_first_layer(viewer), gpuseg.hierarchy(IMAGE).cut(level=0.5))
        viewer.window.remove_dock_widget("all")
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        viewer.layers.remove("a regions")
        viewer.layers["a"].scale = viewer.layers["a"].scale * 2


def test_regions_that_were_edited_stay_as_a_layer_of_their_own(viewer, widget):
    widget.image.value = viewer.add_image(IMAGE, name="a")
    edited = regions(viewer, widget)
    edited.paint((30, 55), 999)
    before = edited.data.copy()
    for level in (0.3, 0.2):
        widget.level.value = level
        assert np.array_equal(regions(viewer, widget).data, gpuseg.hierarchy(IMAGE).cut(level=level))
    assert np.array_equal(viewer.layers["a regions, edited"].data, before) and len(viewer.layers) == 3


def test_the_regions_follow_the_sliders_and_the_layer(viewer, widget):
    image = widget.image.value = viewer.add_image(IMAGE, name="a", scale=(0.5, 0.5), translate=(10, 20), rotate=30)
    shown, tree = regions(viewer, widget), gpuseg.hierarchy(IMAGE)
    assert np.array_equal(shown.data, tree.cut(level=0.5)) and widget.status.value == f"{tree.count(0.5)} regions"
    assert np.allclose(shown.data_to_world((7, 9)), image.data_to_world((7, 9)))
    for level in (0.4, 0.3, 0.2):
        widget.level.value = level
    assert np.array_equal(regions(viewer, widget).data, tree.cut(level=0.2))
    widget.method.value, widget.q.value = "srm", 200
    assert np.array_equal(regions(viewer, widget).data, gpuseg.srm(IMAGE, widget.q.value, order="gradient"))
    image.data, image.scale = IMAGE[::-1].copy(), (2, 2)
    assert np.array_equal(regions(viewer, widget).data, gpuseg.srm(IMAGE[::-1], widget.q.value, order="gradient"))
    assert shown.scale.tolist() == [2, 2] and len(viewer.layers) == 2


def test_painted_seeds_correct_the_regions_until_they_are_undone(viewer, widget):
    widget.image.value = viewer.add_image(IMAGE, name="a", scale=(3, 3))
    widget.level.value = 1
    widget.new_seeds.native.click()
    seeds = viewer.layers["a seeds"]
    assert regions(viewer, widget).data.max() == 1 and viewer.layers.selection.active is seeds
    seeds.paint((30, 55), 7)
    seeds.paint((90, 30), 9)
    assert np.array_equal(regions(viewer, widget).data, gpuseg.hierarchy(IMAGE).cut(markers=seeds.data))
    seeds.undo()
    assert (regions(viewer, widget).data == 7).all() and seeds.scale.tolist() == [3, 3]


def test_the_interface_goes_on_while_one_job_runs_and_then_the_last_setting_does(viewer, widget, monkeypatch):
    calls, go, srm = [], threading.Event(), gpuseg.srm

    def slow(q, **picture):
        calls.append((q, threading.current_thread()))
        assert go.wait(60)
        return srm(q=q, **picture)

    monkeypatch.setattr(gpuseg, "srm", slow)
    widget.method.value, widget.q.value = "srm", 4
    widget.image.value = viewer.add_image(IMAGE, name="a")
    for q in (8, 16, 64):
        widget.q.value = q
    assert widget.busy and "a regions" not in viewer.layers
    go.set()
    settle(widget)
    assert [round(q) for q, _ in calls] == [4, 64] and threading.main_thread() not in [thread for _, thread in calls]


def test_a_time_series_of_volumes_is_segmented_where_it_is_viewed(viewer, widget):
    stack = data.camera()[:192, :256].reshape(2, 4, 24, 256)
    widget.method.value = "srm"
    widget.image.value = viewer.add_image(stack, name="a", scale=(10, 2, 0.5, 0.5), units="um")
    viewer.dims.set_current_step((0, 1), (1, 3))
    shown, q = regions(viewer, widget), widget.q.value
    assert np.array_equal(shown.data, gpuseg.srm(stack[1], q, order="gradient", volume=True)[None])
    assert shown.translate.tolist() == [10, 0, 0, 0] and shown.units == widget.image.value.units
    widget.volume.value = False
    assert np.array_equal(regions(viewer, widget).data[0, 0], gpuseg.srm(stack[1, 3], q, order="gradient"))
    assert shown.translate.tolist() == [10, 6, 0, 0]


def measured(layer):
    return layer.features.dropna().reset_index(drop=True)


def test_objects_come_with_their_measurements(viewer, widget):
    pixels = balls((90, 110), 8)[0]
    widget.method.value = "objects"
    widget.image.value = viewer.add_image(pixels, name="a", scale=(0.5, 0.5), units="um")
    shown = regions(viewer, widget)
    labels = gpuseg.objects(pixels)
    table = gpuseg.regions(labels, pixels, spacing=0.5)
    assert np.array_equal(shown.data, labels)
    assert widget.status.value == f"{labels.max()} bright objects, scale 16"
    assert all(np.array_equal(measured(shown)[name.replace("label", "index")], table[name]) for name in table)
    assert np.array_equal(shown.features.area.iloc[1:], table["area"])  # napari's table takes row N for label N
    centre = table["physical_centroid_y"][2], table["physical_centroid_x"][2]
    assert f"area: {table['area'][2]}" in str(shown.get_status(centre, world=True))

    assert widget.scale.native.text() == "measured"
    widget.polarity.value = "dark"
    widget.scale.value = 9
    assert np.array_equal(regions(viewer, widget).data, gpuseg.objects(pixels, bright=False, scale=9))
    widget.method.value = "srm"
    assert regions(viewer, widget).features.empty


def test_the_measurements_follow_seeds_and_edits(viewer, widget):
    pixels = balls((90, 110), 8)[0]
    widget.method.value = "objects"
    widget.image.value = viewer.add_image(np.stack([pixels, pixels[::-1]]), name="a")
    widget.volume.value = False
    widget.new_seeds.native.click()
    shown = regions(viewer, widget)
    before = measured(shown)
    y, x = (round(before[name][4]) for name in ("centroid_y", "centroid_x"))
    for value, offset in ((1, -4), (2, 4)):
        widget.seeds.value.paint((0, y, x + offset), value)
    split = measured(regions(viewer, widget)).set_index("index").area
    assert len(split) == len(before) + 1
    assert split[1] + split[2] == before.area[4]

    shown.fill((0, y, x - 4), 0)
    assert measured(regions(viewer, widget))["index"].tolist() == split.index[1:].tolist()
    shown.undo()
    assert measured(regions(viewer, widget)).area.tolist() == split.tolist()
    shown.fill((0, y, x - 4), 2**30)
    assert regions(viewer, widget).features["index"].tolist() == [*split.index[1:], 2**30]


def test_faults_are_told_and_layers_may_go_at_any_time(viewer, widget):
    image = widget.image.value = viewer.add_image(IMAGE, name="a")
    viewer.layers.remove(regions(viewer, widget))
    widget.seeds.value = viewer.add_labels(np.zeros((4, 4), np.int32))
    assert "shape" in widget.status.value
    widget.seeds.value.data = np.full((128, 128), -1, np.int32)
    settle(widget)
    assert "markers must be from 0" in widget.status.value
    viewer.layers.remove(widget.seeds.value)
    viewer.layers.remove(image)
    settle(widget)
    assert not viewer.layers and widget.status.value == "Choose a layer"


def test_seeds_join_and_split_only_the_regions_that_they_touch():
    before, seeds, seeded = np.int32([[0, 1, 1, 2, 3, 3, 4, 4], [9, 5, 0, 5, 5, 6, 0, 0], [0, 5, 6, 5, 5, 6, 6, 6]])
    assert corrected(before, seeds, seeded).tolist() == [0, 5, 5, 5, 5, 6, 10, 10]
