"""A scheduler and two workers over TLS, with all data on a real S3 server."""

import os
import shutil
import signal
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import dask.distributed
import numpy as np
import pytest

import bigalign
from bigalign.files.location import Location
from tests import servers
from tests.formats.lance import test_versions as versions
from tests.servers import wait_until
from tests.support import Data, aligned_by_numpy, assert_holds, cli, related, shrunk, slowly

s3fs = pytest.importorskip("s3fs")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("weed"), reason="needs SeaweedFS on PATH"),
]
ALIGN = "align s3://bucket/in/a.zarr s3://bucket/in/b.vec.gz"
SOURCE, TARGET = related(np.random.default_rng(0), 600, dtype=np.float32)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with (
        servers.s3_server(folder / "s3") as (relay, environment),
        servers.Cluster(folder, environment) as cluster,
        pytest.MonkeyPatch.context() as patch,
    ):
        cluster.add_worker(), cluster.add_worker()
        for name, value in (environment | cluster.settings).items():
            patch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()
        with shrunk(5000):
            for place in (folder, "s3://bucket/in"):
                (
                    SOURCE.save(f"{place}/a.zarr"),
                    TARGET.save(f"{place}/b.vec.gz"),
                    TARGET.save(f"{place}/b.parts/"),
                )
                bigalign.fit(f"{place}/a.zarr", f"{place}/b.vec.gz", f"{place}/map.npz")
                Location.of(f"{place}/pairs.txt").write(
                    "".join(f"{w} {w}\n" for w in SOURCE.words).encode()
                )
        settings = dask.config.merge(dask.config.config, dask.config.collect_env())
        with dask.config.set(distributed=settings["distributed"]), cluster.client() as client:
            client.wait_for_workers(2, timeout=60)
            yield SimpleNamespace(folder=folder, relay=relay, cluster=cluster, client=client)
    shutil.rmtree(folder)


def names_in(folder):
    """By its files, since SeaweedFS lists emptied folders for a while."""
    return sorted({name.partition("/")[0] for name in folder.files()})


def tasks_run(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def assert_close(remote, local):
    if isinstance(local, dict):
        for key in local.keys() - {
            "output",
            "input",
            "source",
            "target",
            "test",
            "details",
            "stages",
            "warnings",
        }:
            assert_close(remote[key], local[key])
    elif isinstance(local, list):
        for pair in zip(remote, local, strict=True):
            assert_close(*pair)
    elif isinstance(local, float):
        assert remote == pytest.approx(local, rel=2e-3, abs=2e-5)
    else:
        assert remote == local


@pytest.mark.parametrize(
    "line",
    [
        "align IN/a.zarr IN/b.vec.gz -o OUT/out.zarr --save-map OUT/map.npz",
        "align IN/a.zarr IN/b.parts -o OUT/out.parts/ --method whitened --fixed-target --refine 1",
        "fit IN/a.zarr IN/b.vec.gz -o OUT/map.npz --dictionary IN/pairs.txt --extend IN/map.npz",
        "apply IN/map.npz IN/a.zarr -o OUT/out.vec.gz",
        "convert IN/b.parts -o OUT/out.npy --only IN/a.zarr",
        "info IN/a.zarr --verify",
        "average IN/a.zarr IN/b.vec.gz IN/b.parts -o OUT/out.parquet",
        "update IN/a.zarr IN/b.vec.gz -o OUT/out.zarr --existing keep",
        "pool IN/a.zarr -o OUT/out.zarr",
        "neighbors IN/a.zarr IN/b.vec.gz --map IN/map.npz --word wörd1 --retrieval csls",
        "evaluate translation IN/a.zarr IN/b.parts --map IN/map.npz --test IN/pairs.txt",
        "compare IN/a.zarr IN/b.vec.gz --report OUT/report.html --drift OUT/drift.tsv",
        "joint IN/a.zarr IN/b.vec.gz -o OUT/out.zarr --target-output OUT/other.bin --dim 3",
    ],
    ids=lambda line: line.split()[0],
)
def test_each_verb_gives_the_local_result(site, line, tmp_path):
    there, before = Location.of(f"s3://bucket/{tmp_path.name}"), tasks_run(site.client)
    with shrunk(5000), pytest.MonkeyPatch.context() as patch:
        # The client has no temporary folder, so it can have none in common with the workers.
        patch.setattr(tempfile, "tempdir", "/proc/none")
        remote = cli(
            line.replace("IN", "s3://bucket/in").replace("OUT", there.url),
            "--json",
            "--scheduler",
            site.cluster.address,
        )
        local = cli(
            line.replace("IN", str(site.folder)).replace("OUT", "."),
            "--json",
            "--scratch",
            site.folder,
        )
    assert (remote.status, local.status) == (0, 0), remote.err
    assert tasks_run(site.client) > before
    assert_close(remote.json, local.json)
    assert names_in(there) == sorted(os.listdir())
    assert not [name for name in names_in(Location.of("s3://bucket/in")) if "scratch" in name]
    if "/out." in line:
        name = Path(local.json["output"]).name
        expected = bigalign.open(name)
        assert_holds((there / name).url, Data(expected.words, expected.to_numpy()), atol=1e-3)


def test_what_workers_cannot_reach_is_refused_first(site):
    line = f"{ALIGN} --scheduler {site.cluster.scheduler_file}"
    assert "can't share memory://out" in cli(f"{line} -o memory://out/a.zarr").err
    assert "Pass --scratch" in cli(f"{line} -o s3://bucket/x/a.zarr --scratch memory://scratch").err
    SOURCE.save("memory://in/a.vec", scratch=".")
    assert (
        "can't read memory://in/a.vec"
        in cli(f"info memory://in/a.vec --scheduler {site.cluster.address}").err
    )
    assert names_in(Location.of("s3://bucket/x")) == []


@pytest.mark.parametrize(
    ("fault", "message"), [("version", "has bigalign 0.0.1"), ("memory", "--memory-limit")]
)
def test_an_unfit_worker_is_named(site, fault, message):
    worker = site.cluster.add_worker(
        "--no-nanny", "--name", fault, *["--memory-limit", "300MB"] * (fault == "memory")
    )
    site.client.wait_for_workers(3, timeout=60)
    if fault == "version":
        site.client.run(
            exec,
            "import bigalign, sys\nif 'version' in sys.argv: bigalign.__version__ = '0.0.1'",
            {},
        )
    done = cli("info s3://bucket/in/a.zarr --verify --scheduler", site.cluster.address)
    worker.kill()
    wait_until(lambda: len(site.client.nthreads()) == 2)
    assert done.status == 1 and message in done.err


def test_a_client_without_a_certificate_is_turned_away(site):
    with dask.config.set(
        {"distributed.comm.require-encryption": False, "distributed.comm.timeouts.connect": "1s"}
    ):
        done = cli(
            "info s3://bucket/in/b.vec.gz --scheduler", site.cluster.address.replace("tls", "tcp")
        )
    assert done.status == 1 and "TLS" in done.err


@pytest.fixture
def midway(site, tmp_path):
    """A run that has written some of its chunks, and its command."""
    output = Location.of(f"s3://bucket/{tmp_path.name}/out.zarr")
    line = f"{ALIGN} -o {output} --scheduler {site.cluster.address}"
    running = slowly(line)
    wait_until(lambda: len((output / "word/c").children()) >= 3 or running.poll() is not None)
    site.relay.delay = 0.02
    yield SimpleNamespace(process=running, line=line, output=output)
    site.relay.delay, site.relay.fault = 0, None
    running.kill()
    running.communicate()


def assert_finishes(site, midway):
    site.relay.delay = 0
    _, printed = midway.process.communicate(timeout=120)
    assert midway.process.returncode == 0, printed
    assert_holds(midway.output.url, aligned_by_numpy(SOURCE, TARGET), atol=1e-5)
    assert names_in(midway.output.parent) == ["out.zarr"]


def test_a_killed_worker_costs_a_retry(site, midway):
    os.kill(min(site.client.run(os.getpid).values()), signal.SIGKILL)
    assert midway.process.poll() is None
    assert_finishes(site, midway)
    site.client.wait_for_workers(2, timeout=60)


@pytest.mark.parametrize(
    "answer",
    [b"", b"HTTP/1.1 502 Bad Gateway\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"],
    ids=["reset", "502"],
)
def test_a_passing_storage_error_costs_a_retry(site, midway, answer):
    site.relay.fault, site.relay.faults = answer, 0
    time.sleep(3)
    site.relay.fault = None
    assert site.relay.faults
    assert_finishes(site, midway)


def test_an_interrupted_client_stops_its_tasks_and_cleans_up(site, midway):
    midway.process.terminate()
    assert midway.process.wait() == 128 + signal.SIGTERM
    assert not any(site.client.run(lambda dask_worker: dask_worker.state.executing_count).values())
    assert names_in(midway.output.parent) == ["out.zarr"]


def test_a_killed_client_resumes(site, midway):
    assert "is being written" in cli(midway.line).err
    midway.process.kill()
    midway.process.wait()
    site.relay.delay = 0
    assert cli(f"info {midway.output}").status == 1
    with shrunk():
        resumed = cli(midway.line)
    assert resumed.status == 0 and "Resumed" in resumed.err
    assert_holds(midway.output.url, aligned_by_numpy(SOURCE, TARGET), atol=1e-5)
    assert names_in(midway.output.parent) == ["out.zarr"]


@pytest.mark.parametrize("name", ["out.zarr", "out[1].vec", "parts/"])
def test_replacing_on_s3_touches_nothing_else(site, name, tmp_path):
    folder = Location.of(f"s3://bucket/{tmp_path.name[:20]}{len(name)}")
    neighbours = ["out.zarr2", "out1.vec", "parts.txt"]
    for other in neighbours:
        (folder / other).write(b"mine")
    with shrunk(4000):
        SOURCE.save(f"{folder}/{name}")
    assert_holds(TARGET.save(f"{folder}/{name}", overwrite=True), TARGET)
    assert names_in(folder) == sorted([*neighbours, name.rstrip("/")])


def test_a_dask_frame_updates_a_partitioned_folder(site, tmp_path):
    import dask.dataframe as dd
    import pandas as pd

    rows = pd.DataFrame(SOURCE.vectors[:40]).add_prefix("d").assign(id=range(40), day=[1, 2] * 20)
    rows[:30].to_parquet(tmp_path / "base", partition_cols=["day"])
    base = Location.of("s3://bucket/days/base")
    for name in Location.of(tmp_path / "base").files():
        (base / name).write((tmp_path / "base" / name).read_bytes())
    frame = dd.from_pandas(rows[20:].assign(day=3), npartitions=2)
    new = bigalign.open(frame, key="id", scratch="s3://bucket/days-scratch")
    out = "s3://bucket/days/out/"
    for _ in range(2):
        result = bigalign.update(base.url, new, out, existing="replace", overwrite=True)
    parts = [f"day={day}/part-00000.parquet" for day in (1, 2, 3)]
    assert sorted(Location.of(out).files()) == ["_SUCCESS", *parts]
    found = result.to_pandas().sort_values("id")
    assert list(found.day) == [1, 2] * 10 + [3] * 20
    np.testing.assert_allclose(found.filter(regex=r"d\d"), SOURCE.vectors[:40], atol=1e-4)


def test_a_store_with_folder_markers_is_replaced(site):
    """Consoles and sync tools put an empty object in the place of each folder."""
    place = "s3://bucket/marked/out.zarr"
    with shrunk(4000):
        SOURCE.save(place)
    for folder in ("", "vectors/", "vectors/c/"):
        key = f"marked/out.zarr/{folder}"
        s3fs.S3FileSystem().call_s3("put_object", Bucket="bucket", Key=key, Body=b"")
    assert_holds(TARGET.save(place, overwrite=True), TARGET)
    assert names_in(Location.of("s3://bucket/marked")) == ["out.zarr"]


def test_another_spelling_of_an_input_is_not_overwritten(site):
    SOURCE.save("s3://bucket/alias/a.vec")
    for name in ("s3a://bucket/alias/a.vec", "simplecache::s3://bucket/alias/a.vec"):
        done = cli(f"convert {name} -o s3://bucket/alias/a.vec --limit 5 --overwrite")
        assert done.status == 1 and "lies in an input" in done.err
    assert_holds("s3a://bucket/alias/a.vec", SOURCE)


def test_credentials_reach_no_output_and_no_message(site):
    for name in ("a.zarr/zarr.json", "map.npz"):
        assert servers.SECRET.encode() not in Location.of(f"s3://bucket/in/{name}").read()
    url = f"http://user:{servers.SECRET}@127.0.0.1:{site.relay.port}/bucket/in/b.vec.gz?token={servers.SECRET}"
    done = cli(f"convert {url} -o out.zarr")
    assert done.status == 1 and "b.vec.gz" in done.err and servers.SECRET not in done.err
    done = cli(f"info s3://key:a/{servers.SECRET}@bucket/a.zarr")
    assert "AWS_SECRET_ACCESS_KEY" in done.err and servers.SECRET not in done.err


def test_workers_write_and_update_a_lance_table(site):
    path, before = "s3://bucket/lance/workers.lance", tasks_run(site.client)
    bigalign.convert(versions.rows([0, 1, 2], 1), path, scheduler=site.cluster.address)
    options = versions.REPLACE | {"scheduler": site.cluster.address}
    result = bigalign.update(path, versions.rows([2, 3], 2), remove=[0], **options)
    assert versions.held(path) == {1: 1, 2: 2, 3: 2}
    assert list(result.words) == ["1", "2", "3"]
    assert tasks_run(site.client) > before


def test_lance_versions_are_whole_after_kills_and_two_writers(site, rng, monkeypatch):
    with dask.config.set(scheduler="threads"):
        versions.check_kills("s3://bucket/lance/killed.lance", rng)
        versions.check_two_writers("s3://bucket/lance/shared.lance", monkeypatch)


def test_a_lost_scheduler_is_a_clear_error(site, midway):
    """Last, since it ends the cluster."""
    site.cluster.scheduler.kill()
    site.relay.delay = 0
    _, printed = midway.process.communicate(timeout=120)
    assert midway.process.returncode == 1 and "connection to the scheduler was lost" in printed
    assert cli(f"info {midway.output}").status == 1
