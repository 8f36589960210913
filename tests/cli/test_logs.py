"""What the commands print where there is no terminal, and with `--quiet`."""

from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.commands import files_in, save_pictures

COMMANDS = ["segment in", "segment in --memory 1MB", "hierarchy in --no-sheet", "explore in/a.png", "video in"]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_line_of_a_log_starts_with_its_time(run, tmp_path, command):
    save_pictures(tmp_path / "in", ["a.png"])
    start = datetime.now(UTC).replace(microsecond=0)
    lines = run(*command.split(), "-o", "out").out.splitlines()
    assert lines and all(start <= datetime.fromisoformat(line.split()[0]) <= datetime.now(UTC) for line in lines)


@pytest.mark.parametrize("command", [*COMMANDS, "bench --sizes 64x64 --methods srm --no-peers --seconds 0"])
def test_quiet_prints_nothing_and_writes_the_same(run, tmp_path, command):
    save_pictures(tmp_path / "in", ["a.png"])
    assert run(*command.split(), "-o", "quiet", "--quiet") == (0, "", [])
    assert run(*command.split(), "-o", "loud").out and files_in(Path("quiet")) == files_in(Path("loud"))


def test_quiet_still_tells_of_errors_and_lasts_for_one_command(run, tmp_path):
    save_pictures(tmp_path / "in", ["a.png"])
    Path("in/b.png").touch()
    assert run("segment", "in", "-o", "out", "--quiet") == (2, "", ["gpuseg: error: in/b.png: the file is empty"])
    assert run("--version").out
