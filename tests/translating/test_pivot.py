"""Translating between two members of a hub, with the hub's words as a second opinion."""

import numpy as np
import pytest

import bigalign
from bigalign.arguments.options import RunOptions
from bigalign.engine.running.memory import Needs
from bigalign.engine.running.run import Run
from bigalign.engine.tables.views import in_memory
from bigalign.translating.pivot import Pivot
from tests.support import ROOT, Data, cli, unit


@pytest.mark.parametrize("group_rows", [7, 1000])
def test_cosines_by_way_of_a_pivot_agree_with_numpy(rng, monkeypatch, group_rows):
    source, pivot, target = (unit(rng.normal(size=(rows, 8))) for rows in (30, 10, 50))
    ids = rng.integers(50, size=(30, 4))
    weights = np.exp(source @ pivot.T / 0.03)
    expected = (weights / weights.sum(axis=1, keepdims=True)) @ pivot @ target.T
    run = Run(RunOptions())
    run.make_plan(Needs())
    monkeypatch.setattr(run, "group_rows", lambda *_: group_rows)
    queries = in_memory(source)
    found = Pivot(run, queries, in_memory(pivot)).cosines(
        queries, range(30), in_memory(target), ids
    )
    np.testing.assert_allclose(found, np.take_along_axis(expected, ids, axis=1), atol=1e-5)


@pytest.mark.slow
def test_two_noisy_members_translate_better_in_their_folder_than_alone(sample, rng):
    clean = unit(sample.en.vectors)
    names = {"en": sample.en.words}
    Data(names["en"], clean).save("en.zarr")
    for name in ("a", "b"):
        names[name] = ["".join(rng.choice(list("abcdefgh"), 12)) for _ in clean]
        Data(names[name], clean + 1.3 * unit(rng.normal(size=clean.shape))).save(f"{name}.zarr")
        with open(f"{name}.txt", "w", encoding="utf-8") as pairs:
            pairs.writelines(f"{a}\t{b}\n" for a, b in zip(names[name], names["en"], strict=True))
    assert cli("unify en.zarr a.zarr#dictionary=a.txt b.zarr#dictionary=b.txt -o hub").status == 0
    alone = bigalign.translate("hub/a.zarr", "hub/b.zarr", all=True).to_pandas()
    helped = bigalign.translate("hub", from_="a", to="b", all=True).to_pandas()
    errors = [(found.translation != names["b"]).mean() for found in (alone, helped)]
    assert errors[1] < 0.8 * errors[0], errors


def test_the_hub_is_no_pivot_for_itself(sample):
    es, en = sample.stores
    assert cli(f"unify {en} {es}#dictionary={ROOT}/examples/data/es-en.txt -o hub").status == 0
    words = sample.es.words[:200]
    alone = bigalign.translate("hub/es.zarr", "hub/en.zarr", words=words).to_pandas()
    in_folder = bigalign.translate("hub", from_="es", words=words).to_pandas()
    assert in_folder.drop(columns="language").equals(alone)
