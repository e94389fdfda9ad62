"""What can be checked of deploy/ without Docker, Kubernetes or SLURM."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tomllib
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import yaml

import bigalign
from bigalign.version import __version__
from tests.servers import DEPLOY, running, wait_until
from tests.support import COMMAND, ROOT, aligned_by_numpy, assert_holds, related


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose on PATH")
def test_compose_is_valid_and_publishes_no_port():
    command = [
        "docker-compose",
        "-f",
        DEPLOY / "compose.yaml",
        "--profile",
        "client",
        "config",
        "--format",
        "json",
    ]
    services = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)[
        "services"
    ]
    assert services.keys() == {"scheduler", "worker", "client"}
    assert [name for name, service in services.items() if "build" in service] == ["scheduler"]
    for service in services.values():
        assert "ports" not in service
        assert service["environment"]["DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION"] == "True"


def closed(schema):
    """Kubernetes drops unknown fields in silence, so a misspelt one must fail here."""
    if not isinstance(schema, dict):
        return schema
    schema = {key: closed(value) for key, value in schema.items()}
    if schema.get("x-kubernetes-int-or-string") or schema.get("format") == "int-or-string":
        return {"type": ["integer", "string"]}
    return (
        schema | {"additionalProperties": False}
        if schema.get("type") == "object" and "properties" in schema
        else schema
    )


@pytest.mark.skipif(not find_spec("dask_kubernetes"), reason="needs the deploy extra")
def test_the_daskjob_fits_the_operators_schema():
    import jsonschema

    crd = next(Path(find_spec("dask_kubernetes").origin).parent.rglob("crds/daskjob.yaml"))
    versions = yaml.load(crd.read_text(), yaml.CSafeLoader)["spec"]["versions"]
    job = yaml.safe_load((DEPLOY / "daskjob.yaml").read_text())["spec"]
    jsonschema.Draft4Validator(
        closed(versions[0]["schema"]["openAPIV3Schema"]["properties"]["spec"])
    ).validate(job)
    assert job["cluster"]["spec"]["scheduler"]["service"]["type"] == "ClusterIP"
    assert job["job"]["spec"]["restartPolicy"] == "Never"


@pytest.mark.skipif(
    not find_spec("dask_jobqueue") or sys.platform != "linux", reason="needs the deploy extra"
)
@pytest.mark.slow
def test_the_slurm_batch_script_starts_workers_and_replaces_those_that_end(rng, tmp_path):
    """Stand-ins for sbatch and scancel run the generated script here."""
    for name, script in {
        "sbatch": 'cp "$1" job.sh; setsid bash job.sh &>/dev/null </dev/null & echo $!|tee -a ids',
        "scancel": 'kill -KILL -- "-$1"; true',
    }.items():
        Path(name).write_text(f"#!/bin/bash\n{script}\n")
        Path(name).chmod(0o755)
    source, target = related(rng, dtype="float32")
    source.save("a.vec"), target.save("b.zarr")
    os.mkfifo("pipe")
    subprocess.run([DEPLOY / "make-certs", "certs"], check=True, capture_output=True)
    line = "--certs certs --interface lo --jobs 1 --cores 1 --memory 2GB"
    line += " -- align pipe b.zarr -o c.zarr"
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    environment["DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT"] = "200ms"
    command = [sys.executable, DEPLOY / "slurm.py", *line.split()]
    with running(command, tmp_path, environment) as run:
        with open("pipe", "wb") as pipe:  # It is opened once the first job's worker is checked.
            os.killpg(int(Path("ids").read_text()), signal.SIGKILL)
            wait_until(lambda: len(Path("ids").read_text().split()) == 2, 20)
            pipe.write(Path("a.vec").read_bytes())
        assert run.wait(120) == 0, Path("log").read_text()
    script = Path("job.sh").read_text()
    assert "#SBATCH" in script and "tls://127.0.0.1" in script
    assert_holds("c.zarr", aligned_by_numpy(source, target), atol=1e-5)


def test_every_file_names_the_current_version():
    for name in ("Dockerfile", "compose.yaml", "cronjob.yaml", "daskjob.yaml"):
        images = re.findall(r"(?:image:(?: &image)?| -t) ([^*\s]+)", (DEPLOY / name).read_text())
        assert set(images) == {f"bigalign:{__version__}"}, name
    assert re.search(r"(?m)^## (.+)", (ROOT / "CHANGELOG.md").read_text())[1] == __version__


def test_the_image_has_the_extras_that_jobs_need():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = set(re.search(r"/source\[(.+?)]", (DEPLOY / "Dockerfile").read_text())[1].split(","))
    assert {"s3", "lance", "delta", "search"} <= extras <= project["optional-dependencies"].keys()


@pytest.fixture
def cronjob():
    return yaml.safe_load((DEPLOY / "cronjob.yaml").read_text())


def test_the_cronjob_runs_alone_and_retries_only_status_75(cronjob):
    job = cronjob["spec"]["jobTemplate"]["spec"]
    (container,), (rule,) = job["template"]["spec"]["containers"], job["podFailurePolicy"]["rules"]
    assert cronjob["spec"]["concurrencyPolicy"] == "Forbid"
    assert cronjob["spec"]["timeZone"] == "Etc/UTC"
    assert job["template"]["spec"]["restartPolicy"] == "Never" and job["backoffLimit"] > 0
    codes = {"containerName": container["name"], "operator": "NotIn", "values": [75]}
    assert rule == {"action": "FailJob", "onExitCodes": codes}
    # Kubernetes would rewrite these before the shell sees them.
    assert not re.search(r"\$\$|\$\(\w+\)", container["command"][-1])


@pytest.mark.skipif(not find_spec("kubernetes"), reason="needs the deploy extra")
def test_the_cronjob_fits_the_models_of_kubernetes(cronjob):
    from kubernetes import client

    api = client.ApiClient()  # It only converts here, and sends nothing.
    model = api.deserialize(json.dumps(cronjob), "V1CronJob", "application/json")
    assert api.sanitize_for_serialization(model) == cronjob  # An unknown field would be lost.


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the command needs the image's bash")
def test_the_cronjobs_command_applies_the_scheduled_night_once(cronjob, rng, tmp_path):
    lance = pytest.importorskip("lance")
    (container,) = cronjob["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    environment = os.environ | {
        each["name"]: each.get("value", "").replace("s3://bucket", str(tmp_path))
        for each in container["env"]
    }
    environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment["TZ"] = "PST8"  # There, the night starts on the day before.

    def status_of(job):
        return subprocess.run(
            container["command"], env=environment | {"JOB_NAME": job}, timeout=120
        ).returncode

    def scheduled(day):
        minutes = int(datetime(2026, 1, day, 3, tzinfo=UTC).timestamp()) // 60
        return f"{cronjob['metadata']['name']}-{minutes}"

    words, rows = [f"w{n}" for n in range(500)], rng.normal(size=(500, 8)).astype(np.float32)
    turned = rows @ np.linalg.qr(rng.normal(size=(8, 8)))[0].astype(np.float32)
    Path("exports").mkdir()
    bigalign.convert(bigalign.from_arrays(words[:400], rows[:400]), "items.lance")
    bigalign.convert(bigalign.from_arrays(words, turned), "exports/2026-01-05.parquet")

    lock = Path("items.lance.lock")
    os.mkfifo("pipe")  # Another update holds the lock while it waits for its rows.
    with running(
        [*COMMAND, "update", "../items.lance", "../pipe", "--existing", "keep"], tmp_path / "other"
    ):
        wait_until(lock.exists)
        assert status_of(scheduled(5)) == 75
    assert status_of(scheduled(5)) == 0
    table = lance.dataset("items.lance")
    found = table.to_table().to_pydict()
    assert sorted(found["word"]) == sorted(words)
    assert np.allclose(found["vector"], rows[[int(w[1:]) for w in found["word"]]], atol=1e-4)

    assert [status_of(job) for job in (scheduled(5), "again-2026-01-05")] == [0, 0]
    assert [status_of(job) for job in (scheduled(6), "by-hand")] == [1, 2]
    assert lance.dataset("items.lance").version == table.version
