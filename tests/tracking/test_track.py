import os
import re
from base64 import b64decode
from itertools import combinations
from pathlib import Path
from unicodedata import normalize
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.stats import false_discovery_control, norm

import bigalign
from bigalign.engine.running.memory import Needs
from bigalign.tracking.change import Significance, score_counts, split_contrasts
from tests.comparing.test_compare import HOSTILE, Page
from tests.support import Data, cli, listing, rotation, shrunk, unit

ERAS, WORDS, DIM = ["1900", "1920", "1940", "1960", "1980"], 1500, 24
PLANTED = {"w10": "1920", "w40": "1960", "w90": "1940", "w120": "1980"}
COUNTS = 200_000 // np.arange(10, WORDS + 10)


def save_series(seed, folder, planted=(), names=None, order=slice(None)):
    """Rare words are noisy, and move further by chance than the planted ones do by design."""
    things, rng = np.random.default_rng(0).normal(size=(WORDS, DIM)), np.random.default_rng(seed)
    words = np.array(names or [f"w{n}" for n in range(WORDS)])
    Path(folder).mkdir()
    for era in ERAS:
        for word in (word for word in planted if planted[word] == era):
            things[int(word[1:])] += 0.6 * rng.normal(size=DIM)
        rows = things + 8 / np.sqrt(COUNTS)[:, None] * rng.normal(size=things.shape)
        rows = rng.uniform(0.5, 2) * rows @ rotation(rng, DIM, DIM) + rng.normal(size=DIM)
        Data(words[order].tolist(), rows[order].astype(np.float32)).save(f"{folder}/{era}.zarr")
        lines = (f"{word} {count}\n" for word, count in zip(words, COUNTS, strict=True))
        Path(f"{folder}/{era}.counts").write_text("".join(lines))
    return [f"{folder}/{era}.zarr" for era in ERAS]


def counted(paths):
    return [f"{path}#counts={Path(path).stem}.counts" for path in paths]


def test_contrasts_equal_the_means_of_pairwise_cosines(rng):
    present = rng.random((5, 200)) < 0.8
    rows = unit(rng.normal(size=(5, 200, 4))) * present[..., None]
    found = split_contrasts(rows, present)
    for word, split in np.ndindex(200, 4):
        pairs = list(combinations(np.flatnonzero(present[:, word]), 2))
        across = [rows[a, word] @ rows[b, word] for a, b in pairs if a <= split < b]
        same = [rows[a, word] @ rows[b, word] for a, b in pairs if not a <= split < b] or [1]
        is_split = across and present[split + 1, word]
        expected = np.mean(same) - np.mean(across) if is_split else np.nan
        assert found[split, word] == pytest.approx(expected, abs=1e-6, nan_ok=True)


def test_q_values_follow_benjamini_and_hochberg(rng):
    scores = np.concatenate([rng.normal(size=2000), rng.normal(2.5, size=200)])
    found = Significance.of(rng.normal(size=400_000), score_counts(scores)).q(scores)
    expected = false_discovery_control(norm.sf(scores))
    is_counted = scores < 3.5  # Higher ones are judged by the control's tail, on the safe side.
    np.testing.assert_allclose(found[is_counted], expected[is_counted], rtol=0.15)
    assert (found >= 0.85 * expected).all()


def test_planted_words_lead_with_their_dates_and_only_they_are_significant():
    series, control = save_series(1, "real", PLANTED), save_series(2, "control")
    controls = [f"--control={each}" for each in counted(control)]
    done = cli("track -o t.csv --json", *counted(series), *controls)
    table = pd.read_csv("t.csv", dtype={"changed_in": str})
    assert list(table) == ["word", "score", "changed_in", "q", "least_count"]
    assert dict(zip(table.word[:4], table.changed_in, strict=False)) == PLANTED
    assert table.score.is_monotonic_decreasing and len(table) == done.json["words"] == WORDS
    assert (table.q[:4] < 0.05).all() and (table.q < 0.05).sum() == done.json["significant"] <= 6
    assert list(table.least_count) == [COUNTS[int(word[1:])] for word in table.word]
    assert (
        bigalign.track(counted(save_series(3, "null")), control=counted(control)).significant <= 1
    )


def test_row_order_stands_for_frequency_only_where_it_does(rng):
    found = bigalign.track(save_series(1, "ranked", PLANTED))
    assert (found.frequency, found.significant) == ("row order", None)
    assert {each.word for each in found.top[:4]} == PLANTED.keys()
    assert found.to_pandas().q.isna().all() and found.to_pandas().least_count.isna().all()
    shuffled = save_series(1, "shuffled", PLANTED, order=rng.permutation(WORDS))
    assert bigalign.track(shuffled).frequency is None
    assert {each.word for each in bigalign.track(counted(shuffled)).top[:4]} == PLANTED.keys()


def test_chunks_and_memory_change_nothing():
    series = counted(save_series(1, "real", PLANTED))
    whole = bigalign.track(series).to_pandas()
    with shrunk(20_000), pytest.MonkeyPatch.context() as patch:
        patch.setattr("bigalign.tracking.eras.Eras.needs", lambda self: Needs())
        patch.setattr("bigalign.verbs.track.search_needs", lambda *_: Needs())
        bigalign.track(series, "t.parquet", memory="200kB")
    cut = pd.read_parquet("t.parquet")
    assert cut.score.is_monotonic_decreasing
    pd.testing.assert_frame_equal(
        *(t.set_index("word").sort_index() for t in (whole, cut)), atol=2e-3, rtol=0
    )


def test_a_first_fit_on_a_sample_changes_next_to_nothing(monkeypatch):
    series = counted(save_series(1, "real", PLANTED))
    whole = bigalign.track(series).to_pandas().set_index("word").score
    monkeypatch.setattr("bigalign.tracking.eras._FITTED_ROWS", 500)
    sampled = bigalign.track(series)
    assert sampled.fits[0]["pairs"] <= 500
    assert (sampled.to_pandas().set_index("word").score - whole).abs().max() < 0.2


def test_a_word_needs_three_eras_and_is_dated_to_one_that_has_it(rng):
    things, eras = rng.normal(size=(300, 8)), {}
    for n, era in enumerate(ERAS):
        rows, words = things + 0.05 * rng.normal(size=things.shape), [f"w{k}" for k in range(300)]
        rows[0] *= -1 if n > 1 else 1
        words[0] = "gap" if n != 2 else "other"
        rows[1] *= n < 2  # Zeros are a missing word.
        eras[era] = bigalign.from_arrays(words, rows)
    found = bigalign.track(eras, no_align=True, word=["gap", "w1"])
    assert (found.top[0].word, found.top[0].changed_in, found.words) == ("gap", "1960", 299)
    assert [each.word for each in found.asked] == ["gap"]
    assert [[n is None for n in each.neighbors] for each in found.trajectories] == [
        [False, False, True, False, False],
        [False, False, True, True, True],
    ]
    two = bigalign.track([eras["1900"], eras["1980"]])
    assert (two.top[0].word, two.top[0].changed_in) == ("gap", "2")


def test_neighbours_come_from_each_eras_whole_vocabulary(rng):
    things = rng.normal(size=(200, 8))
    eras = [
        Data([f"w{k}" for k in range(200)], things + 0.05 * rng.normal(size=(200, 8)))
        for _ in "abc"
    ]
    eras[2] = Data([*eras[2].words, "new"], np.vstack([eras[2].vectors, eras[2].vectors[7] + 0.01]))
    (found,) = bigalign.track([each.embeddings for each in eras], word="w7").trajectories
    for era, neighbors in zip(eras, found.neighbors, strict=True):
        nearest = np.argsort(-unit(era.vectors) @ era.vectors[7])[1:9]
        assert neighbors == [era.words[n] for n in nearest]
    assert found.neighbors[2][0] == "new" and min(found.similarity) > 0.98
    compared = bigalign.compare(eras[0].embeddings, eras[2].embeddings, word="w7")
    assert compared.trajectories[0].neighbors == found.neighbors[::2]


def test_the_report_keeps_words_as_text_and_each_figure_stands_alone():
    names = [f"w{n}" for n in range(WORDS)]
    names[10], names[40], names[90] = HOSTILE
    series, control = (save_series(n, f"s{n}", p, names) for n, p in enumerate([PLANTED, ()]))
    found = bigalign.track(counted(series), control=control, report="r.html", word="w5")
    page = Path("r.html").read_text()
    Page(page).assert_words_are_text([*HOSTILE, *ERAS, "w5"])
    figures = [b64decode(each) for each in re.findall(r"svg\+xml;base64,([^\"]*)", page)]
    assert len(figures) == page.count("<svg") == 1 + 2 * len(found.trajectories) == 19
    assert {ElementTree.fromstring(each).tag for each in figures} == {
        "{http://www.w3.org/2000/svg}svg"
    }
    steady, moved = found.trajectories[:2]
    assert steady.control_limits[0] is None and page.count('class="band"') == 9 * 4
    assert all(np.less(steady.scores[1:], steady.control_limits[1:]))
    assert any(np.greater(moved.scores[1:], moved.control_limits[1:]))


def test_an_era_that_is_noise_is_refused_by_name(rng):
    series = save_series(1, "real")
    Data([f"w{n}" for n in range(WORDS)], rng.random((WORDS, DIM))).save("bad.zarr")
    done = cli("track -o t.tsv", *series[:3], "bad.zarr")
    assert done.status == 3 and "1940.zarr and bad.zarr" in done.err
    assert listing() == ["bad.zarr", "real"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("word,count\r\n{0}", None),
        ("\ufeff{1}new york 12\n", None),
        ("{2}", None),
        ("{1}oops many\n", "line 1501: 'many' is no count"),
        ("{1}zoo 12.000\n", "'12.000' is no count"),
        ("cat 1\ndog 2\n", "lacks most of the first words"),
        ("cat\ndog\n", "two columns"),
        ("{1}zoo 10000000000000000000\n", "1e+19 is too large a count for 'zoo'"),
        ("w0 0\nw1 0\n", "no count above 0"),
    ],
)
def test_counts_as_people_save_them(text, message):
    series = save_series(1, "real")[:2]
    forms = "w{0},{1}\r\n", "w{0} {1}\n", "{1}\tw{0}\n"
    bodies = ("".join(form.format(*each) for each in enumerate(COUNTS)) for form in forms)
    Path("counts.txt").write_text(text.format(*bodies), newline="")
    done = cli("track -o t.tsv --json", f"{series[0]}#counts=counts.txt", series[1])
    if message:
        assert done.status == 1 and message in done.err
    else:
        assert all(c["least_count"] == COUNTS[int(c["word"][1:])] for c in done.json["top"])


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("real/1900.zarr", 2, "two or more"),
        ("real/1900.zarr real/1920.zarr --control real/1940.zarr", 2, "one embedding for each"),
        ("real/1900.zarr real/1900.zarr", 2, "#name="),
        ("real/1900.zarr real/1920.zarr --word nothing", 1, "'nothing' is in none"),
        ("real/1900.zarr real/1920.zarr --word caf\udce9", 2, "aren't UTF-8"),
        ("real/1900.zarr real/1920.zarr --words nothing", 1, "--word takes a word"),
    ],
)
def test_mistakes(line, status, message):
    save_series(1, "real")
    done = cli(f"track {line} -o t.tsv")
    assert (done.status, message in done.err, listing()) == (status, True, ["real"])


def rewrite_counts(folder, change, eras=ERAS):
    for path in (Path(f"{folder}/{era}.counts") for era in eras):
        path.write_text(change(path.read_text()))


@pytest.mark.parametrize(("in_eras", "in_counts"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_counts_are_found_with_their_accents_in_either_form(in_eras, in_counts):
    names = [normalize(in_eras, f"{'wé'[n % 4 == 0]}{n}") for n in range(WORDS)]
    series = counted(save_series(1, "real", PLANTED, names))[:3]
    expected = bigalign.track(series).to_pandas()
    rewrite_counts("real", lambda text: normalize(in_counts, text))
    found = bigalign.track(series).to_pandas()
    pd.testing.assert_frame_equal(found, expected)
    assert list(found.least_count) == [COUNTS[names.index(word)] for word in found.word]


@pytest.mark.parametrize(("capitals", "status"), [(WORDS // 4, 3), (WORDS, 1)])
def test_counts_in_another_case_need_ignore_case(capitals, status):
    names = [f"{'wW'[n < capitals]}{n}" for n in range(WORDS)]
    series = counted(save_series(1, "real", PLANTED, names))[:3]
    rewrite_counts("real", str.lower)
    done = cli("track -o t.tsv", *series)
    assert (done.status, "--ignore-case" in done.err, listing()) == (status, True, ["real"])
    found = bigalign.track(series, ignore_case=True).to_pandas()
    assert list(found.least_count) == [COUNTS[int(word[1:])] for word in found.word]


@pytest.mark.parametrize("folder", ["real", "control"])
def test_a_word_that_one_eras_counts_lack_is_refused_by_name(folder):
    series, control = (counted(save_series(1, name))[:3] for name in ("real", "control"))
    rewrite_counts(folder, lambda text: re.sub(r"w1400 .*\n", "", text), ["1920"])
    message = rf"missing for 1 word: \S*{folder}/1920.counts lacks 'w1400' of {folder}/1920.zarr"
    with pytest.raises(bigalign.PoorFit, match=message):
        bigalign.track(series, control=control)
    with pytest.warns(bigalign.DataWarning, match=message):
        assert bigalign.track(series, control=control, force=True).words == WORDS


def test_only_the_words_that_are_scored_need_counts(rng):
    things, paths = rng.normal(size=(200, 8)), [f"{era}.zarr" for era in ERAS[:4]]
    for n, path in enumerate(paths):
        words = [f"own{n}", "late" if n else "early", *(f"w{k}" for k in range(198))]
        Data(words, things + 0.05 * rng.normal(size=things.shape)).save(path)
    Path("c.txt").write_text("".join(f"w{k} {500 - k}\n" for k in range(198)))
    series = [f"{paths[0]}#counts=c.txt", *paths[1:]]
    assert bigalign.track(series[:3]).words == 198
    with pytest.raises(bigalign.PoorFit, match=r"1 word: 1920\.zarr has 'late', but no #counts="):
        bigalign.track(series)


def test_a_list_adds_words_to_show_and_warns_of_those_that_no_era_has():
    series = save_series(1, "real")[:3]
    Path("list.txt").write_text("W7\nw5\nnothing\nw7\n")
    done = cli("track --word w5 --words list.txt --ignore-case --report r.html", *series)
    assert re.findall(r"^(\w+) \(damped", done.out, re.M) == ["w5", "w7"]
    assert "list.txt: no era has 'nothing'" in done.err
    with pytest.raises(bigalign.Error, match="no era has 'nothing'"):
        bigalign.track(series, words=["nothing"])


def test_an_era_whose_file_name_is_not_utf8_is_named_with_an_escape():
    first, second = save_series(1, "real")[:2]
    bigalign.convert(second, "second.vec")
    os.rename("second.vec", b"caf\xe9.vec")
    found = bigalign.track([first, os.fsdecode(b"caf\xe9.vec")], "t.tsv", report="r.html")
    assert found.top[0].changed_in == found.eras[1] == r"caf\udce9"
