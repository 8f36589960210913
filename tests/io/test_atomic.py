import os

import pytest

from gpuseg.io import atomic


def test_the_file_appears_only_at_the_end_with_ordinary_permissions(tmp_path):
    path = tmp_path / ("n" * 255)
    with atomic.writing(path) as temporary:
        temporary.write_text("new")
        assert not path.exists()
    (tmp_path / "plain").touch()
    assert path.read_text() == "new"
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_an_interrupt_keeps_the_old_file_and_leaves_nothing_else(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic.writing(tmp_path / "a") as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_an_error_names_the_file_that_was_asked_for(tmp_path):
    with pytest.raises(FileNotFoundError) as caught, atomic.writing(tmp_path / "missing" / "a") as temporary:
        temporary.touch()
    assert caught.value.filename == os.fspath(tmp_path / "missing" / "a")
