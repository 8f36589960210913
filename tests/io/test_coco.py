import json

import numpy as np
import pytest

from gpuseg import InputError
from gpuseg.io import coco

masks_api = pytest.importorskip("pycocotools.mask")


def test_runs_go_down_the_columns():
    masks = coco.encode(np.array([[0, 7, 7], [7, 7, 2]], np.int32))
    assert masks == coco.Masks((2, 3), [2, 7], [1, 4], [[2, 1, 1, 1], [0, 0, 3, 2]], ["51", "141"])


@pytest.mark.parametrize("seed", range(4))
def test_each_mask_is_what_pycocotools_would_encode(seed):
    rng = np.random.default_rng(seed)
    for _ in range(100):
        coarse = rng.integers(0, rng.integers(1, 6), rng.integers(1, 9, 2)) * rng.choice([1, 300, 70_000])
        labels = coarse.repeat(rng.choice([1, 3, 90]), 0).repeat(rng.choice([1, 2, 60]), 1).astype(np.int32)
        masks = coco.encode(labels)
        assert masks.labels == np.unique(labels[labels != 0]).tolist()
        for label, area, box, counts in zip(*masks[1:], strict=True):
            theirs = masks_api.encode(np.asfortranarray(labels == label, np.uint8))
            assert counts == theirs["counts"].decode()
            assert (area, box) == (masks_api.area(theirs), masks_api.toBbox(theirs).tolist())


def test_a_picture_past_what_pycocotools_reads_is_refused():
    with pytest.raises(InputError, match="the limit for --format coco"):
        coco.encode(np.broadcast_to(np.int32(1), (2**15, 2**14)))


def test_empty_pictures_and_odd_names_leave_valid_json(tmp_path):
    empty, full = (coco.encode(np.full((2, 2), label, np.int32)) for label in (0, 1))
    with coco.coco_writer(tmp_path / "a.json", tracked=False) as writer:
        for number, masks in enumerate([empty, full, empty, full], 1):
            writer.add(number, {"file_name": 'a"\\\udcff.png'}, masks, "region")
    written = json.loads((tmp_path / "a.json").read_text())
    assert [image["file_name"] for image in written["images"]] == ['a"\\\udcff.png'] * 4
    assert [(entry["id"], entry["image_id"]) for entry in written["annotations"]] == [(1, 2), (2, 4)]
