"""What the figures of `track --report` show."""

import re
from base64 import b64decode
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import bigalign
from tests.browser import collisions, laid_out, needs_chromium

WORDS = ["turns", "gappy", "WWWmmm" * 4, "言葉の意味", "\ufffeodd", *(f"w{n}" for n in range(595))]


def series(names, seed, changes):
    """'turns' reverses halfway, some words drift a little, and the third era lacks 'gappy'."""
    things, rng = np.random.default_rng(0).normal(size=(600, 16)), np.random.default_rng(seed)
    eras = {}
    for n, name in enumerate(names):
        if changes and n == len(names) // 2:
            things[0] *= -1
            things[5:45] += np.linspace(0.1, 0.6, 40)[:, None] * rng.normal(size=(40, 16))
        rows = things + (0.22 if changes else 0.2) * rng.normal(size=things.shape)
        rows[1] *= n != 2
        eras[name] = bigalign.from_arrays(WORDS, rows)
    return eras


def tracked(names, words):
    eras, control = series(names, 1, True), list(series(names, 2, False).values())
    return bigalign.track(eras, control=control, words=words, no_align=True, report="r.html")


def years(count):
    return [str(1800 + 10 * n) for n in range(count)]


def saved_figures():
    links = re.findall(r'svg\+xml;base64,([^"]*)', Path("r.html").read_text())
    return [ElementTree.fromstring(b64decode(each)) for each in links]


def marked(figure, kind):
    return figure.findall(f".//*[@class='{kind}']")


def test_a_word_leaves_the_band_exactly_if_it_is_significant_and_peaks_at_its_score():
    found = tracked(years(6), WORDS[:45])
    changes = {each.word: each for each in found.asked}
    assert 10 < sum(each.q < 0.05 for each in found.asked) < 40
    figures = [each for each in saved_figures() if each.get("aria-label").startswith("Score")]
    for trajectory, figure in zip(found.trajectories[:45], figures[:45], strict=True):
        change, scores = changes[trajectory.word], np.array(trajectory.scores, float)
        assert np.nanmax(scores) == pytest.approx(change.score, abs=1e-3)
        assert found.eras[np.nanargmax(scores)] == change.changed_in
        dots = zip(figure.findall("{*}circle"), marked(figure, "band"), strict=True)
        leaves = any(float(dot.get("cy")) < float(band.get("y")) for dot, band in dots)
        assert leaves == (change.q < 0.05)


def test_a_missing_era_is_a_gap_and_an_asked_word_has_its_point():
    eras = series(years(6), 1, True)
    Path("counts").write_text("".join(f"{word} {900 - n}\n" for n, word in enumerate(WORDS)))
    paths = [f"{name}.zarr" for name in eras]
    for path, era in zip(paths, eras.values(), strict=True):
        bigalign.convert(era, path)
    paths[0] += "#counts=counts"
    (found, *_) = bigalign.track(paths, word="gappy", no_align=True, report="r.html").trajectories
    cloud, path, scores = saved_figures()[:3]
    assert marked(cloud, "named")[0].find("{*}title").text == "gappy"
    assert [each is None for each in found.scores] == [True, False, True, False, False, False]
    assert [len(marked(scores, kind)) for kind in ("missing", "score", "band")] == [1, 2, 0]
    dashed = ["stroke-dasharray" in each.attrib for each in marked(path, "step")]
    assert dashed == [False, True, False, False] and marked(path, "arrowhead")


@pytest.mark.slow
@needs_chromium
@pytest.mark.parametrize(
    "names", [years(6), years(20), [f"state-of-the-union-{year}" for year in years(20)]]
)
def test_every_era_has_a_label_and_none_covers_another(names):
    tracked(names, WORDS[:5])
    figures = laid_out("r.html")
    assert len(figures) >= 16
    for figure in figures:
        assert not collisions(figure), figure["title"]
    for figure in (each for each in figures if "“turns”" in each["title"]):
        assert {each["text"][-4:] for each in figure["labels"]} >= {name[-4:] for name in names}
