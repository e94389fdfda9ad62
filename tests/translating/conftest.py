from dataclasses import dataclass
from pathlib import Path

import pytest

import bigalign
from tests.support import ROOT, Data


@dataclass
class Sample:
    """The example vectors in one space, and the pairs that their map never saw."""

    es: Data
    en: Data
    folder: Path
    train: list
    test: dict

    @property
    def stores(self):
        return self.folder / "es.zarr", self.folder / "en.zarr"


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    folder, data = tmp_path_factory.mktemp("sample"), ROOT / "examples/data"
    pairs = [tuple(line.split()) for line in (data / "es-en.txt").read_text("utf-8").splitlines()]
    train, test = [pair for n, pair in enumerate(pairs) if n % 4], dict(pairs[::4])
    sides = [bigalign.open(data / f"{name}.vec.gz") for name in ("es", "en")]
    mapping = bigalign.fit(*sides, dictionary=train, method="whitened", refine=2)
    es, en = (
        Data(list(each.words), mapping.transform(each.to_numpy(), side=side))
        for each, side in zip(sides, ("source", "target"), strict=True)
    )
    es.save(folder / "es.zarr"), en.save(folder / "en.zarr")
    return Sample(es, en, folder, train, test)
