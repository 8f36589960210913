"""The host's stages of `gpuseg video` at 4K, with the segmentation replaced by ready labels, as a GPU would leave them.

A stage that works on several frames at once, or on parts of one, keeps up on enough cores. What limits the rate is the
share of each stage that only one thread can do.
"""

import sys
import time
from collections import defaultdict, deque
from contextlib import contextmanager
from fractions import Fraction
from itertools import cycle

import numpy as np
import pytest

import gpuseg
from bench.test_job_stages import lock_watch
from gpuseg.analysis.measuring import regions_of_runs
from gpuseg.analysis.tracking import Tracker
from gpuseg.cli import main
from gpuseg.data.flat_runs import LabelRuns, find_runs
from gpuseg.io import tables
from gpuseg.io.labels.tiff import compress_page
from gpuseg.methods.video.stream import Stream
from gpuseg.runtime import threads
from tests.clips import write_clip

av = pytest.importorskip("av")

FRAMES = 6
# Milliseconds for a frame.
TARGETS = {"tracking, in turn": 3, "writing labels, in turn": 3, "compressing, by frames": 2}
MOST_ON_THE_HOST = 7
MOST_UNDER_THE_LOCK = 1
FOR_LABELS = ("colour conversion", "tracking", "compressing", "writing labels")


@pytest.fixture(scope="module")
def shots(photos, tmp_path_factory):
    """For each photograph, a clip that pans over it and the labels of its frames, as the runs that the engine sends."""
    folder, made = tmp_path_factory.mktemp("shots"), []
    for number, photo in enumerate(photos.values()):
        frames = [np.roll(photo, 8 * step, axis=1) for step in range(FRAMES)]
        path = write_clip(folder / f"{number}.mp4", frames, setup=lambda it: it.options.update(preset="veryfast"))
        made.append((path, [LabelRuns(labels.shape, find_runs(labels)) for labels in gpuseg.stream(frames)]))
    return made


def time_stages(path, label_frames, folder):
    """Each stage's median milliseconds of one core for a frame."""
    from gpuseg.io.video.clip import ClipFrame
    from gpuseg.io.video.pixels import Converter, Margins
    from gpuseg.io.video.previews import for_encoder, preview_writer
    from gpuseg.io.video.stacks import stack_writer

    times = defaultdict(lambda: np.zeros(FRAMES))

    @contextmanager
    def timing(name, clock=time.thread_time):
        start = clock()
        yield
        times[name][number] += (clock() - start) * 1e3

    with (
        av.open(str(path)) as clip,
        stack_writer(folder / "labels.tif") as add_page,
        tables.table_writer(folder / "table.csv") as add_rows,
        preview_writer(folder / "preview.mp4") as add_picture,
        threads.limit(1),
    ):
        stream, tracker = clip.streams.video[0], Tracker()
        stream.thread_count = 1
        height, width = label_frames[0].shape
        pinned = np.ones((height + 1, width, 3), np.uint8)  # used again and again, as the pool's memory is
        decoded, converter = clip.decode(stream), Converter(stream.format, False, Margins(), None, lambda _: pinned)
        for number, labels in enumerate(label_frames):
            with timing("decoding, on the decoder's threads"):
                stored = next(decoded)
            with timing("colour conversion into pinned memory, by frames"):
                frame = ClipFrame(number, Fraction(number, 25), Fraction(1, 25), converter.upright(stored)[0])
            with timing("tracking, in turn"):
                ids = tracker.follow_runs(labels)
            with timing("compressing, by frames"):
                page = compress_page(ids)
            with timing("writing labels, in turn"):
                add_page(frame, page)
            with timing("measuring, by frames"):
                rows = regions_of_runs(ids, frame.pixels)
            with timing("writing the table, in turn"):
                add_rows(rows)
            drawn = gpuseg.render(ids.pixels(), style="random")  # by the device
            with timing("converting the preview, by frames"):
                picture = for_encoder(drawn)
            with timing("handing the preview to the encoder's threads, in turn"):
                add_picture(frame, picture)
    return {name: np.median(each[1:]) for name, each in times.items()}


def test_each_stage(shots, tmp_path, figure):
    timed = [time_stages(*shot, tmp_path) for shot in shots]
    for name in timed[0]:
        figure(f"gpuseg video, 4K: {name}", [times[name] for times in timed], "ms", at_most=TARGETS.get(name))
    totals = [sum(each for name, each in times.items() if name.startswith(FOR_LABELS)) for times in timed]
    figure(
        "gpuseg video, 4K, labels only: the host, decoding and the walk aside", totals, "ms", at_most=MOST_ON_THE_HOST
    )


@pytest.mark.parametrize("outputs", [[], ["--table", "--preview"]], ids=["labels", "all"])
def test_the_command_with_ready_labels(shots, outputs, tmp_path, monkeypatch, figure):
    from gpuseg.io.video import open_clip

    def seconds(call):
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    def read():
        with open_clip(path, range(sys.maxsize)) as clip:
            deque(clip.frames, maxlen=0)

    def command():
        assert main(["video", str(path), "-o", str(tmp_path), "--q", "32", *outputs]) == 0

    short, labels = shots[0]
    with av.open(str(short)) as clip:
        frames = [frame.to_ndarray(format="rgb24") for frame in clip.decode(video=0)]
    there_and_back, count = [*range(FRAMES), *range(FRAMES - 2, 0, -1)], 4
    frames = [frames[number] for number in there_and_back] * count
    path = write_clip(tmp_path / "long.mp4", frames, setup=lambda it: it.options.update(preset="ultrafast"))
    ready = cycle(labels[number] for number in there_and_back)
    monkeypatch.setattr(Stream, "in_order", lambda _, pictures: (next(ready) for _ in pictures))
    pinned = cycle([np.ones((labels[0].shape[0] + 1, labels[0].shape[1], 3), np.uint8) for _ in range(8)])
    monkeypatch.setattr("gpuseg.backends.empty_frame", lambda *_: next(pinned))
    name = f"gpuseg video, 4K, ready labels, {threads.cores()} cores"
    figure(f"{name}: {'all outputs' if outputs else 'labels only'}", len(frames) / seconds(command), "frames/s")
    if not outputs:
        figure(f"{name}: reading alone", len(frames) / seconds(read), "frames/s")
    if not outputs and sys.version_info < (3, 12) and threads.cores() > 1:  # as for a folder job
        with lock_watch() as held:
            command()
            milliseconds = 1e3 * held() / len(frames)
        figure(f"{name}: the interpreter's lock, a frame", milliseconds, "ms", at_most=MOST_UNDER_THE_LOCK)
