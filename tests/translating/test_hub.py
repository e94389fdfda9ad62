"""A folder of `unify` as one thing. "French" is Spanish again, turned and spelt otherwise."""

from pathlib import Path

import numpy as np
import pytest

import bigalign
from tests.support import Data, cli, listing, rotation, unit


def french(word):
    return f"{word[::-1]}é"


@pytest.fixture(scope="module")
def folder(sample, tmp_path_factory):
    folder, dim = tmp_path_factory.mktemp("languages"), sample.es.vectors.shape[1]
    turned = sample.es.vectors @ rotation(np.random.default_rng(0), dim, dim)
    Data(list(map(french, sample.es.words)), turned).save(folder / "fr.zarr")
    lists = {"es-en": sample.train, "fr-es": [(french(w), w) for w in sample.es.words[:3000]]}
    for name, pairs in lists.items():
        (folder / f"{name}.txt").write_text("".join(f"{a}\t{b}\n" for a, b in pairs), "utf-8")
    return folder


def inputs(sample, folder, to="to=es,"):
    es, en = sample.stores
    return f"{en} {es}#dictionary={folder}/es-en.txt {folder}/fr.zarr#{to}dictionary={folder}/fr-es.txt"


@pytest.fixture(scope="module")
def hub(sample, folder):
    assert cli(f"unify {inputs(sample, folder)} -o {folder}/hub").status == 0
    return folder / "hub"


def assert_french_is_spanish(hub):
    es, fr = (unit(bigalign.open(f"{hub}/{name}.zarr").to_numpy()) for name in ("es", "fr"))
    np.testing.assert_allclose(fr, es, atol=1e-3)


def test_a_dictionary_may_lead_to_another_member(hub):
    assert_french_is_spanish(hub)


def test_a_language_may_be_added_through_another_member(sample, folder):
    *first, last = inputs(sample, folder).split()
    assert cli("unify -o hub", *first).status == cli(f"unify {last} --add -o hub").status == 0
    assert_french_is_spanish("hub")


def test_such_a_dictionary_without_its_setting_is_refused(sample, folder):
    done = cli(f"unify {inputs(sample, folder, '')} -o hub --json")
    assert (done.status, done.json["check"]) == (3, "other-language")
    assert "to=es" in done.json["error"] and not list(Path().glob("hub/*.zarr"))


@pytest.mark.parametrize(("to", "cause"), [("de", "no such input"), ("fr", "circle")])
def test_a_route_that_leads_nowhere_is_wrong_usage(sample, folder, to, cause):
    done = cli(f"unify {inputs(sample, folder, f'to={to},')} -o hub")
    assert done.status == 2 and cause in done.err and listing() == []


def test_a_word_is_translated_into_every_other_language(hub):
    lines = cli(f"translate {hub} --from es --word agua").out.splitlines()
    assert [line.split("\t")[:3] for line in lines] == [
        ["en", "agua", "water"],
        ["fr", "agua", french("agua")],
    ]


def test_a_lexicon_goes_into_the_named_languages(sample, hub):
    found = bigalign.translate(hub, from_="es", to="fr", all=True).to_pandas()
    assert list(found.columns) == ["language", "word", "translation", "confidence"]
    assert set(found.language) == {"fr"} and list(found.word) == sample.es.words
    assert (found.translation.str.lower() == found.word.map(french).str.lower()).mean() > 0.97


@pytest.mark.parametrize("flags", ["", "--from de", "--from es --to de"])
def test_an_unknown_language_is_told_the_known_ones(hub, flags):
    done = cli(f"translate {hub} --word agua {flags}")
    assert done.status == 2 and "en, es, fr" in done.err


def test_info_describes_the_folder(hub):
    shown = cli(f"info {hub} --verify --json").json
    assert (shown["rows"], shown["details"]["hub"]) == (13_500, "en")
    assert shown["details"]["members"] == {"en": 4500, "es": 4500, "fr": 4500}


def test_convert_writes_it_as_one_file(hub):
    whole = bigalign.convert(hub, "all.parquet")
    members = {name: bigalign.open(hub / f"{name}.zarr") for name in ("en", "es", "fr")}
    assert list(whole.words) == [f"{name}:{w}" for name, e in members.items() for w in e.words]
    np.testing.assert_array_equal(
        whole.to_numpy(), np.vstack([e.to_numpy() for e in members.values()])
    )
