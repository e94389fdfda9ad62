import csv
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import bigalign
from tests.browser import needs_chromium, rendered
from tests.support import Data, aligned_by_numpy, cli, related, rotation, shrunk, unit

HOSTILE = ["<script>document.title='x'</script>", '"><img src=x onerror=alert(1)>', "&lt;b&gt;"]


@pytest.fixture
def planted(rng):
    target = Data([f"w{n}" for n in range(400)], rng.normal(size=(400, 8)))
    rows = [3, 150, 399]
    for row, word in zip(rows, HOSTILE, strict=True):
        target.words[row] = word
    vectors = target.vectors + 0.05 * rng.normal(size=(400, 8))
    vectors[rows] *= -1
    order = rng.permutation(400)
    return Data([target.words[n] for n in order], vectors[order] @ rotation(rng, 8, 8)), target


def test_planted_words_head_the_drift_list(planted):
    source, target = planted
    with shrunk():
        result = bigalign.compare(
            source.embeddings, target.embeddings, drift="d.tsv", memory="30kB", no_robust=True
        )
    assert {each.word for each in result.moved[:3]} == set(HOSTILE)
    assert result.moved_frequent[0].word == HOSTILE[0]
    heading, *lines = csv.reader(Path("d.tsv").read_text().splitlines(), delimiter="\t")
    assert heading == [
        "word",
        "cosine_distance",
        "residual",
        "source_row",
        "target_row",
        "adjusted",
    ]
    words = [line[0] for line in lines]
    assert set(words[:3]) == set(HOSTILE) and sorted(words) == sorted(source.words)
    moved, fixed = aligned_by_numpy(source, target).rows_of(words), target.rows_of(words)
    expected = [
        1 - (unit(moved) * unit(fixed)).sum(1),
        np.linalg.norm(moved - fixed, axis=1),
        list(map(source.words.index, words)),
        list(map(target.words.index, words)),
    ]
    np.testing.assert_allclose(
        np.array([line[1:5] for line in lines], float).T, expected, rtol=1e-5
    )
    assert (np.diff(expected[0]) <= 0).all()


def test_the_measures_equal_numpy(rng):
    source, target = related(rng, 200, (6, 4), noise=0.5)
    with shrunk():
        result = bigalign.compare(source.embeddings, target.embeddings)
    shared = source.shared_with(target)
    b, a, moved = (
        side.rows_of(shared) for side in (source, target, aligned_by_numpy(source, target))
    )
    squares = ((moved - a) ** 2).sum(1)
    assert (result.rmse, result.cosine) == pytest.approx(
        (squares.mean() ** 0.5, (unit(moved) * unit(a)).sum(1).mean())
    )
    for bands, values in (
        (result.by_rank, list(map(target.words.index, shared))),
        (result.by_norm, np.linalg.norm(a, axis=1)),
    ):
        assert sum(band.pairs for band in bands) == len(shared)
        for band in bands:
            inside = (band.start <= np.array(values)) & (np.array(values) < band.stop)
            assert band.rmse == pytest.approx(squares[inside].mean() ** 0.5)
    before, after = (np.argsort(-unit(side) @ unit(side).T)[:, 1:] for side in (b, a))
    for overlap in result.overlap:  # So few words are all in both samples.
        shares = [
            len(set(x[: overlap.size]) & set(y[: overlap.size])) / overlap.size
            for x, y in zip(before, after, strict=True)
        ]
        assert (overlap.frequent, overlap.random) == pytest.approx((np.mean(shares),) * 2)
    top = result.moved[0]
    for side, found in ((source, top.before), (target, top.after)):
        nearest = np.argsort(-unit(side.vectors) @ side.rows_of([top.word])[0])[1:6]
        assert found == [side.words[n] for n in nearest]


def test_the_noise_level_is_recovered(rng):
    target = rng.normal(size=(2000, 10))
    result = bigalign.compare(target + 0.3 * rng.normal(size=target.shape), target, no_align=True)
    assert result.noise_sigma == pytest.approx(0.3, rel=0.02)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        is_figure = tag == "a" and dict(attributes)["href"].startswith("data:image/svg+xml;base64,")
        self.attributes.update(name for name, _ in attributes if not (is_figure and name == "href"))

    def handle_data(self, data):
        self.text.append(data)

    def assert_words_are_text(self, words):
        assert set(words) <= set(self.text)
        assert not self.tags & {"script", "img", "link", "iframe"}
        assert not self.attributes & {"src", "href", "onerror"}


def test_words_stay_text_in_the_report_and_in_a_notebook(planted):
    planted[0].save("a.zarr"), planted[1].save("b.zarr")
    cli("fit a.zarr b.zarr -o map.npz")
    done = cli("compare a.zarr b.zarr --map map.npz --report r.html --word", HOSTILE[0])
    assert done.out.startswith("Mean cosine 0.984 over 400 pairs, where random words score")
    Page(Path("r.html").read_text()).assert_words_are_text(HOSTILE)
    shown = bigalign.align("b.zarr", "a.zarr")._repr_html_()
    Page(shown).assert_words_are_text(HOSTILE[:1])
    assert "0.7% of the pairs disagree" in shown  # The three planted words.


@needs_chromium
def test_words_stay_text_in_a_browser(planted):
    bigalign.compare(planted[0].embeddings, planted[1].embeddings, report="r.html")
    Page(rendered("r.html")).assert_words_are_text(HOSTILE)
