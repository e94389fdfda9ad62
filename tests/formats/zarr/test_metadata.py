"""The metadata of a store that is written today."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import zarr

import bigalign
from tests.support import FIXTURES, related


@pytest.fixture
def store(rng):
    """With weights, a map and a summary."""
    old, new = related(rng)
    bigalign.update(old.embeddings, new.embeddings, "a.zarr", existing="blend")
    return "a.zarr"


def test_the_documented_keys_are_those_of_the_record(store):
    record = zarr.open_group(store, mode="r").attrs["bigalign"]
    assert record["weighted"] and record["maps"] and record["summary"]
    page = (Path(__file__).parents[3] / "docs/storage.md").read_text()
    table = page.partition("| Key | Content |")[2].partition("\n\n")[0]
    first_column = " ".join(row.split("|")[1] for row in table.strip().splitlines())
    assert set(re.findall(r"`(\w+)`", first_column)) == set(record)


@pytest.mark.parametrize("member", ["vectors", "word", "weight"])
def test_arrays_are_described_as_in_format_1(member):
    released = FIXTURES / "format-1/store.zarr"
    bigalign.convert(released, "a.zarr")
    old, new = (
        zarr.open_array(path / member, mode="r").metadata.to_dict()
        for path in (released, Path("a.zarr"))
    )
    del old["chunk_grid"], new["chunk_grid"]
    assert json.dumps(new, sort_keys=True) == json.dumps(old, sort_keys=True)


def test_reading_a_store_does_not_import_zarr(store):
    script = (
        f"import sys, bigalign; bigalign.info({store!r}); bigalign.open({store!r}).to_numpy(); "
        "print('zarr' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
