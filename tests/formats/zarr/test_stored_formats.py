"""Files that a release wrote. Every later release must open them: never regenerate these."""

import shutil
from datetime import timedelta

import numpy as np
import pytest

import bigalign
from tests.support import FIXTURES, Data, assert_holds

FORMAT_1 = FIXTURES / "format-1"
WORDS = ["the", "año", "new york", "", "日本"]
VECTORS = np.float32([[1, 0, 0], [0, 2, 0], [0, 0, 3], [1, 1, 0], [-1, 0.5, 2]])
ROTATION = np.array([[0, 1, 0], [0, 0, 1], [1, 0, 0]])


def test_store_format_1():
    path = FORMAT_1 / "store.zarr"
    assert_holds(path, Data(WORDS, VECTORS))
    assert bigalign.info(path, verify=True).problems == []
    # Its last row has weight 3, so a new row of weight 1 gets a quarter of the say.
    new = bigalign.from_arrays(WORDS[-1:], 5 * VECTORS[-1:])
    blended = bigalign.update(path, new, existing="blend", no_align=True)
    np.testing.assert_allclose(blended[WORDS[-1]], 2 * VECTORS[-1], rtol=1e-6)


def test_map_format_1():
    mapping, target = bigalign.Map.load(FORMAT_1 / "map.npz"), 2 * VECTORS @ ROTATION + 1
    assert (mapping.pairs, mapping.scale, mapping.two_sided) == (5, pytest.approx(2), True)
    np.testing.assert_allclose(mapping.matrix, 2 * ROTATION, atol=1e-6)
    np.testing.assert_allclose(
        mapping.transform(VECTORS), mapping.transform(target, side="target"), atol=1e-5
    )
    extended = bigalign.fit(
        VECTORS[:1], target[:1], extend=mapping, center=True, pair_weighting="norm"
    )
    np.testing.assert_allclose(extended.matrix, 2 * ROTATION, atol=1e-6)


@pytest.mark.parametrize("name", ["table.lance", "table.parquet"])
def test_a_table_of_release_0_1_keeps_its_batches_and_maps(name):
    shutil.copytree(FIXTURES / "release-0.1", "old")
    path, is_lance = f"old/{name}", name.endswith(".lance")
    np.testing.assert_allclose(bigalign.open(path)["40"], [1, 2, 3], atol=1e-5)
    night = bigalign.from_arrays([41], np.ones((1, 3), "f4"))
    options = {"existing": "replace", "no_align": True, "in_place": is_lance}
    monday = bigalign.from_arrays([40], np.float32([[1, 2, 3]]))
    assert not bigalign.update(path, monday, batch="monday", **options).summary["applied"]
    with pytest.raises(bigalign.PoorFit, match="no digest"):
        bigalign.update(path, night, batch="monday", **options)
    assert len(bigalign.update(path, night, batch="tuesday", **options)) == 42
    if is_lance:
        mapping = bigalign.Map.load(f"{path}#version=3")
        np.testing.assert_allclose(mapping.matrix, ROTATION.T, atol=1e-5)
        batches = [each["batch"] for each in bigalign.info(path).details["versions"]]
        assert list(filter(None, batches)) == ["monday", "tuesday"]
        assert not bigalign.update(path, monday, batch="monday", **options).summary["applied"]


def test_a_table_of_release_0_1_keeps_its_batches_when_their_versions_are_cleaned_up():
    lance = pytest.importorskip("lance")
    shutil.copytree(FIXTURES / "release-0.1/table.lance", "old.lance")
    table = lance.dataset("old.lance")
    table.tags.create("monday", table.version)
    for key in (0, 1):
        table.delete(f"{table.schema.names[0]} = {key}")
    table.cleanup_old_versions(timedelta(0), error_if_tagged_old_versions=False)
    night = bigalign.from_arrays([41], np.ones((1, 3), "f4"))
    options = {"existing": "replace", "no_align": True, "in_place": True}
    with pytest.raises(bigalign.PoorFit, match="no digest"):
        bigalign.update("old.lance", night, batch="monday", **options)
    with pytest.raises(bigalign.Error, match="cleaned up"):
        bigalign.Map.load("old.lance")


def test_a_table_with_a_column_of_weights():
    # Its row "a" is the mean of 3 and 6.
    new, path = bigalign.from_arrays(["a", "b"], [[9, 0], [7, 0]]), "weights/table.parquet"
    blended = bigalign.update(FIXTURES / path, new, existing="blend", no_align=True)
    assert_holds(blended, Data(["a", "b"], [[6, 0], [6, 0]]), 1e-6)
