"""What a local disk can do to an input, or to the cache of compiled code."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bigalign.files.location import Location
from bigalign.kernels import compiled
from tests.support import assert_holds, cli, related

KERNEL = """
from bigalign.kernels.compiled import compiled

@compiled
def doubled(number):
    return 2 * number

print(doubled(21), sum(doubled.stats.cache_hits.values()))
"""


def test_an_input_is_not_replaced_under_another_of_its_names(rng):
    data = related(rng)[0]
    data.save("a.bin")
    if not os.path.exists("A.bin"):  # A hard link stands in for a disk that ignores case.
        os.link("a.bin", "A.bin")
    done = cli("convert a.bin -o A.bin --overwrite --limit 5")
    assert done.status == 1 and "an input" in done.err
    assert_holds("a.bin", data, atol=1e-6)
    assert not Location.of("a.bin").holds(Location.of(data.save("b.bin")))


@pytest.mark.parametrize("damaged", ["*.nbi", "*.nbc"])
@pytest.mark.slow
def test_a_damaged_cache_of_compiled_code_is_rebuilt(damaged):
    Path("kernel.py").write_text(KERNEL)
    environment = os.environ | {"NUMBA_CACHE_DIR": os.path.abspath("cache")}

    def result_and_hits():
        return subprocess.check_output([sys.executable, "kernel.py"], env=environment).split()

    assert result_and_hits() == [b"42", b"0"]
    (file,) = Path("cache").rglob(damaged)
    file.write_bytes(b"")
    assert [result_and_hits(), result_and_hits()] == [[b"42", b"0"], [b"42", b"1"]]


def test_compiled_code_is_rebuilt_when_a_helper_in_another_file_changes():
    (folder := Path("bigalign/kernels")).mkdir(parents=True)
    Path("bigalign/__init__.py").touch()
    shutil.copy(compiled.__file__, folder)
    Path("kernel.py").write_text(
        "from bigalign.kernels.helper import factor" + KERNEL.replace("2 *", "factor() *")
    )

    def result_with(factor):
        helper = f"from .compiled import inlined\nfactor = inlined(lambda: {factor})\n"
        (folder / "helper.py").write_text(helper)
        return int(subprocess.check_output([sys.executable, "kernel.py"]).split()[0])

    assert [result_with(2), result_with(10)] == [42, 210]
