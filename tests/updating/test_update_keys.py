"""Updates of a table that holds some keys more than once."""

import lance
import numpy as np
import pandas as pd
import pytest

import bigalign
from tests.support import shrunk

pytestmark = pytest.mark.filterwarnings("ignore::bigalign.DataWarning")
PLACES = ["out.parquet", "out.zarr", "out.vec", "out.lance", None]


def frame(ids, values, **more):
    return pd.DataFrame({"id": ids, "v": [np.full(3, n, "f4") for n in values], **more})


def updated(base, new, output, **options):
    """Return each row's key and first value, after an update to `output` or else in place."""
    lance.write_dataset(base, "t.lance", mode="overwrite")
    result = bigalign.update(
        "t.lance#key=id", new, output, in_place=not output, no_align=True, **options
    )
    return sorted(zip(map(int, result.words), result.to_numpy()[:, 0].tolist(), strict=True))


@pytest.mark.parametrize("output", PLACES)
@pytest.mark.parametrize("values", [[1, 2, 3], [1, 2, 1]], ids=["vectors", "only tenants"])
def test_a_key_on_different_rows_is_never_changed(output, values):
    base = frame([7, 8, 7], values, tenant=[1, 1, 2])
    for existing in ("replace", "blend"):
        with pytest.raises(bigalign.Error, match="several rows with the key '7'"):
            updated(base, frame([8, 7], [2, 1]), output, existing=existing, force=True)


@pytest.mark.parametrize("output", PLACES)
@pytest.mark.parametrize(
    ("new", "options", "expected"),
    [
        (frame([8, 7], [4, 0]), {"existing": "replace"}, [(7, 0), (7, 3), (8, 4)]),
        (frame([7, 9], [4, 4]), {"existing": "keep"}, [(7, 0), (7, 3), (8, 2), (9, 4)]),
        (frame([7, 8], [4, 4]), {"existing": "replace", "remove": [7]}, [(8, 4)]),
    ],
    ids=["untouched", "kept", "removed"],
)
def test_a_repeated_key_is_no_obstacle_to_other_work(output, new, options, expected):
    assert updated(frame([7, 8, 7], [0, 2, 3]), new, output, **options) == expected


def test_copies_of_one_row_change_together(rng):
    ids = rng.permutation(np.repeat(np.arange(40), rng.integers(1, 4, 40)))
    frame(ids, ids + 50, title=ids.astype(str)).to_parquet("b.parquet")
    new = frame(range(20, 45), range(60, 85), title="new")
    options = {"existing": "replace", "no_align": True, "memory": "100kB"}
    with shrunk(150):
        bigalign.update("b.parquet#key=id", new, "o.parquet", **options)
    found, ids = pd.read_parquet("o.parquet"), [*ids, *range(40, 45)]
    assert list(found.id) == ids
    assert [v[0] for v in found.v] == [n + (50 if n < 20 else 40) for n in ids]
    assert list(found.title) == [str(n) if n < 20 else "new" for n in ids]
