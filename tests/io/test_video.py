import errno
import struct
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from fractions import Fraction
from itertools import accumulate

import numpy as np
import pytest
import tifffile
from PIL import Image

from gpuseg import InputError
from gpuseg.jobs.tasks.settings import clip_settings
from tests.clips import decode, moving_disc, write_clip

av = pytest.importorskip("av")
video = pytest.importorskip("gpuseg.io.video")

ALL = range(sys.maxsize)
FRAMES = moving_disc(30)[0]


def read(path, chosen=ALL):
    """The clip, its frames up to the first fault, and that fault's message."""
    frames = []
    with video.open_clip(path, chosen) as clip:
        try:
            for frame in clip.frames:
                frames.append(frame)
        except InputError as error:
            return clip, frames, str(error)
    return clip, frames, None


def pixels_of(path):
    _, frames, fault = read(path)
    assert fault is None
    return np.array([frame.pixels for frame in frames])


def grainy(count):
    rng = np.random.default_rng(0)
    ground = rng.integers(0, 40, (48, 64 + count, 3), np.uint8)
    return [frame // 2 + ground[:, index : index + 64] for index, frame in enumerate(moving_disc(count)[0])]


@pytest.mark.parametrize(
    ("name", "codec", "pix_fmt"),
    [
        ("a.mp4", "libx264", "yuv420p"),
        ("a.mov", "libx264", "yuv444p"),
        ("a.webm", "libvpx-vp9", "yuv420p"),
        ("a.avi", "mjpeg", "yuvj422p"),
        ("a.ts", "libx264", "yuv420p"),
        ("a.h264", "libx264", "yuv420p"),
        ("http:%d [a].mkv", "ffv1", "bgr0"),
    ],
)
def test_every_frame_comes_in_order_with_its_time(tmp_path, monkeypatch, name, codec, pix_fmt):
    path = write_clip(tmp_path / name, grainy(30), codec, pix_fmt)
    monkeypatch.chdir(tmp_path)
    clip, frames, fault = read(path.relative_to(tmp_path))
    assert fault is None and clip.map_all is None
    assert np.array_equal([frame.pixels for frame in frames], decode(path)[1])
    assert [(frame.number, frame.time - frames[0].time) for frame in frames] == [
        (n, Fraction(n, 25)) for n in range(30)
    ]


def b_frames(stream):
    stream.codec_context.max_b_frames = 2


@pytest.mark.parametrize(("name", "codec"), [("a.avi", "libx264"), ("a.avi", "mpeg4"), ("a.asf", "libx264")])
@pytest.mark.parametrize("count", [1, 2, 12])
def test_b_frames_keep_their_order_where_the_container_has_no_display_times(tmp_path, name, codec, count):
    _, frames, fault = read(write_clip(tmp_path / name, FRAMES[:count], codec, setup=b_frames))
    assert fault is None and [frame.time for frame in frames] == [Fraction(n, 25) for n in range(count)]


@pytest.mark.parametrize("codec", ["libvpx-vp9", "libvpx"])
def test_webm_s_alpha_hides_pixels(tmp_path, codec):
    def sharp(stream):
        stream.codec_context.options = {"auto-alt-ref": "0", "b": "9M", "qmin": "1", "qmax": "1", "crf": "1"}

    alpha = np.repeat(np.uint8([[0, 255]]), 32, axis=1).repeat(48, axis=0)
    rgba = [np.dstack([frame, alpha]) for frame in FRAMES[:3]]
    _, frames, fault = read(write_clip(tmp_path / "a.webm", rgba, codec, "yuva420p", layout="rgba", setup=sharp))
    assert fault is None and [frame.time for frame in frames] == [Fraction(n, 25) for n in range(3)]
    assert all(np.array_equal(frame.pixels.mask[..., 0], alpha == 0) for frame in frames)


def add_clean_aperture(path, width, height, right, down):
    """Insert a `clap` box, and mend the lengths around it and the offset of the one frame."""
    content = path.read_bytes()
    start = content.index(b"stts") - 4  # where the sample description ends
    box = struct.pack(">I4s8i", 40, b"clap", width, 1, height, 1, right, 1, down, 1)
    grown = bytearray(content[:start] + box + content[start:])
    for name in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"png "):
        at = content.rindex(name, 0, start) - 4
        struct.pack_into(">I", grown, at, struct.unpack_from(">I", grown, at)[0] + len(box))
    at = grown.index(b"stco") + 12
    struct.pack_into(">I", grown, at, struct.unpack_from(">I", grown, at)[0] + len(box))
    path.write_bytes(grown)


@pytest.mark.parametrize("degrees", [0, 90])
def test_the_clean_aperture_is_cut_out_before_the_frame_is_turned(tmp_path, degrees):
    def turn(stream):
        stream.set_display_rotation(degrees)

    path = write_clip(tmp_path / "a.mov", grainy(1), "png", "rgb24", setup=turn)
    add_clean_aperture(path, 40, 30, -4, 2)
    assert np.array_equal(pixels_of(path)[0], np.rot90(grainy(1)[0][11:41, 8:48], degrees // 90))


def test_a_tag_cannot_pass_for_a_crop(tmp_path):
    def tag(stream):
        stream.metadata["title"] = "\n      Frame cropping: 4/4/4/4\n"

    assert pixels_of(write_clip(tmp_path / "a.mkv", FRAMES[:1], setup=tag)).shape == (1, 48, 64, 3)


def red_clip(path, shape, matrix):
    """BT.709's red, which BT.601 shows as (233, 0, 2)."""

    planes = np.broadcast_to(np.uint8([63, 102, 240])[:, None, None], (3, *shape))
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"qp": "0"}, height=shape[0], width=shape[1], pix_fmt="yuv444p")
        stream.codec_context.colorspace = matrix
        container.mux(stream.encode(av.VideoFrame.from_ndarray(planes.copy(), "yuv444p")) + stream.encode())
    return path


@pytest.mark.parametrize(
    ("shape", "matrix", "red"),
    [((16, 1280), 2, 255), ((720, 16), 2, 255), ((576, 720), 2, 233), ((16, 1280), 6, 233), ((16, 16), 1, 255)],
)
def test_the_colour_matrix_is_the_stated_one_or_else_that_of_the_size(tmp_path, shape, matrix, red):
    assert abs(int(pixels_of(red_clip(tmp_path / "a.mkv", shape, matrix))[0, 0, 0, 0]) - red) <= 1


@pytest.mark.parametrize(("matrix", "name"), [(8, "YCgCo"), (14, "ICtCp"), (12, "number 12")])
def test_a_colour_matrix_that_cannot_be_converted_is_bad_input(tmp_path, matrix, name):
    assert name in read(red_clip(tmp_path / "a.mkv", (16, 16), matrix))[2]


@pytest.mark.parametrize("logged", [False, True])
def test_running_out_of_memory_is_not_damage(tmp_path, monkeypatch, logged):
    class Exhausted:
        def decode(self, packet):
            if logged:
                av.logging.log(av.logging.ERROR, "h264", "get_buffer() failed")
            raise av.error.InvalidDataError(1094995529, "") if logged else av.error.MemoryError(errno.ENOMEM, "")

    monkeypatch.setattr(video.containers, "open_decoder", lambda stream: nullcontext(Exhausted()))
    with pytest.raises(MemoryError):
        read(write_clip(tmp_path / "a.mp4", FRAMES[:2]))


STOP_EARLY = """
import sys
from pathlib import Path
from gpuseg.io.video import open_clip

for _ in range(300):
    with open_clip(Path(sys.argv[1]), range(1)) as clip:
        assert len(list(clip.frames)) == 1
"""


@pytest.mark.slow
def test_stopping_before_the_end_of_a_clip_does_not_hang(tmp_path):
    """The processes compete for the cores, so that a decoder's threads are still at work as it closes."""
    options = {"qp": "0", "g": "2"}
    path = write_clip(tmp_path / "a.mkv", FRAMES, "libx264rgb", "rgb24", setup=lambda s: setattr(s, "options", options))
    command = [sys.executable, "-c", STOP_EARLY, path]
    with ThreadPoolExecutor(5) as pool:
        assert list(pool.map(lambda _: subprocess.call(command, timeout=60), range(5))) == [0] * 5


def test_high_bit_depth_video_shares_the_range_of_all_its_frames(tmp_path):
    frames = [np.repeat(np.uint16([pair]), 8, axis=1).repeat(16, axis=0) for pair in [(500, 900), (300, 4000)]]
    (tmp_path / "folder").mkdir()
    for number, frame in enumerate(frames):
        tifffile.imwrite(tmp_path / "folder" / f"{number}.tif", frame)
    path = write_clip(tmp_path / "a.mkv", frames, "ffv1", "gray16le", layout="gray16le")
    with video.open_clip(path, range(1)) as clip, video.open_clip(tmp_path / "folder", range(1)) as folder:
        assert clip_settings(clip, 32)["value_range"] == clip_settings(folder, 32)["value_range"] == (300, 4000)
        assert np.array_equal(next(clip.frames).pixels[..., 0], frames[0])


def test_tags_need_not_be_utf8(tmp_path):
    path = write_clip(tmp_path / "a.avi", FRAMES[:2], "mpeg4")
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"Caf\xe9"))
    assert len(pixels_of(path)) == 2


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
def test_phone_footage_is_upright(tmp_path, degrees, mirrored):
    def turn(stream):
        stream.set_display_rotation(degrees, hflip=mirrored)

    path = write_clip(tmp_path / "phone.mov", FRAMES[:1], "png", "rgb24", setup=turn)
    upright = np.rot90(FRAMES[0], degrees // 90)
    assert np.array_equal(pixels_of(path)[0], upright[:, ::-1] if mirrored else upright)


@pytest.mark.parametrize(
    ("codec", "pix_fmt", "channels"),
    [("libx264", "yuv420p10le", 3), ("ffv1", "yuv444p12le", 3), ("ffv1", "gray10le", 1), ("ffv1", "gray16le", 1)],
)
def test_high_bit_depth_video_spans_the_full_range(tmp_path, codec, pix_fmt, channels):
    ramp = np.broadcast_to(np.linspace(0, 65535, 1024).astype(np.uint16)[:, None], (16, 1024, 3))

    def lossless(stream):
        stream.codec_context.options = {"qp": "0"} if codec == "libx264" else {}

    _, (frame,), _ = read(write_clip(tmp_path / "a.mkv", [ramp], codec, pix_fmt, layout="rgb48le", setup=lossless))
    assert frame.pixels.shape == (16, 1024, channels)
    assert np.abs(frame.pixels.astype(int) - ramp[..., :channels]).max() < 400 and np.unique(frame.pixels).size > 800


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.webm", "libvpx-vp9"), ("a.avi", "mpeg4")]
)
def test_a_cut_anywhere_is_told_and_leaves_only_right_frames(tmp_path, name, codec):
    path = write_clip(tmp_path / name, grainy(60), codec)
    whole, content = decode(path)[1], path.read_bytes()
    with av.open(str(path)) as container:
        packets = [(packet.pos, packet.size) for packet in container.demux() if packet.size]
    for index in (5, 18, 31, 44, 59):
        start, size = packets[index]
        path.write_bytes(content[: start + size // 2])
        _, frames, fault = read(path)
        assert "cut off" in fault and index - 4 <= len(frames) <= index
        assert all(np.array_equal(frame.pixels, whole[frame.number]) for frame in frames)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_damage_in_the_middle_stops_the_clip_there(tmp_path, name):
    path = write_clip(tmp_path / name, grainy(60))
    whole, content = decode(path)[1], bytearray(path.read_bytes())
    with av.open(str(path)) as container:
        start = [packet.pos for packet in container.demux()][30]
    content[start : start + 200] = b"\xfe" * 200
    path.write_bytes(content)
    _, frames, fault = read(path)
    assert "damaged" in fault and 24 <= len(frames) <= 31
    assert all(np.array_equal(frame.pixels, whole[frame.number]) for frame in frames)
    assert read(path, range(0, 20, 3))[2] is None


def test_a_wrong_checksum_stops_lossless_video_at_its_frame(tmp_path):
    def checksums(stream):
        stream.codec_context.options = {"level": "3", "slicecrc": "1"}

    path = write_clip(tmp_path / "a.mkv", grainy(12), "ffv1", "bgr0", setup=checksums)
    with av.open(str(path)) as container:
        start = [packet.pos for packet in container.demux()][8]
    content = bytearray(path.read_bytes())
    content[start + 300] ^= 1
    path.write_bytes(content)
    _, frames, fault = read(path)
    assert "damaged" in fault and np.array_equal([frame.pixels for frame in frames], grainy(12)[:8])


@pytest.mark.parametrize(
    ("name", "codec", "before"), [("a.mp4", "libx264", 0), ("a.avi", "mjpeg", 8), ("a.ts", "libx264", -3)]
)
def test_a_cut_between_frames_is_told(tmp_path, name, codec, before):
    path = write_clip(tmp_path / name, grainy(30), codec, "yuvj420p")
    with av.open(str(path)) as container:
        start = [packet.pos for packet in container.demux()][20]
    path.write_bytes(path.read_bytes()[: start - before])
    _, frames, fault = read(path)
    assert "cut off" in fault and 16 <= len(frames) <= 20


def test_a_recording_that_starts_between_key_frames_is_not_damaged(tmp_path):
    def short_groups(stream):
        stream.codec_context.gop_size = 10

    path = write_clip(tmp_path / "a.ts", grainy(40), setup=short_groups)
    whole, content = decode(path)[1], path.read_bytes()
    path.write_bytes(content[len(content) // 188 // 3 * 188 :])
    frames = pixels_of(path)
    assert len(frames) >= 20 and np.array_equal(frames, whole[-len(frames) :])


@pytest.mark.parametrize(("suffix", "options"), [("gif", {}), ("png", {}), ("webp", {"lossless": True})])
def test_animations_keep_their_times(tmp_path, suffix, options):
    path, delays = tmp_path / f"a.{suffix}", [20, 500, 30, 40]
    first, *others = map(Image.fromarray, FRAMES[:4])
    first.save(path, save_all=True, append_images=others, duration=delays, **options)
    assert np.array_equal(pixels_of(path), FRAMES[:4])
    assert [frame.time * 1000 for frame in read(path)[1]] == [0, *accumulate(delays[:-1])]
    assert [frame.number for frame in read(path, range(1, 4, 2))[1]] == [1, 3]


def test_an_animated_avif_is_not_taken_for_its_cover(tmp_path):
    first, *others = map(Image.fromarray, FRAMES[:4])
    first.save(tmp_path / "a.avif", save_all=True, append_images=others, duration=50)
    assert np.abs(pixels_of(tmp_path / "a.avif").astype(int) - FRAMES[:4]).mean() < 5


def test_an_animated_png_loses_its_poster_and_keeps_its_depth(tmp_path):
    first, *others = map(Image.fromarray, FRAMES[:4])
    first.save(tmp_path / "a.png", save_all=True, append_images=others, default_image=True)
    assert np.array_equal(pixels_of(tmp_path / "a.png"), FRAMES[1:4])
    wide = [frame.astype(np.uint16) * 251 for frame in FRAMES[:3]]
    assert np.array_equal(pixels_of(write_clip(tmp_path / "b.apng", wide, "apng", "rgb48be", layout="rgb48le")), wide)


def test_a_gif_cut_anywhere_is_told(tmp_path):
    path = tmp_path / "a.gif"
    first, *others = map(Image.fromarray, FRAMES[:4])
    first.save(path, save_all=True, append_images=others)
    content = path.read_bytes()
    for length in range(len(content) // 2, len(content) - 2, 3):
        path.write_bytes(content[:length])
        _, frames, fault = read(path)
        assert "cut off" in fault and all(np.array_equal(frame.pixels, FRAMES[frame.number]) for frame in frames)


def test_a_folder_is_read_in_the_order_of_its_numbers(tmp_path):
    for frame, name in zip(FRAMES, ["f1.png", "F2.png", "f03.png", "f10.bmp", "f100.png"], strict=False):
        Image.fromarray(frame).save(tmp_path / name)
    (tmp_path / "notes.txt").write_text("not a frame")
    (tmp_path / "._f1.png").write_text("nor this")
    assert np.array_equal(pixels_of(tmp_path), FRAMES[:5])


def test_a_grey_frame_among_colour_ones_is_colour(tmp_path):
    Image.new("L", (64, 48), 7).save(tmp_path / "0.png")
    Image.fromarray(FRAMES[0]).save(tmp_path / "1.png")
    assert np.array_equal(pixels_of(tmp_path), [np.full((48, 64, 3), 7), FRAMES[0]])


def test_high_bit_depth_frames_share_the_range_of_the_whole_folder(tmp_path):
    for number, (low, high) in enumerate([(500, 900), (300, 600), (700, 4000), (np.nan, np.nan)]):
        frame = np.repeat(np.float32([[low, high]]), 8, axis=1).repeat(8, axis=0)
        frame[3, 3] += 60_000  # a hot pixel
        tifffile.imwrite(tmp_path / f"{number}.tif", frame)
    assert clip_settings(read(tmp_path, range(1))[0], 32)["value_range"] == (300, 4000)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:100]), "cut off"),
        (lambda path: Image.new("I;16", (64, 48)).save(path), "uint16"),
    ],
)
def test_a_bad_frame_in_a_folder_comes_in_its_turn(tmp_path, spoil, message):
    for number in range(5):
        Image.fromarray(FRAMES[number]).save(tmp_path / f"{number}.png")
    spoil(tmp_path / "2.png")
    _, frames, fault = read(tmp_path)
    assert len(frames) == 2 and "2.png" in fault and message in fault


def without_index(path):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, width=64, height=48)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(FRAMES[0])) + stream.encode())
    path.write_bytes(path.read_bytes().partition(b"moov")[0][:-4])


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("a.mp4", lambda path: path.touch(), "empty"),
        ("a.mp4", without_index, "cut off"),
        ("a.mkv", lambda path: path.write_text("words " * 100), "cannot be read as a video"),
        ("a.txt", lambda path: path.write_text("words\n" * 1000), "video"),
        ("a.jpg", lambda path: Image.fromarray(FRAMES[0]).save(path), "gpuseg segment"),
        ("a.png", lambda path: Image.fromarray(FRAMES[0]).save(path), "gpuseg segment"),
        ("a.tif", lambda path: tifffile.imwrite(path, np.array(FRAMES[:5])), "gpuseg segment"),
        ("folder", lambda path: path.mkdir(), "no pictures"),
    ],
)
def test_what_is_no_clip_is_named(tmp_path, name, make, message):
    make(tmp_path / name)
    with pytest.raises(InputError, match=message), video.open_clip(tmp_path / name, ALL) as clip:
        next(clip.frames)


@pytest.mark.parametrize("stored", ["yuv420p", "yuvj420p", "yuv422p", "yuv444p", "nv12", "bgr0", "gbrp"])
@pytest.mark.parametrize("matrix", [1, 2, 6, 9])
@pytest.mark.parametrize("colour_range", [0, 1, 2])
def test_converting_into_our_own_array_changes_no_pixel(monkeypatch, stored, matrix, colour_range):
    from gpuseg.io.video import pixels
    from gpuseg.io.video.clip import pageable

    noise = np.random.default_rng(0).integers(0, 256, (34, 64, 3), np.uint8)
    frame = av.VideoFrame.from_ndarray(noise, "rgb24").reformat(format=stored)
    frame.colorspace, frame.color_range = matrix, colour_range
    frame.color_trc, frame.color_primaries = 18, 9  # HLG and BT.2020, which are to stay as they are
    converter = pixels.Converter(frame.format, False, pixels.Margins(), None, pageable)
    own = converter.upright(frame)[0]
    monkeypatch.setattr(pixels, "_ALIGNED_WIDTH", 7)
    assert np.array_equal(own, converter.upright(frame)[0])
