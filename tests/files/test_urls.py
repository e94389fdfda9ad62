"""Inputs behind URLs, from real servers on loopback."""

import ntpath
import os
import re
import socket
import threading
import time
import zipfile
from contextlib import suppress
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import zarr

import bigalign
from bigalign.files import faults, location
from bigalign.files.location import Location
from tests.servers import LOOPBACK, free_ports
from tests.support import Data, assert_holds, cli, listing, process, related, shrunk

DATA, OTHER = related(np.random.default_rng(0), dtype=np.float32)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, (name, _, query) = self.server.site, self.path.partition("?")
        path = Path(re.sub("^http://[^/]+", "", name)[1:])  # A proxy is given the whole URL.
        site.requests.append((time.time(), name))
        if status := (site.statuses.pop(0) if site.statuses else 403 * (query != site.query)):
            return self.send_error(status)
        if not path.is_file():
            return self.send_error(site.folder if path.is_dir() else site.missing)
        content = path.read_bytes()
        size, wanted = len(content), re.match(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        if wanted and site.ranges:
            start = int(wanted[1])
            content = content[start : int(wanted[2]) + 1]
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {start}-{start + len(content) - 1}/{size}")
        else:
            self.send_response(200)
        if site.lengths:
            self.send_header("Content-Length", len(content))
        self.send_header("Last-Modified", self.date_time_string(path.stat().st_mtime))
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(content[: site.cut] if self.command == "GET" else b"")
        return None

    do_HEAD = do_GET

    def end_headers(self):
        if self.server.site.retry_after:
            self.send_header("Retry-After", self.server.site.retry_after)
        super().end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def site(monkeypatch):
    """Serves the working directory. A test sets how."""
    monkeypatch.setattr(faults, "RETRY_DELAYS", (0, 0))
    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        server.site = SimpleNamespace(
            url=f"http://{LOOPBACK}:{server.server_port}", ranges=True, lengths=True, cut=None
        )
        vars(server.site).update(statuses=[], query="", missing=404, folder=404)
        vars(server.site).update(requests=[], retry_after=None)
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        yield server.site
        server.shutdown()


@pytest.mark.parametrize("server", ["ranges", "no ranges", "no lengths"])
@pytest.mark.parametrize("name", ["a.vec", "a.vec.gz", "a.npy", "a.parquet", "a.zip", "a.zarr"])
def test_any_server_gives_the_files_rows(site, monkeypatch, server, name):
    site.ranges, site.lengths = server == "ranges", server != "no lengths"
    site.query = "token=a%2Fb%3D&until=1/2"
    monkeypatch.setattr("bigalign.files.input_file.HEAD_BYTES", 1000)
    with shrunk(1500):
        if name == "a.zip":
            with zipfile.ZipFile(name, "w") as archive:
                archive.write(DATA.save("a.vec"))
        else:
            DATA.save(name)
        assert_holds(f"{site.url}/{name}?{site.query}", DATA)


@pytest.mark.parametrize(
    ("status", "cause"),
    [(401, "401 Unauthorized"), (403, "403 Forbidden"), (503, "503 Service"), (404, "no such")],
)
def test_a_status_is_named(site, status, cause):
    site.statuses = [status] * 50
    done = cli(f"convert {site.url}/a.vec?token=secret -o out.vec")
    assert done.status == 1 and done.err.startswith(f"error: {site.url}/a.vec: ")
    assert cause in done.err and "secret" not in done.err


def test_a_closed_port_is_not_a_missing_file(site):
    done = cli(f"info http://{LOOPBACK}:{free_ports(1)[0]}/a.vec")
    assert done.status == 1 and "a.vec: Cannot connect" in done.err


def test_a_busy_server_is_asked_again(site):
    site.statuses = [503, 429]
    assert_holds(f"{site.url}/{DATA.save('a.vec')}", DATA)


@pytest.mark.parametrize("form", ["seconds", "date"])
def test_a_busy_server_is_left_alone_for_as_long_as_it_asks(site, form):
    url, earliest = f"{site.url}/{DATA.save('a.bin')}", int(time.time()) + 2
    site.statuses = [429]
    site.retry_after = "1" if form == "seconds" else formatdate(earliest, usegmt=True)
    assert_holds(url, DATA)
    (first, _), (second, _) = site.requests[:2]
    assert second >= (first + 1 if form == "seconds" else earliest)


def test_a_long_wait_is_reported_at_once(site):
    site.statuses, site.retry_after = [503], "3600"
    done = cli(f"info {site.url}/a.vec")
    assert done.status == 1 and "a wait of 3,600 s" in done.err and len(site.requests) == 1


def test_a_proxy_carries_every_request(site):
    zarr.create_array("a.zarr", data=DATA.vectors)
    origin = f"http://{LOOPBACK}:{free_ports(1)[0]}"  # Nothing listens there.
    proxy = {"http_proxy": site.url, "HTTP_PROXY": site.url, "no_proxy": "", "NO_PROXY": ""}
    assert process(f"convert {origin}/a.zarr -o out.npy", env=os.environ | proxy).returncode == 0
    assert (np.load("out.npy") == DATA.vectors).all()
    assert f"{origin}/a.zarr/c/0/0" in [name for _, name in site.requests]


@pytest.mark.parametrize("server", ["ranges", "no ranges", "no lengths"])
@pytest.mark.parametrize("layout", [{"zarr_format": 2}, {"shards": (60, 6)}])
def test_another_tools_array_opens_on_any_server(site, server, layout):
    site.ranges, site.lengths = server == "ranges", server != "no lengths"
    site.query, site.missing, site.folder = "until=00%3A00&sig=a%2Fb%2Bc%3D", 403, 403
    zarr.create_array("a.zarr", data=DATA.vectors, chunks=(20, 6), **layout)
    found = bigalign.convert(f"{site.url}/a.zarr?{site.query}#limit=90")
    assert (found.to_numpy() == DATA.vectors[:90]).all()


def test_a_refused_chunk_is_not_read_as_zeros(site):
    zarr.create_array("a.zarr", data=DATA.vectors, chunks=(20, 6))
    os.remove("a.zarr/c/1/0")
    site.missing = 403
    done = cli(f"convert {site.url}/a.zarr -o out.npy")
    assert done.status == 1 and "c/1/0: The server answered 403" in done.err


def test_a_group_opens_once_its_metadata_is_consolidated(site):
    group = zarr.open_group("a.zarr", mode="w")
    group.create_array("vectors", data=DATA.vectors)
    assert "consolidate_metadata" in cli(f"info {site.url}/a.zarr").err
    zarr.consolidate_metadata("a.zarr")
    assert (bigalign.open(f"{site.url}/a.zarr").to_numpy() == DATA.vectors).all()


def test_a_broken_download_goes_on_where_it_stopped_or_fails(site):
    site.cut, url = 700, f"{site.url}/{DATA.save('a.vec.gz')}"
    assert_holds(url, DATA)
    site.ranges = False
    assert cli(f"convert {url} -o out.vec").status == 1 and listing() == ["a.vec.gz"]


@pytest.mark.parametrize(("folder", "missing"), [(200, 404), (403, 403)])
def test_a_store_opens_whatever_its_folder_answers(site, folder, missing):
    site.folder, site.missing, url = folder, missing, f"{site.url}/{DATA.save('a.zarr')}/"
    assert_holds(url, DATA)
    assert cli(f"info {url}").status == 0
    os.remove("a.zarr/word/c/0")
    done = cli(f"info {url}")
    assert done.status == 1 and "word/c/0" in done.out + done.err


def test_another_tools_array_and_a_map_open(site):
    site.ranges, site.query = False, "token=1"
    zarr.create_array("a.zarr", data=DATA.vectors)
    assert (bigalign.open(f"{site.url}/a.zarr?token=1").to_numpy() == DATA.vectors).all()
    fitted = bigalign.fit(DATA.embeddings, OTHER.embeddings, "m.npz")
    assert (bigalign.Map.load(f"{site.url}/m.npz?token=1").matrix == fitted.matrix).all()


def test_last_modified_tells_a_changed_file_of_the_same_size(site):
    line = f"convert {site.url}/{DATA.save('a.bin')} -o out.zarr"
    assert cli(line).status == 0 and "up to date" in cli(line).err
    Data(DATA.words, -DATA.vectors).save("a.bin", overwrite=True)
    os.utime("a.bin", (0, 0))
    assert "out.zarr exists" in cli(line).err


@pytest.mark.parametrize("field", ["etag", "last_modified"])
def test_azures_fields_make_a_fingerprint(monkeypatch, field):
    monkeypatch.setattr(Location, "_info", lambda self: {"size": 5, field: "0x8D"})
    assert Location.of("memory://container/a.vec").fingerprint() == "5:0x8D"


@pytest.mark.parametrize("flags", ["-o URL/out.zarr", "-o out.zarr --scratch URL/tmp"])
def test_http_is_not_written(site, flags):
    done = cli(f"convert {DATA.save('a.vec')} {flags.replace('URL', site.url)}")
    assert done.status == 1 and "read, but not written" in done.err


def test_windows_paths_hold_one_another(monkeypatch):
    monkeypatch.setattr(location, "os", SimpleNamespace(path=ntpath, fspath=os.fspath))
    store = Location.of(r"C:\Data\a.zarr")
    assert store.name == "a.zarr" and store.holds(Location.of(r"c:\data\A.zarr\vectors"))
    assert Location.of("C:\\").holds(store) and not store.holds(Location.of(r"C:\Data\a.zarr2"))


def test_sftp_is_read(monkeypatch, tmp_path):
    paramiko = pytest.importorskip("paramiko")
    monkeypatch.setenv("HOME", str(tmp_path))  # No key of the user's is tried.
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)

    class Login(paramiko.ServerInterface):
        def check_auth_password(self, user, password):
            return paramiko.AUTH_SUCCESSFUL if password == "dummy" else paramiko.AUTH_FAILED

        def check_channel_request(self, kind, number):
            return paramiko.OPEN_SUCCEEDED

    class Files(paramiko.SFTPServerInterface):
        def stat(self, path):
            if not os.path.exists(path[1:]):
                return paramiko.SFTP_NO_SUCH_FILE
            return paramiko.SFTPAttributes.from_stat(os.stat(path[1:]))

        def open(self, path, flags, attributes):
            handle = paramiko.SFTPHandle()
            handle.readfile, handle.stat = Path(path[1:]).open("rb"), lambda: self.stat(path)  # noqa: SIM115
            return handle

    def serve():
        with suppress(OSError):
            while True:
                connection = server.accept()[0]
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                transport = paramiko.Transport(connection)
                transport.add_server_key(paramiko.ECDSAKey.generate())
                transport.set_subsystem_handler("sftp", paramiko.SFTPServer, Files)
                transport.start_server(server=Login())

    with socket.create_server((LOOPBACK, 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        host = f"{LOOPBACK}:{server.getsockname()[1]}"
        for name in ("a.vec.gz", "a.parquet"):
            assert_holds(f"sftp://me:dummy@{host}/{DATA.save(name)}", DATA)
        done = cli(f"info sftp://me:wrong@{host}/a.parquet")
        assert done.status == 1 and "Authentication failed" in done.err
