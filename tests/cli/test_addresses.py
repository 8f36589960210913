"""An address is never taken for a local path. tests/jobs/test_buckets.py has those that work."""

import socket
from pathlib import Path

import pytest

from tests import s3
from tests.commands import files_in, save_pictures


@pytest.fixture(autouse=True)
def no_store(monkeypatch):
    """Were an address let through, its requests would end at this closed port."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        s3.use_only(f"http://127.0.0.1:{closed.getsockname()[1]}", monkeypatch)
        yield


PLACES = [
    "segment {} -o out",
    "segment a.png -o {}",
    "segment a.png -o{}",
    "segment a.png --output={}",
    "segment a.png -o out --report {}",
    "segment a.png -o out --scratch {}",
    "hierarchy a.png -o out --mask {}",
    "video {} -o out",
    "score a.png {}",
]


@pytest.mark.parametrize(
    "address",
    ["file://bucket/x", "s3:/bucket/x", "simplecache::gs://bucket/x", "me@host.invalid:/x", "/vsis3/bucket/x"],
)
def test_an_address_is_refused_wherever_a_path_belongs(run, tmp_path, address):
    save_pictures(tmp_path, ["a.png"])
    for place in PLACES:
        ran = run(*place.format(address).split())
        assert ran.status == 2 and ran.errors[0].startswith(f"gpuseg: error: {address} is an address"), place
    assert [path.name for path in tmp_path.iterdir()] == ["a.png"]


def test_a_local_name_may_hold_a_colon(run, tmp_path):
    save_pictures(tmp_path, ["file:/a.png"])
    assert run("segment", "file://a.png", "-o", "out").status == 2
    assert run("segment", "file:/a.png", "-o", "run:1/12:30").status == 0
    assert files_in(Path("run:1")) == ["12:30/a.labels.tif"]
