from tests.fuzz import fuzz


def test_a_short_fuzz_run(tmp_path):
    assert fuzz(tmp_path, 0, lambda cases: cases < 3000) == 3000
