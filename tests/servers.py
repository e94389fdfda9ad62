"""Real servers on loopback: SeaweedFS for S3, and a Dask cluster started as deploy/ starts it."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import yaml

DEPLOY = Path(__file__).resolve().parent.parent / "deploy"
LOOPBACK = "127.0.0.1"
KEY, SECRET = "dummy-key", "dummy-secret-4711"


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server((LOOPBACK, 0))).getsockname()[1]
            for _ in range(count)
        ]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.03)
    return value


@contextmanager
def running(command, folder, environment=None):
    """A process with a folder of its own, killed with its children at the end."""
    folder.mkdir(parents=True, exist_ok=True)
    environment = os.environ | {"TMPDIR": str(folder)} | (environment or {})
    with open(folder / "log", "w") as log:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        yield process
    finally:
        if process.poll() is None:
            for each in [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
        process.wait()


class Relay:
    """Stands before a server: counts bytes, and can slow requests down or fail them."""

    def __init__(self, port):
        self.bytes, self.delay, self.fault, self.faults = 0, 0, None, 0
        self._port, self._server, self._lock = (
            port,
            socket.create_server((LOOPBACK, 0)),
            threading.Lock(),
        )
        self.port = self._server.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._server.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._server.accept()[0]
                try:
                    far = socket.create_connection((LOOPBACK, self._port))
                except OSError:  # The server has stopped.
                    near.close()
                    raise
                for ends in ((near, far, True), (far, near, False)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink, is_request):
        with suppress(OSError), source:
            while data := source.recv(2**20):
                if is_request:
                    time.sleep(self.delay)
                    if (fault := self.fault) is not None:
                        self.faults += 1
                        source.sendall(fault)
                        break
                with self._lock:
                    self.bytes += len(data)
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


@contextmanager
def s3_server(folder):
    """Yields a relay to a server with the bucket `bucket`, and the environment that reaches it."""
    import botocore.session

    folder.mkdir(parents=True, exist_ok=True)
    identity = {
        "name": "test",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    flags = ports | {
        "ip": LOOPBACK,
        "ip.bind": LOOPBACK,
        "s3.ip.bind": LOOPBACK,
        "master.telemetry": "false",
        "s3.port.iceberg": 0,
        "s3": "true",
        "s3.config": "s3.json",
        "dir": ".",
        "volume.max": 200,
        "master.volumeSizeLimitMB": 1000,
        "volume.minFreeSpace": "100MiB",
        "filer.localSocket": "filer.sock",
        "s3.localSocket": "s3.sock",
        "master.raftHashicorp": "true",
    }
    with running(
        ["weed", "server", *(f"-{name}={value}" for name, value in flags.items())], folder
    ):

        def listens():
            with socket.socket() as probe:
                return probe.connect_ex((LOOPBACK, ports["s3.port"])) == 0

        wait_until(listens)
        relay = Relay(ports["s3.port"])
        endpoint = f"http://{LOOPBACK}:{relay.port}"
        client = botocore.session.Session().create_client(
            "s3",
            "us-east-1",
            endpoint_url=endpoint,
            aws_access_key_id=KEY,
            aws_secret_access_key=SECRET,
        )
        client.create_bucket(Bucket="bucket")
        client.put_object(Bucket="bucket", Key="ready", Body=bytes(5000))  # Waits for a volume.
        yield (
            relay,
            {
                "AWS_ENDPOINT_URL": endpoint,
                "AWS_ACCESS_KEY_ID": KEY,
                "AWS_SECRET_ACCESS_KEY": SECRET,
                "AWS_DEFAULT_REGION": "us-east-1",
                "AWS_EC2_METADATA_DISABLED": "true",
            },
        )
        relay.close()


class Cluster(ExitStack):
    """The commands and Dask settings of deploy/compose.yaml, as local processes."""

    def __init__(self, folder, environment):
        super().__init__()
        self._folder, self._services = (
            folder,
            yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"],
        )
        subprocess.run([DEPLOY / "make-certs", folder / "certs"], check=True, capture_output=True)
        (self._port,) = map(str, free_ports(1))
        self.address, self.scheduler_file = (
            f"tls://{LOOPBACK}:{self._port}",
            folder / "scheduler.json",
        )
        variables = self._services["worker"]["environment"].items()
        self.settings = {
            name: value.replace("/certs", str(folder / "certs"))
            for name, value in variables
            if name.startswith("DASK_DISTRIBUTED__")
        }
        self._environment = environment | self.settings
        self.workers = []
        self.scheduler = self._start("scheduler", {}, "--scheduler-file", self.scheduler_file)

    def _start(self, service, environment, *more):
        program, *arguments = self._services[service]["command"].replace("8786", self._port).split()
        command = [Path(sys.executable).with_name(program), *arguments, "--host", LOOPBACK, *more]
        folder = self._folder / f"{service}{len(self.workers)}"
        return self.enter_context(running(command, folder, self._environment | environment))

    def add_worker(self, *more, **environment):
        self.workers.append(
            self._start("worker", {"DASK_SCHEDULER_ADDRESS": self.address} | environment, *more)
        )
        return self.workers[-1]

    def client(self):
        from distributed import Client, Security

        certs = self._folder / "certs"
        files = {
            "tls_ca_file": "ca.pem",
            "tls_client_cert": "cert.pem",
            "tls_client_key": "key.pem",
        }
        security = Security(
            require_encryption=True, **{name: str(certs / file) for name, file in files.items()}
        )
        return Client(self.address, security=security, set_as_default=False, timeout=60)
