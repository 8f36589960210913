"""A job on a GPU writes the CPU's files, and moves little between the host and the device."""

import av
import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.clips import moving_disc, write_clip
from tests.commands import files_in
from tests.emulator import arrays, traffic

SHAPE = 48, 64
FRAMES = 3


def content(path):
    """x264 does not always write the same bytes for the same frames."""
    if path.suffix != ".mp4":
        return path.read_bytes()
    with av.open(path) as clip:
        return [frame.to_ndarray().tobytes() for frame in clip.decode(video=0)]


@pytest.fixture
def footage(tmp_path):
    frames = moving_disc(FRAMES, *SHAPE, speed=3)[0]
    write_clip(tmp_path / "clip.mp4", frames)
    Image.fromarray(frames[0]).save(tmp_path / "picture.png")
    Image.fromarray(np.uint8(frames[0][..., 0] > 128)).save(tmp_path / "disc.png")
    tifffile.imwrite(tmp_path / "volume.tif", np.array(frames)[..., 0], imagej=True, metadata={"axes": "ZYX"})


@pytest.mark.usefixtures("footage", "cupy")
@pytest.mark.parametrize(
    "command",
    [
        "segment picture.png --style mean",
        "segment volume.tif --style image",
        "video clip.mp4 --method srm --style random",
        "video clip.mp4 --markers disc.png",
    ],
)
def test_the_files_are_the_same(run, tmp_path, command):
    written = []
    for backend in ("cpu", "cuda"):
        ran = run(*command.split(), "--preview", "--table", "-o", backend, "--backend", backend)
        assert ran.status == 0 and f"s on {backend}" in ran.out
        written.append({name: content(tmp_path / backend / name) for name in files_in(tmp_path / backend)})
    assert len(written[0]) == 3 and written[0] == written[1]


@pytest.mark.usefixtures("footage", "emulator")
@pytest.mark.parametrize("command", ["segment picture.png", "video clip.mp4 --method srm", "video clip.mp4"])
def test_previews_are_drawn_on_the_device_and_no_labels_come_down_as_pixels(run, monkeypatch, command):
    downloads = []

    def noted(array, *arguments, get=arrays.ndarray.get, **keywords):
        downloads.append((array.size, array.dtype))
        return get(array, *arguments, **keywords)

    monkeypatch.setattr(arrays.ndarray, "get", noted)
    with traffic.counting() as counted:
        assert run(*command.split(), "--preview", "-o", "out", "--backend", "cuda").status == 0
    assert counted.kernels["colour"] == (FRAMES if "clip" in command else 1)
    assert downloads and (np.prod(SHAPE), np.int32) not in downloads


@pytest.mark.usefixtures("footage", "cupy")
@pytest.mark.parametrize("method", ["srm", "follow"])
def test_a_converted_frame_is_not_copied_again(run, monkeypatch, method):
    monkeypatch.setattr("gpuseg.backends.cuda.frames.staged", lambda _: pytest.fail("a frame was copied"))
    assert run("video", "clip.mp4", "--method", method, "-o", "out", "--backend", "cuda").status == 0
