"""Small clips made on the spot, for the tests of tracking and video."""

import errno
import json
from fractions import Fraction
from itertools import cycle

import numpy as np


def moving_disc(count, height=48, width=64, speed=1.0):
    """RGB frames of a red disc that crosses a two-colour ground and bounces back, with the disc's centre in each."""
    y, x = np.mgrid[:height, :width]
    radius, centres, frames = height // 4, [], []
    for index in range(count):
        travel = width - 2 * radius - 4
        centres.append((height // 2, radius + 2 + int(abs((index * speed + travel) % (2 * travel) - travel))))
        frame = np.where((y < height // 6)[..., None], (250, 250, 250), (10, 30, 200)).astype(np.uint8)
        frame[(y - centres[-1][0]) ** 2 + (x - centres[-1][1]) ** 2 < radius**2] = (240, 20, 20)
        frames.append(frame)
    return frames, centres


def passing_disc(count, speed=5, bar=40, seed=0):
    """Noisy RGB frames of a red disc that passes behind a green bar, and where the disc shows in each."""
    rng, (y, x) = np.random.default_rng(seed), np.mgrid[:64, :176]
    discs = np.array([(y - 32) ** 2 + (x - 18 - speed * index) ** 2 < 14**2 for index in range(count)])
    hidden = np.abs(x - 80) < bar / 2
    frames = np.where(hidden[..., None], (40, 170, 60), np.where(discs[..., None], (220, 40, 30), (50, 60, 150)))
    return (frames + rng.normal(0, 2, frames.shape)).round().astype(np.uint8), discs & ~hidden


def write_clip(path, frames, codec="libx264", pix_fmt="yuv420p", *, layout=None, milliseconds=None, setup=None):
    """Encode arrays at 25 frames a second, or at the given times. `setup(stream)` may change the stream first."""
    import av

    options = {"movflags": "faststart"} if path.suffix in (".mp4", ".mov") else {}
    with av.open(str(path), "w", options=options) as container:
        tick = Fraction(1, 1000 if milliseconds else 25)
        stream = container.add_stream(codec, 25, time_base=tick)
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = *frames[0].shape[:2], pix_fmt
        if setup:
            setup(stream)
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), layout or "rgb24")
            frame.pts, frame.time_base = milliseconds[index] if milliseconds else index, tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def decode(path, layout="rgb24"):
    """The times and the pixels of a clip, by PyAV alone."""
    import av

    with av.open(str(path)) as container:
        frames = list(container.decode(video=0))
        return [frame.time for frame in frames], [frame.to_ndarray(format=layout) for frame in frames]


def same_partition(first, second):
    if first.shape != second.shape:
        return False
    first, second = first.ravel(), second.ravel()
    starts = np.append(True, (first[1:] != first[:-1]) | (second[1:] != second[:-1]))
    pairs = set(zip(first[starts].tolist(), second[starts].tolist(), strict=True))
    return len(pairs) == len({one for one, _ in pairs}) == len({other for _, other in pairs})


def greedy_overlap(previous, current):
    """The pixels that keep their id when pairs of regions are matched in order of falling overlap."""
    both = (previous != 0) & (current != 0)
    pairs, overlaps = np.unique(previous[both].astype(np.int64) << 32 | current[both], return_counts=True)
    old_taken, new_taken, kept = set(), set(), 0
    for index in np.argsort(-overlaps, kind="stable"):
        old, new = divmod(int(pairs[index]), 1 << 32)
        if old not in old_taken and new not in new_taken:
            old_taken.add(old)
            new_taken.add(new)
            kept += int(overlaps[index])
    return kept


def stop_at(monkeypatch, number):
    """Save a checkpoint at every third frame, and fail once the page of frame `number` is written."""
    from gpuseg.io.video import stacks
    from gpuseg.jobs.video.checkpoints import Checkpoint

    def write_and_fail(tiff, page, description, **tags):
        write_page(tiff, page, description=description, **tags)
        if json.loads(description)["frame"] >= number:
            raise OSError(errno.EIO, "Input/output error")

    write_page, due = stacks.write_page, cycle([False, False, True])
    monkeypatch.setattr(stacks, "write_page", write_and_fail)
    monkeypatch.setattr(Checkpoint, "is_due", lambda _: next(due))
