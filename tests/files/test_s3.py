"""Jobs of one machine on a real S3 server: what they move, and what they survive."""

import os
import shutil
import tempfile
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import bigalign
from bigalign.engine.running.scratch import Scratch
from bigalign.engine.shuffling.spill import Spill
from bigalign.files import extents, s3
from bigalign.files.location import Location
from bigalign.files.transfers import Transfers, transferring
from bigalign.job import plan
from bigalign.messages.feedback import Listener, listener
from tests import servers
from tests.support import Data, aligned_by_numpy, assert_holds, cli, process, related, shrunk

pytest.importorskip("botocore")
pytestmark = pytest.mark.skipif(not shutil.which("weed"), reason="needs SeaweedFS on PATH")
SOURCE, TARGET = related(np.random.default_rng(0), 1500, (200, 200), dtype=np.float32)
ALIGNED = aligned_by_numpy(SOURCE, TARGET)
ALIGN = "align s3://bucket/a.zarr s3://bucket/b.zarr --no-shift -o"
CHUNK_BYTES = 100_000


@pytest.fixture(scope="module")
def relay(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s3")
    with servers.s3_server(folder) as (relay, environment), pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        with shrunk(CHUNK_BYTES):
            SOURCE.save("s3://bucket/a.zarr"), TARGET.save("s3://bucket/b.zarr")
        yield relay
    shutil.rmtree(folder)


@pytest.fixture(autouse=True)
def temporary_folder_on_a_disk(monkeypatch, tmp_path):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    monkeypatch.setattr(plan, "has_room", lambda folder, size: folder.is_local)


def keys_under(prefix):
    return sorted({name.partition("/")[0] for name in Location.of(prefix).files()})


def test_each_byte_moves_once(relay):
    relay.bytes = 0
    with shrunk(CHUNK_BYTES):
        done = cli(f"{ALIGN} s3://bucket/once/out.zarr --json")
    map_bytes = Location.of("s3://bucket/once/out.zarr/maps/0/c/0").size()
    assert relay.bytes < 1.15 * 3 * SOURCE.vectors.nbytes + map_bytes
    assert done.status == 0 and not os.listdir("temporary")
    assert_holds("s3://bucket/once/out.zarr", ALIGNED, atol=1e-3)


@pytest.mark.parametrize("early_chunks", [0, 4, 100])
def test_a_search_fetches_early_what_it_would_fetch_anyway(relay, monkeypatch, early_chunks):
    monkeypatch.setattr("bigalign.searching.head_start._MOST_BYTES", early_chunks * CHUNK_BYTES)
    relay.bytes = 0
    found = bigalign.neighbors("s3://bucket/a.zarr", word=SOURCE.words[0], k=5).results
    assert relay.bytes < SOURCE.vectors.nbytes + (0.9 if early_chunks else 1.9) * CHUNK_BYTES
    cosines = SOURCE.vectors @ SOURCE.vectors[0] / np.linalg.norm(SOURCE.vectors, axis=1)
    assert [each.neighbor for each in found] == [SOURCE.words[n] for n in np.argsort(-cosines)[1:6]]


@pytest.mark.parametrize(("content", "fault"), [(None, "is missing"), (b"other", "is cut")])
def test_a_damaged_chunk_that_was_fetched_early_is_named(relay, tmp_path, content, fault):
    with shrunk(CHUNK_BYTES):
        SOURCE.save(store := f"s3://bucket/{tmp_path.name}/a.zarr")
    chunk = Location.of(f"{store}/vectors/c/2/0")
    chunk.write(content) if content else chunk.remove()
    done = cli(f"neighbors {store} --word", SOURCE.words[0])
    assert done.status == 1 and "vectors/c/2/0" in done.err and fault in done.err


@pytest.mark.parametrize(
    "line",
    [
        "update IN/base.zarr IN/night.zarr --existing blend -o IN/out.zarr",
        "convert IN/base.zarr -o IN/out.parquet",
    ],
)
def test_weights_and_revised_rows_are_read_ahead(relay, monkeypatch, tmp_path, line):
    folder, read, unannounced = f"s3://bucket/{tmp_path.name}", Transfers.read, []

    def recorded(transfers, stream, wanted):
        own = transfers._streams.get(stream)
        if transfers.window and not (own and wanted.key in own.started | own.waiting):
            unannounced.append(str(wanted.key[0]))
        return read(transfers, stream, wanted)

    monkeypatch.setattr(plan, "has_room", lambda folder, size: False)  # As on a cluster.
    monkeypatch.setattr("bigalign.engine.running.memory._SPILL_SHARE", 0)
    with shrunk(CHUNK_BYTES):
        SOURCE.save(night := f"{folder}/night.zarr")
        bigalign.update("s3://bucket/a.zarr", night, f"{folder}/base.zarr", existing="blend")
        monkeypatch.setattr(Transfers, "read", recorded)
        assert cli(line.replace("IN", folder)).status == 0
    assert not [name for name in unannounced if "/weight/" in name or "scratch" in name]


def test_a_store_that_is_replaced_during_a_job_is_noticed(relay):
    class Replacing(Listener):
        def stage(self, title, total, unit):
            if title.startswith("Writing"):
                cli("convert s3://bucket/b.zarr -o s3://bucket/replaced.zarr --overwrite")
            return super().stage(title, total, unit)

    with shrunk(CHUNK_BYTES):
        SOURCE.save("s3://bucket/replaced.zarr")
        token = listener.set(Replacing())
        with pytest.raises(bigalign.Error, match="changed while it was read"):
            bigalign.convert("s3://bucket/replaced.zarr", "out.vec")
        listener.reset(token)
    assert not Path("out.vec").exists()


def test_without_room_on_a_disk_scratch_lies_beside_the_output(relay, monkeypatch):
    monkeypatch.setattr(plan, "has_room", lambda folder, size: False)
    line = f"{ALIGN} s3://bucket/crowded/out.zarr --memory 12MB"
    with shrunk(CHUNK_BYTES):
        assert cli(f"{line} --dry-run --json").json["scratch"] == "s3://bucket/crowded"
        assert cli(line).status == 0
    assert_holds("s3://bucket/crowded/out.zarr", ALIGNED, atol=1e-3)
    assert keys_under("s3://bucket/crowded") == ["out.zarr"]


@pytest.mark.parametrize(
    "answer",
    [
        b"",
        b"HTTP/1.1 503 Slow Down\r\nContent-Length: 0\r\nConnection: close\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 5000\r\nConnection: close\r\n\r\ncut short",
    ],
    ids=["reset", "503", "cut"],
)
def test_failed_requests_lose_no_row(relay, answer, tmp_path):
    output, over = f"s3://bucket/{tmp_path.name}/out.zarr", threading.Event()

    def flicker():
        while not over.wait(0.15):
            relay.fault = answer
            over.wait(0.02)
            relay.fault = None

    relay.faults, thread = 0, threading.Thread(target=flicker)
    thread.start()
    try:
        with shrunk(CHUNK_BYTES):
            while not relay.faults:
                done = cli(f"{ALIGN} {output} --overwrite")
    finally:
        over.set(), thread.join()
    assert done.status == 0, done.err
    assert_holds(output, ALIGNED, atol=1e-3)


@pytest.mark.parametrize("name", ["big.npy", "big.parquet", "big.zarr", "odd//name.bin"])
def test_a_large_object_goes_up_in_parts_and_comes_back_in_ranges(relay, monkeypatch, rng, name):
    monkeypatch.setattr("bigalign.files.location._REMOTE_BLOCK_BYTES", 5 * 2**20)
    data = Data([f"w{n}" for n in range(17_000)], rng.random((17_000, 256), np.float32))
    bigalign.convert(data.save(f"s3://bucket/{name}"), "back.zarr")
    assert_holds("back.zarr", data)
    assert not s3.client().list_multipart_uploads(Bucket="bucket").get("Uploads")


def test_a_large_object_is_moved_in_parts(relay, monkeypatch, rng):
    monkeypatch.setattr("bigalign.files.location._COPY_PART_BYTES", 6 * 2**20)
    old, new = Location.of("s3://bucket/moved/old"), Location.of("s3://bucket/moved/new")
    old.write(content := rng.bytes(13 * 2**20))
    old.move_to(new)
    assert new.read() == content and keys_under("s3://bucket/moved") == ["new"]


@pytest.mark.parametrize("estimate", [3000, 4936, 4996, 5000, 20_000])
def test_an_object_is_read_whole_in_ranges_whatever_size_was_expected(relay, monkeypatch, estimate):
    monkeypatch.setattr(extents, "_RANGE_BYTES", 1000)
    (file := Location.of("s3://bucket/extent")).write(content := os.urandom(5000))
    assert extents.Extent("own", file, 0, estimate, to_end=True).read()[0].tobytes() == content
    assert extents.Extent("own", file, 7, estimate).read()[0].tobytes() == content[7:][:estimate]


@pytest.mark.parametrize("window", [0, 10**5])
def test_a_spill_lies_in_stripes_and_a_cut_one_is_noticed(relay, monkeypatch, rng, window):
    monkeypatch.setattr("bigalign.files.stripes._STRIPE_BYTES", 4096)
    monkeypatch.setattr(extents, "_RANGE_BYTES", 5000)
    scratch = Scratch(Location.of(f"s3://bucket/spills-{window}"))
    tables = [pa.table({"x": rng.random(rows)}) for rows in (1, 500, 3000, 7, 1024)]
    with transferring(window):
        spill = Spill.write(scratch, [*tables, None])
        assert [spill.read(number) for number in range(5)] == tables
    stripes = [scratch.location / name for name in scratch.location.files()]
    assert sorted(each.size() for each in stripes)[1:] == [4096] * (spill.offsets[-1] // 4096)
    (cut := next(each for each in stripes if each.name.endswith(".3"))).write(cut.read()[:-1])
    with pytest.raises(bigalign.Error, match="damaged while in use"):
        spill.read(2)
    scratch.remove()
    assert not scratch.location.files()


def test_a_file_that_was_sent_whole_but_not_committed_replaces_nothing(relay, monkeypatch):
    def lose_the_lock(lease):
        raise bigalign.TryLater("The lock was lost.")

    SOURCE.save("s3://bucket/kept/out.parquet")
    with monkeypatch.context() as patch:
        patch.setattr("bigalign.job.lease.Lease.confirm", lose_the_lock)
        done = cli("convert s3://bucket/b.zarr -o s3://bucket/kept/out.parquet --overwrite")
    assert done.status == 75 and keys_under("s3://bucket/kept") == ["out.parquet"]
    assert_holds("s3://bucket/kept/out.parquet", SOURCE)
    assert not s3.client().list_multipart_uploads(Bucket="bucket").get("Uploads")


def test_a_profile_gives_the_keys_and_the_server(relay):
    Path("config").write_text(
        f"[profile lab]\nregion = us-east-1\nendpoint_url = {os.environ['AWS_ENDPOINT_URL']}\n"
        f"aws_access_key_id = {servers.KEY}\naws_secret_access_key = {servers.SECRET}\n"
    )
    environment = {name: value for name, value in os.environ.items() if "AWS_" not in name}
    environment |= {"AWS_CONFIG_FILE": "config", "AWS_PROFILE": "lab"}
    environment |= {"AWS_EC2_METADATA_DISABLED": "true"}
    assert process("convert s3://bucket/a.zarr -o a.vec", env=environment).returncode == 0
    assert_holds("a.vec", SOURCE)


def test_settings_for_s3fs_still_apply(relay):
    pytest.importorskip("s3fs")
    wrong = {"AWS_SECRET_ACCESS_KEY": "wrong"}
    keys = {"FSSPEC_S3_KEY": servers.KEY, "FSSPEC_S3_SECRET": servers.SECRET}
    line = "convert s3://bucket/a.zarr -o a.vec"
    assert b"credentials" in process(line, env=os.environ | wrong).stderr
    assert process(line, env=os.environ | wrong | keys).returncode == 0
    assert_holds("a.vec", SOURCE)
