import os
import platform
import subprocess
import sys

import pytest

_SECOND_FIT = """
import resource, numpy as np, bigalign
rows = np.random.default_rng(0).standard_normal((100_000, 64), np.float32)
for _ in range(2):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    bigalign.fit(rows, rows[:, ::-1] + 0.1 * rows[::-1], quiet=True, workers=1)
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


def page_faults(**settings):
    command = [sys.executable, "-c", _SECOND_FIT]
    return int(subprocess.check_output(command, env=os.environ | settings))


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="It is glibc's setting.")
def test_the_setting_of_dasks_workers_doesnt_make_every_block_fresh():
    assert page_faults(MALLOC_TRIM_THRESHOLD_="65536") < 2 * page_faults()
