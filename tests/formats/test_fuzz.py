import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
from pathlib import Path
from tests.fuzz import fuzz
print(fuzz(Path.cwd(), 0, lambda cases: cases < 3000))
"""


@pytest.mark.slow
def test_a_short_fuzz_run_with_bounds_checks(tmp_path):
    # Numba reads these on import, and would reuse cached kernels compiled without the checks.
    env = os.environ | {
        "NUMBA_BOUNDSCHECK": "1",
        "NUMBA_CACHE_DIR": str(tmp_path / "numba"),
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "3000\n"), done.stderr
