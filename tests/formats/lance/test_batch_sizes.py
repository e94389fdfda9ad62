"""The size of what a Lance scan gives at once, in each of Lance's file formats."""

import numpy as np
import pyarrow as pa
import pytest

from bigalign.arguments.options import ReadOptions
from bigalign.files.location import Location
from bigalign.formats.lance.lance_reader import LanceReader
from bigalign.formats.lance.versions import Version

lance = pytest.importorskip("lance")


@pytest.mark.parametrize("file_format", ["2.0", "2.1"])
def test_large_cells_that_lie_together_come_in_small_batches(rng, capfd, file_format):
    cells = [None] * 50_000 + [rng.bytes(20_000) for _ in range(2000)]
    vectors = pa.FixedSizeListArray.from_arrays(rng.random(4 * len(cells), np.float32), 4)
    table = pa.table({"id": np.arange(len(cells)), "vector": vectors, "audio": cells})
    lance.write_dataset(table, "t.lance", data_storage_version=file_format)
    reader = LanceReader(Version(Location.of("t.lance")), {"key": "id"}, ReadOptions())
    batches = list(reader.tables(0, None, 10_000))
    assert pa.concat_tables(batches).to_pydict() == table.to_pydict()
    assert max(each.nbytes for each in batches) < table.nbytes / 4
    assert max(map(len, batches)) <= 10_000 and len(batches) < 30
    assert "WARN" not in capfd.readouterr().err
