"""Jobs on a real S3 server give what they give on a disk."""

import json
import subprocess
import tempfile
import threading
from datetime import timedelta
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from affine import Affine
from PIL import Image

from gpuseg.io.buckets import objects, store
from gpuseg.io.images import in_buckets
from tests import s3
from tests.clips import write_clip
from tests.commands import COMMAND, blocks, files_in, save_pictures

pytest.importorskip("obstore")
pytest.importorskip("moto")

NUMBERS = count()
DENIED = "403 Forbidden", f"<Error><Code>AccessDenied</Code><Message>{' '.join(s3.SECRETS.values())}</Message></Error>"
BROKEN = "500 Internal Server Error", DENIED[1].replace("AccessDenied", "InternalError")


@pytest.fixture(scope="module")
def server():
    with s3.Server().running() as running:
        yield running


@pytest.fixture
def bucket(server, monkeypatch, tmp_path):
    s3.use_only(server.endpoint, monkeypatch)
    (temporary := tmp_path / "temporäry").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setattr(store, "RETRIES", {"max_retries": 1, "backoff": {"init_backoff": timedelta(milliseconds=1)}})
    monkeypatch.setattr(server, "intercept", lambda _method, _path: None)
    monkeypatch.setattr(objects, "BLOCK_BYTES", 4096)  # or a look at a file's start would fetch all of it
    server.requests.clear()
    yield s3.Bucket(server, f"bucket-{next(NUMBERS)}")
    assert not list(temporary.iterdir())


@pytest.fixture
def photos(bucket, tmp_path):
    save_pictures(tmp_path / "in", ["a.png", "x/b.jpg"])
    bucket.copy_in(tmp_path / "in")
    return ["segment", f"{bucket}/in", "-o", f"{bucket}/out"]


def results(bucket, folder="out"):
    found = bucket.objects(folder).items()
    return {name: it for name, it in found if ".gpuseg/" not in name and not name.endswith((".jsonl", "/"))}


def on_disk(folder):
    return {name: Path(folder, name).read_bytes() for name in files_in(Path(folder)) if not name.endswith(".jsonl")}


def report(bucket, name="report.jsonl"):
    return sorted(map(json.loads, bucket.objects("out")[name].splitlines()), key=lambda line: line["input"])


def check_same(run, bucket, command):
    """`command` has {} before each path. All its inputs are in the folder `in`."""
    bucket.copy_in(Path("in"))
    here = run(*command.replace("{}", "").split(), "-o", "out")
    job = [*command.replace("{}", f"{bucket}/").split(), "-o", f"{bucket}/out"]
    there = run(*job)
    assert (there.status, there.errors) == (here.status, here.errors) == (0, [])
    assert results(bucket) == on_disk("out") != {}
    requests = list(bucket.server.requests)
    assert run(*job, "--resume").out.count("skipped, as") == here.out.count(" -> ")
    assert "mirror" not in there.out + str(bucket.objects("out"))
    return requests


def received(requests, part):
    return sum(size for method, path, size in requests if method == "GET" and part in path)


def save_geotiff(path, pixels, left=0, **options):
    place = {"crs": "EPSG:32633", "transform": Affine(10, 0, 500_000 + 10 * left, 0, -10, 5_000_000)}
    count, height, width = pixels.shape
    with rasterio.open(
        path, "w", width=width, height=height, count=count, dtype=pixels.dtype, **place, **options
    ) as it:
        it.write(pixels)


def save_zarr(path, seed=0):
    zarr = pytest.importorskip("zarr")
    group = zarr.open_group(path, mode="w", zarr_format=2)
    for level in ("0", "1"):
        group.create_array(level, data=blocks(seed, (48, 64)), chunks=(24, 64))
    datasets = [{"path": level, "coordinateTransformations": [{"type": "scale", "scale": [1, 1]}]} for level in "01"]
    axes = [{"name": name, "type": "space"} for name in "yx"]
    group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": datasets}]


def ome(number, planes):
    sizes = f'SizeX="128" SizeY="96" SizeZ="{len(planes)}" SizeC="1" SizeT="1"'
    pixels = f'<Pixels DimensionOrder="XYZCT" Type="uint8" {sizes}>{"".join(planes)}</Pixels>'
    return f'<?xml version="1.0"?><OME UUID="urn:uuid:{number}"><Image>{pixels}</Image></OME>'


def mosaic(name, relative=1):
    source = f'<SimpleSource><SourceFilename relativeToVRT="{relative}">{name}</SourceFilename></SimpleSource>'
    band = f'<VRTRasterBand dataType="Byte" band="1">{source}</VRTRasterBand>'
    return f'<VRTDataset rasterXSize="64" rasterYSize="48">{band}</VRTDataset>'


def test_a_folder_with_odd_names_sidecars_and_a_mask(run, bucket, tmp_path):
    save_pictures(tmp_path / "in", ["a.png", "x/b.jpg", "no suffix", "x/é 50%25+#?.png", ".hidden.png"])
    Path("in/a.pgw").write_text("10\n0\n0\n-10\n5\n5\n")
    Path("in/notes.txt").write_text("not a picture")
    Image.fromarray(np.tri(48, 64, dtype=bool)).save("in/mask.png")
    bucket.put("in/x/", b"")  # as a web console marks a folder
    bucket.put("out/x/", b"")
    check_same(run, bucket, "segment {}in --mask {}in/mask.png --table --preview")
    assert report(bucket)[0]["input"] == f"{bucket}/in/a.png"
    assert f"{bucket}/out/a.labels.tif" in report(bucket)[0]["outputs"]


@pytest.mark.parametrize(
    "command",
    [
        "hierarchy {}in/a.png --markers {}in/seeds.npy --criterion ward --no-sheet",
        "segment {}in/a.png --mask {}in/shapes.geojson",
        "measure {}in/seeds.npy {}in/a.png",
        "objects {}in/a.png --table",
        "segment {}in/bands --stack",
        "video {}in/frames --markers {}in/keyframes",
        "video {}in/clips --method srm",
    ],
)
def test_each_command(run, bucket, tmp_path, command):
    pictures = save_pictures(tmp_path / "in", ["a.png", "frames/1.png", "frames/2.png"])
    np.save("in/seeds.npy", np.arange(48 * 64).reshape(48, 64) // 1024 + 1)
    Path("in/bands").mkdir()
    for band in range(3):
        Image.fromarray(pictures["a.png"][..., band]).save(f"in/bands/{band}.png")
    Path("in/keyframes").mkdir()
    Image.fromarray(np.load("in/seeds.npy").astype(np.uint8)).save("in/keyframes/1.png")
    shape = {"type": "Polygon", "coordinates": [[[0, 0], [40, 0], [0, 40], [0, 0]]]}
    Path("in/shapes.geojson").write_text(json.dumps({"type": "Feature", "geometry": shape, "properties": {}}))
    Path("in/clips").mkdir()
    write_clip(Path("in/clips/one.mp4"), list(pictures.values()))
    first, *others = map(Image.fromarray, pictures.values())
    first.save("in/clips/two.gif", save_all=True, append_images=others)
    check_same(run, bucket, command)


def test_a_disk_and_a_bucket_in_one_job(run, bucket, photos):
    assert run("segment", "in", f"{bucket}/in", "-o", "out", "--report", f"{bucket}/out/mine.jsonl").status == 0
    assert f"s3:/{bucket.name}/in/a.labels.tif" in files_in(Path("out"))
    assert len(report(bucket, "mine.jsonl")) == 4
    assert run("segment", "in", f"--output={bucket}/out").status == 0
    assert sorted(results(bucket)) == ["a.labels.tif", "x/b.labels.tif"]


def test_a_cog_is_read_by_ranges(run, bucket, monkeypatch):
    monkeypatch.setattr(in_buckets, "WHOLE_UP_TO", 0)
    Path("in").mkdir()
    save_geotiff("in/a.tif", blocks().transpose(2, 0, 1), driver="COG", nodata=0)
    wide = np.random.default_rng(0).integers(0, 9, (1, 4096, 1024), np.uint8)
    save_geotiff("in/mask.tif", wide, left=-300, driver="COG", compress="none", blocksize=128)
    requests = check_same(run, bucket, "segment {}in/a.tif --mask {}in/mask.tif")
    assert 0 < received(requests, "mask.tif") < Path("in/mask.tif").stat().st_size / 5


def test_a_cog_in_slabs_with_its_own_mask(run, bucket, monkeypatch):
    monkeypatch.setattr(in_buckets, "WHOLE_UP_TO", 0)
    Path("in").mkdir()
    save_geotiff("in/a.tif", blocks(0, (1536, 1024, 1)).transpose(2, 0, 1), driver="GTiff", tiled=True)
    with rasterio.open("in/a.tif", "r+") as raster:
        raster.write_mask(np.tri(1536, 1024, dtype=bool))
    check_same(run, bucket, "segment {}in/a.tif --memory 90MB -q 1")
    reads = count()
    bucket.server.intercept = lambda _method, path: BROKEN if "a.tif" in path and next(reads) > 3 else None
    assert run("segment", f"{bucket}/in/a.tif", "-o", "broken").status == 75
    assert not files_in(Path("broken"))


def test_a_zarr_is_read_by_chunks(run, bucket):
    save_zarr("in/a.ome.zarr")
    requests = check_same(run, bucket, "segment {}in")
    assert received(requests, "in/a.ome.zarr/0/1.0") and not received(requests, "in/a.ome.zarr/1/0.0")
    ran = run("segment", f"{bucket}/in/a.ome.zarr/0", "-o", "part")
    assert ran.status == 2 and f"are in {bucket}/in/a.ome.zarr;" in ran.errors[0]
    bucket.delete(next(f"out/{name}" for name in results(bucket) if name.endswith("/0")))
    assert "has been changed" in run("segment", f"{bucket}/in", "-o", f"{bucket}/out", "-q", "4").errors[0]


def test_files_may_name_those_under_the_address(run, bucket):
    Path("in/tiles").mkdir(parents=True)
    save_geotiff("in/tiles/a.tif", blocks(0, (1, 48, 64)), driver="GTiff")
    Path("in/a.vrt").write_text(mosaic("tiles/a.tif"))
    check_same(run, bucket, "segment {}in/a.vrt")


def test_the_files_of_a_set_find_each_other(run, bucket):
    Path("in").mkdir()
    for z in range(2):
        planes = (
            f'<TiffData FirstZ="{at}"><UUID FileName="{at}.ome.tif">urn:uuid:{at}</UUID></TiffData>' for at in "01"
        )
        tifffile.imwrite(f"in/{z}.ome.tif", blocks(z, (96, 128)), description=ome(z, list(planes)), metadata=None)
    check_same(run, bucket, "segment {}in")


def test_files_may_name_nothing_else(run, bucket, tmp_path):
    save_geotiff("private.tif", blocks(0, (1, 48, 64)), driver="GTiff")
    write_clip(Path("private.ts"), [blocks(seed) for seed in range(25)])
    bucket.put("other/private.tif", Path("private.tif").read_bytes())
    names = [tmp_path / "private.tif", "../other/private.tif", "../" * 20 + f"{tmp_path}/private.tif"]
    for number, name in enumerate([*names, f"{bucket}/other/private.tif", f"/vsis3/{bucket.name}/other/private.tif"]):
        bucket.put(f"in/{number}.vrt", mosaic(name).encode())
    bucket.put("in/here.vrt", mosaic("private.tif", relative=0).encode())
    for number, name in enumerate(names):
        data = f'<TiffData><UUID FileName="{name}">urn:uuid:1</UUID></TiffData>'
        tifffile.imwrite("set.tif", blocks(0, (96, 128)), description=ome(0, [data]), metadata=None)
        bucket.put(f"in/{number}.ome.tif", Path("set.tif").read_bytes())
    bucket.put("in/slide.mrxs", b"anything")
    ran = run("segment", f"{bucket}/in", "-o", "out")
    assert ran.status == 2 and len(ran.errors) == 10 and all("may name" in it or "can name" in it for it in ran.errors)
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{tmp_path}/private.ts\n#EXT-X-ENDLIST\n"
    Path("a.m3u8").write_text(playlist)
    assert run("video", "a.m3u8", "-o", "on-disk", "--method", "srm").status == 0
    bucket.put("clips/a.m3u8", playlist.encode())
    assert run("video", f"{bucket}/clips/a.m3u8", "-o", "out", "--method", "srm").status == 2
    assert not on_disk("out") and not any("other" in path for _, path, _ in bucket.server.requests)


def test_resume_goes_by_version_tags_and_shards_share_the_work(run, bucket, photos):
    for shard in range(2):
        assert run(*photos, "--shard", f"{shard}/2").status == 0
        assert len(report(bucket, f"report-{shard}-of-2.jsonl")) == 1
    assert run("segment", f"{bucket}/in", "-o", "out").status == 0 and results(bucket) == on_disk("out")
    bucket.server.requests.clear()
    assert run(*photos, "--resume").out.count("skipped, as") == 2
    assert not any(received(bucket.server.requests, suffix) for suffix in (".tif", ".png", ".jpg"))
    bucket.put("in/a.png", Path("in/a.png").read_bytes()[:-1] + b"\0")
    assert run(*photos, "--resume").status == 0
    assert [line["status"] for line in report(bucket)] == ["done", "skipped"]


def test_the_rule_on_replacing_holds(run, bucket, photos):
    assert run(*photos, "--table").status == run(*photos, "-q", "1").status == 0
    assert sorted(results(bucket)) == ["a.labels.tif", "x/b.labels.tif"]  # the tables were of other labels
    ran = run("segment", f"{bucket}/in/x/b.jpg", f"{bucket}/in/a.png", "-o", f"{bucket}/out/x", "-q", "2")
    assert ran.status == 0 and "x/a.labels.tif" in results(bucket)
    bucket.put("else/a.png", Path("in/x/b.jpg").read_bytes())
    assert f"is the result for {bucket}/in/a.png" in run("segment", f"{bucket}/else/a.png", *photos[2:]).errors[0]
    bucket.put("out/a.labels.tif", b"edited")
    assert f"{bucket}/out/a.labels.tif has been changed" in run(*photos).errors[0]
    assert results(bucket)["a.labels.tif"] == b"edited"
    assert run(*photos, "--overwrite").status == 0 and results(bucket)["a.labels.tif"] != b"edited"
    assert "would overwrite the input" in run(*photos, "--report", f"{bucket}/in/a.png", "--overwrite").errors[0]
    bucket.put("notes.txt", b"mine")
    assert run(*photos, "--report", f"{bucket}/notes.txt").status == 2


def test_another_jobs_report_moves_aside_and_results_are_not_input(run, bucket, photos):
    for _ in range(2):
        assert "2 pictures" in run("segment", f"{bucket}/in", "-o", f"{bucket}/in", "--preview").out
    for name in bucket.objects("in"):
        if ".gpuseg/" in name:
            bucket.delete(f"in/{name}")
    assert "2 pictures" in run(*photos).out
    before = report(bucket)
    bucket.put("else/c.png", Path("in/a.png").read_bytes())
    assert run("segment", f"{bucket}/else", *photos[2:]).status == 0
    assert report(bucket, "report.1.jsonl") == before and len(report(bucket)) == 1


@pytest.mark.parametrize("one_request_bytes", [1 << 20, 0])
def test_what_appears_during_the_job_is_not_replaced(run, bucket, photos, monkeypatch, one_request_bytes):
    monkeypatch.setattr(store, "ONE_REQUEST_BYTES", one_request_bytes)
    bucket.server.intercept = lambda _, path: bucket.put("out/a.labels.tif", b"mine") if "a.png" in path else None
    ran = run(*photos)
    assert ran.status == 2 and "written by someone else" in ran.errors[0]
    assert results(bucket)["a.labels.tif"] == b"mine" and "x/b.labels.tif" in results(bucket)


def test_what_is_edited_during_the_job_stays(run, bucket, photos):
    save_zarr("in/c.ome.zarr")
    bucket.copy_in(Path("in"))
    assert run(*photos, "--table").status == 0
    chunk = next(name for name in results(bucket) if name.endswith("/0"))
    edited = results(bucket) | {"a.regions.csv": b"mine", chunk: b"mine"}

    def edit(method, path):
        if method == "PUT" and path.endswith(".report"):
            for name in ("a.regions.csv", chunk):
                bucket.put(f"out/{name}", b"mine")

    bucket.server.intercept = edit
    assert run(*photos, "-q", "1").status == 2
    assert all(results(bucket)[name] == edited[name] for name in edited if name.startswith(("a.regions", "c.")))


@pytest.mark.parametrize("replaces", [False, True])
@pytest.mark.slow
def test_a_job_cut_off_at_any_write_resumes_to_the_same_objects(run, bucket, replaces):
    """After the cut no request arrives, so the bucket is as a kill at that moment leaves it."""
    save_zarr("in/a.ome.zarr")
    bucket.copy_in(Path("in"))
    qs = ["32", "0.01"]
    for q in qs:
        assert run("segment", "in", "-o", q, "--table", "-q", q).status == 0
    assert on_disk(qs[0]) != on_disk(qs[1])
    for allowed in count():
        folder = "out" if replaces else f"out{allowed}"
        q = qs[allowed % 2]
        job = ["segment", f"{bucket}/in", "-o", f"{bucket}/{folder}", "--table", "-q", q, "--resume"]
        writes = count()
        bucket.server.intercept = lambda method, _, at=allowed, writes=writes: (
            BROKEN if method != "GET" and next(writes) >= at else None
        )
        cut = run(*job)
        bucket.server.intercept = lambda _method, _path: None
        assert cut.status in (0, 75) and run(*job).status == 0, allowed
        assert results(bucket, folder) == on_disk(q), allowed
        if cut.status == 0:
            break
    assert allowed > 5


@pytest.mark.slow
def test_a_killed_job_and_then_two_copies_at_once(run, bucket, tmp_path):
    save_pictures(tmp_path / "in", [f"{number}.png" for number in range(5)])
    save_zarr("in/z.ome.zarr")
    bucket.copy_in(Path("in"))
    assert run("segment", "in", "-o", "out", "--table").status == 0
    job = ["segment", f"{bucket}/in", "-o", f"{bucket}/out", "--table", "--resume"]
    killed = subprocess.Popen([*COMMAND, *job, "--quiet"])

    def kill_before_a_receipt(_method, path):
        if path.endswith(".segment"):
            killed.kill()
            return BROKEN

    bucket.server.intercept = kill_before_a_receipt
    assert killed.wait() == -9 and results(bucket)
    both_have_listed = threading.Barrier(2)

    def keep_in_step(method, path):
        if method == "PUT" and path.endswith(".report"):
            both_have_listed.wait(60)

    bucket.server.intercept = keep_in_step
    other = subprocess.Popen([*COMMAND, *job, "--quiet"])
    assert run(*job).status == other.wait() == 0
    assert results(bucket) == on_disk("out")
    assert [line["status"] for line in report(bucket)] == ["done"] * 6
    bucket.server.intercept = lambda _method, _path: None
    assert run(*job).out.count("skipped, as") == 6


@pytest.mark.parametrize(
    ("part", "answer", "status", "words"),
    [
        ("/", DENIED, 2, "access is denied"),
        ("a.png", DENIED, 2, "access is denied"),
        ("a.labels", DENIED, 2, "access is denied"),
        ("a.png", ("404 Not Found", ""), 2, "no such object"),
        ("a.png", ("412 Precondition Failed", ""), 2, "has changed since the job began"),
        ("/", ("301 Moved Permanently", ""), 2, "set AWS_REGION"),
        ("/", BROKEN, 75, "connection to the store failed"),
        ("a.png", BROKEN, 75, "connection to the store failed"),
    ],
)
def test_faults_have_their_status_and_tell_no_secret(run, bucket, photos, part, answer, status, words):
    bucket.server.intercept = lambda _method, path: answer if part in path else None
    ran = run(*photos)
    assert ran.status == status and words in ran.errors[0] and str(bucket) in ran.errors[0]
    assert "dummy" not in str(ran) + str(bucket.objects("out"))


def test_a_server_that_has_gone_is_worth_retrying(run, bucket, monkeypatch):
    with s3.Server().running() as gone:
        s3.use_only(gone.endpoint, monkeypatch)
    assert run("segment", f"{bucket}/in", "-o", "out").status == 75


def test_what_cannot_work_is_refused(run, bucket, photos, monkeypatch):
    bucket.put("odd/a//b.png", b"x")
    for command, words in [
        (f"segment {bucket}/none -o out", f"{bucket}/none: no such object"),
        ("segment s3://no-bucket/in -o out", "no such object or bucket"),
        ("segment in -o s3://no-bucket/out", "no such object or bucket"),
        (f"segment {bucket}/in/../x -o out", "is not a bucket and a key"),
        (f"segment {bucket}/odd -o out", "is not a path"),
        (f"segment in -o out --report {bucket}", "needs an object's name"),
        (f"segment in -o out --scratch {bucket}/x", "needs a folder on a disk"),
        (f"segment {bucket}/in -o out --scheduler=nonsense://", "--shard"),
        (f"hierarchy in -o out --features {bucket}/in", "a model is not read from a bucket"),
        (f"score {bucket}/in/a.png in/a.png", "this command takes only paths"),
        (f"segment s3://id:dummy/secret@{bucket.name}/in -o out", "credentials belong in the environment"),
        (f"segment {bucket}/in/a.png?Signature=dummy -o out", "credentials belong in the environment"),
        (f"segment {bucket.server.endpoint}/a.png?Signature=dummy -o out", "takes only paths and s3://, gs://, az://"),
    ]:
        ran = run(*command.split())
        assert ran.status == 2 and words in ran.errors[0] and "dummy" not in ran.errors[0], (command, ran)
    monkeypatch.delenv("AWS_ALLOW_HTTP")
    assert "AWS_ALLOW_HTTP=true" in run(*photos).errors[0]


@pytest.mark.parametrize("scheme", ["gs", "az"])
def test_other_schemes_reach_obstore(run, bucket, monkeypatch, scheme):
    from obstore.store import MemoryStore

    asked = []
    monkeypatch.setattr("obstore.store.from_url", lambda address, **_: asked.append(address) or MemoryStore())
    assert f"{scheme}://theirs/in: no such object" in run("segment", f"{scheme}://theirs/in", "-o", "out").errors[0]
    assert asked == [f"{scheme}://theirs"]


def test_settings_that_are_mistyped_are_bad_input(run, bucket, photos, monkeypatch):
    mistakes = {"AWS_ACCESS_KEY_ID": "dummy-id\n", "AWS_ENDPOINT_URL": bucket.server.endpoint.removeprefix("http://")}
    for name, value in mistakes.items():
        with monkeypatch.context() as patch:
            patch.setenv(name, value)
            ran = run(*photos)
        assert ran.status == 2 and "environment" in ran.errors[-1] and "dummy" not in str(ran), name
