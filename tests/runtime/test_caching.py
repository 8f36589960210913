"""Where compiled code is kept, and that what is loaded is the right code."""

import os
import tempfile
from pathlib import Path

import numba
import numpy as np
import pytest

from gpuseg.runtime.jit import caching, jit


def double(value):
    return 2 * value


@pytest.fixture
def nowhere(tmp_path, monkeypatch):
    """As in a read-only install with no home. A file stands in the way, which stops root too."""
    (tmp_path / "file").touch()
    monkeypatch.setattr(caching, "PACKAGE", tmp_path / "file")
    monkeypatch.setattr(caching.config, "CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    caching.folders.cache_clear()
    yield tmp_path / f"gpuseg-{os.getuid()}"
    caching.folders.cache_clear()


def is_loaded(value):
    compiled = jit(double)
    assert compiled(value) == 2 * value
    return bool(compiled.stats.cache_hits)


def test_a_private_temporary_folder_is_the_last_resort(nowhere):
    assert [is_loaded(value) for value in (1, 1, 0.25, 0.25, 1)] == [False, True, False, True, True]
    files = list(nowhere.iterdir())
    assert len(files) == 2  # no index, over which processes could race


@pytest.mark.parametrize(("kept", "size"), [(100, 100), (0, 0), (0, 4), (0, 4096), (100, 4096)])
def test_a_file_that_was_cut_off_or_turned_to_zeros_is_compiled_again(nowhere, kept, size):
    assert not is_loaded(1)
    (file,) = nowhere.iterdir()
    file.write_bytes(file.read_bytes()[:kept].ljust(size, b"\0"))
    assert [is_loaded(1), is_loaded(1)] == [False, True]


@pytest.mark.parametrize("kind", ["open to others", "link"])
def test_without_a_safe_folder_nothing_is_kept(nowhere, kind):
    nowhere.symlink_to(".") if kind == "link" else (nowhere.mkdir(), nowhere.chmod(0o777))
    assert caching.folders().written is None and nowhere not in caching.folders().read
    assert [is_loaded(1), is_loaded(1)] == [False, False]


def test_a_folder_that_cannot_be_written_is_still_read(nowhere, monkeypatch):
    monkeypatch.setattr(caching.config, "CACHE_DIR", str(nowhere.with_name("image")))
    assert not is_loaded(1) and not nowhere.exists()
    caching.folders.cache_clear()
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda dir: Path(dir, "absent", "probe").touch())
    assert caching.folders().written is None and is_loaded(1)


def test_arrays_that_differ_only_in_flags_have_their_own_code(nowhere):
    values = np.zeros((2, 2))
    kinds = [values, values.T, values[:, ::-1], np.broadcast_to(values, (2, 2)), values.astype("f4"), values[0]]
    kinds += [caching.Folders(kind, 1) for kind in kinds]
    compiled = jit(double)
    names = {compiled._cache._name((numba.typeof(kind),), compiled.targetctx.codegen()) for kind in kinds}
    assert len(names) == len(kinds)
