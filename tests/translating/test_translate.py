import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

import bigalign
from bigalign.searching import searcher
from bigalign.translating.translator import Translator
from tests.support import Data, cli, listing, rotation, unit


def best(source, target, words, **options):
    return bigalign.translate(source, target, words=list(words), **options).to_pandas()


def are_right(found, answers):
    return found.translation.str.lower() == [each.lower() for each in answers.values()]


def precision_by_cosine(sample):
    nearest = (unit(sample.es.rows_of(sample.test)) @ unit(sample.en.vectors).T).argmax(axis=1)
    found = [sample.en.words[row].lower() for row in nearest]
    return np.mean(np.array(found) == [each.lower() for each in sample.test.values()])


def test_unseen_words_are_translated_and_the_confident_ones_are_right(sample):
    found = best(*sample.stores, sample.test)
    is_right, is_sure = are_right(found, sample.test), found.confidence >= 0.9
    assert list(found.word) == list(sample.test)
    assert is_right.mean() >= precision_by_cosine(sample)
    assert is_sure.mean() > 0.4 and is_right[is_sure].mean() > 0.9


def test_a_word_whose_translation_is_missing_gets_little_confidence(sample):
    gone = {each.lower() for each in sample.test.values()}
    kept = [word for word in sample.en.words if word.lower() not in gone]
    lacking = Data(kept, sample.en.rows_of(kept)).embeddings
    assert (best(sample.stores[0], lacking, sample.test).confidence >= 0.9).mean() <= 0.1


def test_junk_gets_little_confidence(sample, rng):
    junk = [f"x{n}q" for n in range(100)]
    rows = rng.permuted(sample.es.vectors[-100:], axis=1)
    source = Data(sample.es.words + junk, np.vstack([sample.es.vectors, rows]))
    assert best(source.embeddings, sample.stores[1], junk).confidence.mean() < 0.15


def test_files_in_alphabetical_order_do_about_as_well(sample):
    sides = [Data(w := sorted(e.words), e.rows_of(w)).embeddings for e in (sample.es, sample.en)]
    found, usual = (best(*each, sample.test) for each in (sides, sample.stores))
    assert are_right(found, sample.test).mean() >= are_right(usual, sample.test).mean() - 0.04
    assert abs(found.confidence.mean() - usual.confidence.mean()) < 0.1


def test_candidates_come_best_first_and_differ_by_more_than_case(sample):
    found = best(*sample.stores, ["agua", "casa"], k=5)
    for _, own in found.groupby("word"):
        assert own.translation.str.lower().nunique() == 5
        assert own.confidence.is_monotonic_decreasing and own.confidence.between(0, 1).all()
    kept = best(*sample.stores, ["agua", "casa"], k=5, min_confidence=0.3)
    pd.testing.assert_frame_equal(kept, found[found.confidence >= 0.3].reset_index(drop=True))
    assert 0 < len(kept) < 10


def test_a_stopped_lexicon_resumes_and_agrees_with_single_words(sample, monkeypatch):
    es, en = sample.stores
    bigalign.translate(es, en, "whole.tsv", all=True)
    monkeypatch.setattr(searcher, "_RESULTS_BYTES", 2_000_000)
    ranked, starts = Translator.ranked, []

    def stopping(self, rows, start=0):
        starts.append(start)
        for batch in ranked(self, rows, start):
            yield batch
            if start == 0:
                raise KeyboardInterrupt

    monkeypatch.setattr(Translator, "ranked", stopping)
    line = f"translate {es} {en} --all -o out.tsv"
    assert cli(line).status == 130 and "out.tsv" not in listing()
    assert cli(line).status == 0 and 0 < starts[1] < 4500
    whole, resumed = (
        pd.read_csv(name, sep="\t", names=["word", "translation", "confidence"], index_col=0)
        for name in ("whole.tsv", "out.tsv")
    )
    pd.testing.assert_frame_equal(resumed, whole, atol=2e-3)
    monkeypatch.undo()
    few = best(es, en, sample.test).set_index("word")
    pd.testing.assert_frame_equal(
        whole.loc[few.index], few, atol=2e-3, check_index_type=False, check_dtype=False
    )


def test_the_summary_counts_the_pairs_that_were_kept(sample):
    done = cli("translate --all --min-confidence 0.9 -o sure.tsv", *sample.stores)
    with open("sure.tsv", "rb") as file:
        kept = len(file.readlines())
    assert 0 < kept < 4500 and f"{kept:,} pairs, from translating 4,500 words" in done.out


def test_a_lexicon_serves_as_a_dictionary(sample):
    bigalign.translate(*sample.stores, "sure.tsv", all=True, min_confidence=0.9)
    lines = len(Path("sure.tsv").read_text("utf-8").splitlines())
    assert bigalign.fit(*sample.stores, dictionary="sure.tsv").pairs == lines > 1000


@pytest.mark.slow
def test_a_cluster_gives_the_same_lexicon(sample):
    shutil.copytree(sample.folder, ".", dirs_exist_ok=True)
    local = bigalign.translate("es.zarr", "en.zarr", all=True).to_pandas()
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster:
        far = bigalign.translate(
            "es.zarr", "en.zarr", all=True, scheduler=cluster.scheduler_address
        )
    pd.testing.assert_frame_equal(far.to_pandas(), local, atol=1e-3)


def test_languages_that_are_not_aligned_are_refused(sample, rng):
    dim = sample.es.vectors.shape[1]
    turned = Data([f"¡{w}" for w in sample.es.words], sample.es.vectors @ rotation(rng, dim, dim))
    with pytest.raises(bigalign.PoorFit) as refusal:
        bigalign.translate(turned.embeddings, sample.stores[1], word="¡agua")
    assert refusal.value.check == "dead-map"


def test_evaluate_scores_what_translate_gives(sample):
    Path("test.txt").write_text("".join(f"{a} {b}\n" for a, b in sample.test.items()), "utf-8")
    es, en = sample.stores
    line = f"evaluate translation {es} {en} --test test.txt --retrieval translate --ignore-case"
    (score,) = cli(line, "--json").json["results"]
    found = best(es, en, sample.test, ignore_case=True)
    is_right, is_sure = are_right(found, sample.test), found.confidence >= 0.9
    expected = is_right.mean(), found.confidence.mean(), is_sure.mean(), is_right[is_sure].mean()
    names = "mean_confidence", "confident_share", "confident_precision"
    assert (score["precision_at"]["1"], *map(score.get, names)) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("translate {0} {1}", "--all"),
        ("translate {0} --word agua", "Name a TARGET"),
        ("translate {0} {1} --from es --word agua", "folder of unify"),
        ("evaluate translation {0} --test t --retrieval translate", "with a TARGET"),
    ],
)
def test_wrong_usage_is_explained(sample, line, advice):
    done = cli(line.format(*sample.stores))
    assert done.status == 2 and advice in done.err
