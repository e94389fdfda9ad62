"""Search to a stated recall, lexicons and look-ups, against brute force in NumPy."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bigalign
from bigalign.formats.zarr.store import Store
from bigalign.searching import approximate, inverted_lists, searcher
from bigalign.searching.inverted_file import InvertedFile
from tests.searching.test_search import RETRIEVALS, scores_by_numpy
from tests.support import Data, cli, listing, related, shrunk

ROWS = 2500


@pytest.fixture
def clustered(rng, monkeypatch):
    monkeypatch.setattr(approximate, "LEAST_ROWS", 100)
    centres = rng.normal(size=(60, 16))
    return [
        Data(
            [f"{side}{n}" for n in range(ROWS)],
            np.float32(rng.choice(centres, ROWS) + 0.8 * rng.normal(size=(ROWS, 16))),
        )
        for side in "st"
    ]


def recall_of(found, scores, k):
    best = np.argsort(-scores)[:, :k]
    right = {(f"s{row}", f"t{column}") for row, line in enumerate(best) for column in line}
    return len(right & {(each.word, each.neighbor) for each in found.results}) / len(right)


@pytest.mark.parametrize("retrieval", RETRIEVALS)
@pytest.mark.parametrize(("k", "recall"), [(1, 0.8), (5, 0.95)])
def test_an_inverted_file_reaches_the_recall_asked_for(
    clustered, retrieval, k, recall, monkeypatch
):
    monkeypatch.setattr(approximate, "LEAST_QUERIES", 100)
    source, target = clustered
    with shrunk(20_000):
        found = bigalign.neighbors(
            source.embeddings, target.embeddings, all=True, k=k, retrieval=retrieval, recall=recall
        )
    true = recall_of(found, scores_by_numpy(source.vectors, target.vectors, retrieval), k)
    assert recall - 0.01 <= true < 1
    assert found.recall == pytest.approx(true, abs=0.06) and len(found.results) == k * ROWS


def test_an_index_of_several_buckets_finds_every_rows_twin(clustered, monkeypatch):
    monkeypatch.setattr(approximate, "LEAST_QUERIES", 100)
    scan, buckets = InvertedFile.scan, set()
    monkeypatch.setattr(
        InvertedFile, "scan", lambda index, *a: buckets.add(len(index._sorted)) or scan(index, *a)
    )
    source = clustered[0]
    twins = Data([f"t{n}" for n in range(ROWS)][::-1], source.vectors[::-1])
    with shrunk(20_000):
        found = bigalign.neighbors(source.embeddings, twins.embeddings, all=True, k=3, recall=0.95)
    assert buckets == {source.vectors.nbytes // 20_000} == {8}
    assert [each.neighbor for each in found.results[::3]] == [f"t{n}" for n in range(ROWS)]
    assert recall_of(found, scores_by_numpy(source.vectors, source.vectors, "cosine"), 3) >= 0.94


def test_every_word_gets_k_neighbours_however_short_its_lists(clustered, monkeypatch):
    monkeypatch.setattr(approximate, "LEAST_QUERIES", 100)
    found = bigalign.neighbors(clustered[0].embeddings, all=True, k=100, recall=0.3)
    assert len(found.results) == 100 * ROWS


def test_few_lists_are_scanned(clustered, monkeypatch):
    monkeypatch.setattr(approximate, "LEAST_QUERIES", 100)
    probes, shares = inverted_lists.probes, []
    monkeypatch.setattr(
        inverted_lists,
        "probes",
        lambda *a: shares.append(np.unpackbits(p := probes(*a)).mean()) or p,
    )
    bigalign.neighbors(*(side.embeddings for side in clustered), all=True, k=1, recall=0.9)
    assert 0 < max(shares) < 0.15


def test_a_mutual_lexicon_feeds_back_as_a_dictionary(rng):
    source, target = related(rng, 300)
    source.save("a.zarr"), target.save("b.zarr")
    cosines = scores_by_numpy(source.vectors, target.vectors, "cosine")
    expected = [
        (source.words[row], target.words[column])
        for row, column in enumerate(cosines.argmax(axis=1))
        if cosines[:, column].argmax() == row and cosines[row, column] >= 0.9
    ]
    for name in ("pairs.parquet", "pairs.csv", "pairs.tsv"):
        line = f"neighbors a.zarr b.zarr --all -k 1 --mutual --min-score 0.9 -o {name}"
        assert cli(f"{line} --allow two-spaces").status == 0
        assert bigalign.fit("a.zarr", "b.zarr", dictionary=name).pairs == len(expected) > 20
    pairs = pd.read_parquet("pairs.parquet")
    assert list(zip(pairs.word, pairs.neighbor, strict=True)) == expected


def test_a_stopped_lexicon_resumes(rng, monkeypatch):
    related(rng, 300)[0].save("a.zarr")
    bigalign.neighbors("a.zarr", all=True, k=2, output="whole.tsv")
    monkeypatch.setattr(searcher, "_RESULTS_BYTES", 10_000)
    nearest, starts = searcher.Search.nearest, []

    def stopping(self, queries, rows, k):
        starts.append(rows.start)
        if len(starts) == 3:
            raise KeyboardInterrupt
        return nearest(self, queries, rows, k)

    monkeypatch.setattr(searcher.Search, "nearest", stopping)
    line = "neighbors a.zarr --all -k 2 -o out.tsv"
    stopped = cli(line)
    assert stopped.status == 130 and "same command" in stopped.err and "out.tsv" not in listing()
    assert cli(line).status == 0 and starts[3] == starts[2] > 0
    assert Path("out.tsv").read_text() == Path("whole.tsv").read_text()
    assert listing() == ["a.zarr", "out.tsv", "whole.tsv"]


def test_vectors_are_queries(rng):
    data, queries = related(rng)[0], rng.normal(size=(3, 6))
    best = scores_by_numpy(queries, data.vectors, "cosine").argmax(axis=1)
    frame = bigalign.neighbors(data.embeddings, vectors=queries, k=1).to_pandas()
    assert list(frame.neighbor) == [data.words[row] for row in best]
    assert list(frame.word) == ["0", "1", "2"]
    (one,) = bigalign.neighbors(data.embeddings, vectors=queries[2], k=1).results
    assert one.neighbor == data.words[best[2]]


def test_look_ups_read_each_chunk_of_words_once(rng, monkeypatch):
    data = related(rng, 300)[0]
    with shrunk():
        stored = bigalign.open(data.save("a.zarr"))
    words, reads = Store.words, []
    monkeypatch.setattr(Store, "words", lambda s, rows: reads.append(rows) or words(s, rows))
    assert "absent" not in stored and len(reads) > 10
    reads.clear()
    np.testing.assert_allclose(stored[data.words[250]], data.vectors[250], rtol=1e-6)
    assert "nor this" not in stored and reads == [range(250, 251)]
    for count in (3, 200):
        rows = rng.integers(300, size=count)
        found = stored[[data.words[row] for row in rows]]
        np.testing.assert_allclose(found, data.vectors[rows], rtol=1e-6)
    with pytest.raises(bigalign.UnknownWord, match=r"absent.*1 more"):
        stored[[data.words[0], "absent", "too"]]
