"""What can be checked of deploy/ without Docker, Kubernetes or SLURM."""

import json
import os
import shutil
import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

from tests.servers import DEPLOY, running, wait_until
from tests.support import aligned_by_numpy, assert_holds, related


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
