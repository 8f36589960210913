"""Tree files: the first release's open whole, and a damaged one is bad input, whichever byte is hit."""

import zipfile
import zlib
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest

from gpuseg import InputError, Tree
from gpuseg.io.trees import read_tree, write_tree

TREE = {
    "basins": np.int32([[1, 2, 3]]),
    "merges": np.int32([[1, 2], [1, 3]]),
    "costs": np.array([1.0, 2.0]),
    "forced": np.array([False, False]),
    "levels": np.array([0.5, 1.0]),
    "finest": 3,
    "automatic": 2,
    "criterion": "contour",
}


def test_a_tree_that_the_first_release_saved_opens_whole():
    """The checksums are of what be2836a gave for this tree."""
    tree = Tree.load(Path(__file__).with_name("be2836a") / "picture.tree.npz")
    assert (tree.finest, tree.coarsest, tree.automatic, tree.criterion) == (21, 2, 7, "contour")
    given = tree.cut(), tree.cut(5), tree.contours(), tree.linkage()
    assert list(map(zlib.crc32, given)) == [2847981070, 2959145326, 3765783578, 537861156]
    markers = np.zeros(tree.basins.shape, int)
    markers[0, 0], markers[0, -1] = 4, 9
    assert np.array_equal(tree.cut(markers=markers), np.array([0, 4, 9])[tree.cut(2)])


def test_a_flipped_bit_is_refused_or_changes_nothing(tmp_path):
    write_tree(path := tmp_path / "a.npz", TREE)
    content, refused = path.read_bytes(), 0
    for place in range(0, len(content), 3):
        path.write_bytes(content[:place] + bytes([content[place] ^ 1 << place % 8]) + content[place + 1 :])
        try:
            found = read_tree(path)
        except InputError:
            refused += 1
        else:
            assert all(np.array_equal(found[name], value) for name, value in TREE.items())
    assert refused > len(content) / 6


def test_an_array_with_a_huge_header_is_refused(tmp_path):
    np.lib.format.write_array_header_1_0(
        header := BytesIO(), {"descr": "<i4", "fortran_order": False, "shape": (10**6,) * 2}
    )
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as file:
        file.writestr("basins.npy", header.getvalue())
    with pytest.raises(InputError, match="cannot hold"):
        read_tree(tmp_path / "a.npz")
