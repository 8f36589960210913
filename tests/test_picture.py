import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from skimage import data

import gpuseg

pytestmark = pytest.mark.usefixtures("whole_and_in_slabs")

IMAGE = data.astronaut()[::8, ::9].copy()
MASK = np.random.default_rng(0).random(IMAGE.shape[:2]) < 0.9


def expected(**options):
    return gpuseg.srm(IMAGE, 500, **options, backend="cpu")


def test_layout_changes_nothing(backend):
    unaligned = np.frombuffer(b"x" + IMAGE.astype("u2").tobytes(), "u2", offset=1).reshape(IMAGE.shape)
    views = [
        (np.asfortranarray(IMAGE), {}),
        (IMAGE[::-1, ::-1].copy()[::-1, ::-1], {}),
        (IMAGE.transpose(2, 0, 1).copy(), {"channel_axis": 0}),
        (IMAGE.transpose(0, 2, 1), {"channel_axis": -2}),
        (np.frombuffer(IMAGE.tobytes(), np.uint8).reshape(IMAGE.shape), {}),
        (unaligned, {"value_range": (0, 255)}),
        (Image.fromarray(IMAGE), {}),
    ]
    for view, options in views:
        assert_array_equal(gpuseg.srm(view, 500, **options, backend=backend), expected())


def test_every_way_to_mask_agrees(backend):
    hidden = np.zeros(IMAGE.shape, bool)
    hidden[..., 1] = ~MASK
    ways = [
        (np.ma.masked_array(IMAGE, hidden), None),
        (np.where(hidden, np.nan, IMAGE / 255), None),
        (IMAGE, MASK * np.uint8(255)),
        (IMAGE, Image.fromarray(MASK)),
        (Image.fromarray(np.dstack([IMAGE, MASK * np.uint8(200)])), None),
    ]
    for image, mask in ways:
        assert_array_equal(gpuseg.srm(image, 500, delta=1, mask=mask, backend=backend), expected(delta=1, mask=MASK))


def test_the_input_is_not_changed(backend):
    image, mask = np.where(MASK[..., None], IMAGE / 255, np.nan), np.ones_like(MASK)
    before = image.copy()
    gpuseg.srm(image, delta=1, min_size=20, occlusion=True, mask=mask, backend=backend)
    assert_array_equal(image, before)
    assert mask.all() and image.flags.writeable


@pytest.mark.parametrize("choice", ["auto", "cpu", "cuda"])
def test_device_input_stays_on_the_device(cupy, choice):
    image = cupy.asarray(IMAGE.transpose(2, 0, 1).copy())
    for mask in (MASK, cupy.asarray(MASK)):
        labels = gpuseg.srm(image, 500, mask=mask, channel_axis=0, backend=choice)
        assert isinstance(labels, cupy.ndarray)
        assert_array_equal(labels.get(), expected(mask=MASK))


def test_host_input_with_a_device_mask_gives_a_host_array(cupy):
    assert_array_equal(gpuseg.srm(IMAGE, 500, mask=cupy.asarray(MASK)), expected(mask=MASK), strict=True)


@pytest.mark.parametrize("cupy", ["gpu"], indirect=True)
def test_torch_tensors(cupy):
    torch = pytest.importorskip("torch")
    tensor = torch.from_numpy(IMAGE).cuda().permute(2, 0, 1)
    for image in (tensor, tensor.bfloat16().requires_grad_()):
        labels = gpuseg.srm(image, 500, channel_axis=0, value_range=(0, 255))
        assert isinstance(labels, cupy.ndarray)
        assert_array_equal(torch.from_dlpack(labels).cpu().numpy(), expected())


@pytest.mark.parametrize(
    ("shape", "options", "remedy"),
    [
        ((3, 20, 30), {}, "channel_axis=0"),
        ((10, 20, 30), {}, "volume=True"),
        ((8, 20, 30, 3), {}, "stream"),
        ((8, 20, 30, 3), {"channel_axis": -1}, "volume=True"),
        ((20,), {}, "two axes"),
        ((20, 30), {"volume": True}, "three axes"),
        ((0, 30), {}, "empty"),
    ],
)
def test_a_doubtful_shape_is_named_with_its_remedy(shape, options, remedy):
    with pytest.raises(gpuseg.InputError, match=remedy) as caught:
        gpuseg.srm(np.zeros(shape, np.uint8), **options)
    assert str(shape) in str(caught.value)


@pytest.mark.parametrize("image", ["photo.jpg", None, np.zeros((4, 4), complex), [[1, 2], [3]]])
def test_what_is_no_picture_is_refused(image):
    with pytest.raises(gpuseg.InputError, match="the image"):
        gpuseg.srm(image)


@pytest.mark.parametrize("shape", [(500_000, 500_000, 1), (4, 4, 5000)])
def test_input_past_a_limit_is_refused_unread(shape):
    with pytest.raises(gpuseg.InputError, match="limit"):
        gpuseg.srm(np.broadcast_to(np.uint8(0), shape), channel_axis=-1)
