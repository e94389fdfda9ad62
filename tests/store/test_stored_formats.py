"""Files that a release wrote. Every later release must open them: never regenerate these."""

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
