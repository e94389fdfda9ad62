import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
THOROUGH = bool(os.environ.get("BIGALIGN_THOROUGH"))

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.explicit, Phase.generate],  # Seeds don't shrink, and trying takes minutes.
    max_examples=40 if THOROUGH else 15,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not THOROUGH:
        pytest.skip("BIGALIGN_THOROUGH is not set")


def _folder(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def real_vectors():
    return _folder("BIGALIGN_DATA")


@pytest.fixture(scope="session")
def real_tests():
    return _folder("BIGALIGN_TEST_DATA")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def no_progress_lines(monkeypatch):
    """Leave standard error to notes and warnings. tests/cli/test_operators.py has the progress."""
    monkeypatch.setattr("bigalign.cli.console.Console.progress", lambda console, line: None)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def psql():
    folders = [Path(folder) for folder in os.get_exec_path()]
    needed = ("initdb", "pg_ctl", "psql")
    tools = next((f for f in folders if all((f / name).exists() for name in needed)), None)
    if tools is None:
        pytest.skip("PostgreSQL is not on PATH")
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def server(tool, *arguments):
            command = [tools / tool, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        def run(sql):
            command = [tools / "psql", "-XAtq", "-h", folder, "-U", "test", "postgres", "-c", sql]
            return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

        server("initdb", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        server("pg_ctl", "-o", f"-k {folder} -h '' -F", "-l", f"{folder}/log", "start")
        try:
            if not run("select 1 from pg_available_extensions where name = 'vector'"):
                pytest.skip("PostgreSQL has no pgvector")
            yield run
        finally:
            server("pg_ctl", "-m", "immediate", "stop")
