import unicodedata
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bigalign
from bigalign.arguments.options import RunOptions
from bigalign.engine.running.memory import Needs
from bigalign.engine.running.run import Run
from bigalign.fitting.pair_rules import PairRule, join_pairs
from bigalign.lists.dictionary import load_dictionary
from bigalign.model.keys import Vocabulary
from tests.support import Data, cli, related

PAIRS = [
    ("perro", "dog"),
    ("perro", "hound"),
    ("año", "year"),
    ("de", "en"),
    ("nan", "NA"),
    ("#", "#"),
]


def read(text, known=("de", "en", "#")):
    """The pairs, for vocabularies that have these of the words at the top."""
    words = Vocabulary("a", "text", None, lambda some: np.isin(some.to_pylist(), known) - 1)
    Path("d.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    found = load_dictionary("d.txt").without_headings(words, words)
    return list(zip(found.source.to_pylist(), found.target.to_pylist(), strict=True))


@given(
    separator=st.sampled_from(["\t", " ", ",", ";", ", ", "   ", " ; "]),
    title=st.sampled_from(
        ["", "Glossary\n\n", "# my own word list\n", "Spanish to English words\n"]
    ),
    heading=st.sampled_from([None, ("source", "target"), ("es", "en"), ("Spanish", "English")]),
    score=st.sampled_from([(), ("0.9",), ("12",)]),
    end=st.sampled_from(["\n", "\r\n", "\r", " \n", "\n\n"]),
    bom=st.sampled_from(["", "\ufeff"]),
    quote=st.sampled_from(["", '"']),
)
def test_as_people_type_them(separator, title, heading, score, end, bom, quote):
    rows = [(*heading, *["score"] * len(score))] if heading else []
    rows += [(*pair, *score) for pair in PAIRS]
    lines = [separator.join(f"{quote}{cell}{quote}" for cell in row) + end for row in rows]
    assert read(bom + title + "".join(lines)) == PAIRS


@pytest.mark.parametrize(
    ("text", "pairs"),
    [
        (
            "nueva york\tnew york\nsí\tyes, indeed\n",
            [("nueva york", "new york"), ("sí", "yes, indeed")],
        ),
        ('a b,"c, d"\ne,f\n', [("a b", "c, d"), ("e", "f")]),
        (
            '" "\n, ,\n; ;\na b\nc d\ne f\n',
            [('"', '"'), (",", ","), (";", ";"), *map(tuple, ("ab", "cd", "ef"))],
        ),
        ("a b 0,9\nc d 0,25\n", [("a", "b"), ("c", "d")]),
        ("a;b;0,9\nc;d;0,25\n", [("a", "b"), ("c", "d")]),
        (",es,en\n0,a,b\n1,c,d\n", [("a", "b"), ("c", "d")]),
        ("score,target,source\n0.5,b,a\n1,d,c\n", [("a", "b"), ("c", "d")]),
        ("1,2\n3,4\n", [("1", "2"), ("3", "4")]),
        ("the\nnew york\nof\n", [("the", "the"), ("new york", "new york"), ("of", "of")]),
    ],
)
def test_phrases_punctuation_and_single_columns(text, pairs):
    assert read(text) == pairs


def test_a_phrase_between_spaces_is_reported_not_guessed():
    with pytest.warns(
        bigalign.DataWarning, match=r"1 line skipped.*tab.*line 2: 'nueva york new york'"
    ):
        assert read("a b\nnueva york new york\nc d\n") == [("a", "b"), ("c", "d")]


@pytest.mark.parametrize(
    ("encoding", "cause"), [("cp1252", "line 2: the text is not UTF-8"), ("utf-16", "UTF-16")]
)
def test_other_encodings_are_named(encoding, cause):
    with pytest.raises(bigalign.Error, match=cause):
        read("a b\naño year\n".encode(encoding))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_late_line_in_another_encoding_is_named(end):
    with pytest.raises(bigalign.Error, match="line 5001: the text is not UTF-8"):
        read((f"uno one{end}" * 5000 + f"ñu gnu{end}").encode("cp1252"))


def test_what_loses_pairs_is_diagnosed(rng):
    source, target = related(rng, overlap=1)
    pairs = [(word, f"x{word}") for word in source.words]
    target.words = [f"x{word}" for word in target.words]
    source.save("a.vec"), target.save("b.vec")

    def fit(listed, options=""):
        Path("d.txt").write_text("".join(f"{a} {b}\n" for a, b in listed))
        return cli(f"fit a.vec b.vec -o m.npz --overwrite --dictionary d.txt {options}")

    assert "120 usable pairs of the dictionary's 121" in fit([*pairs, ("no", "such")]).out
    assert "120 usable" in fit([(unicodedata.normalize("NFD", a), b) for a, b in pairs]).out
    swapped = [pair[::-1] for pair in pairs]
    assert fit(swapped).status == 1 and "look swapped" in fit(swapped).err
    shouted = [(a.upper(), b) for a, b in pairs[20:]] + pairs[:20]
    assert "--ignore-case makes 120 usable" in fit(shouted).err
    assert "120 usable" in fit(shouted, "--ignore-case").out


@pytest.mark.parametrize(("kept", "is_swapped"), [(20, True), (120, False)])
def test_plainly_swapped_columns_are_recorded_on_the_pairing(rng, kept, is_swapped):
    source, target = related(rng, overlap=1)
    pairs = [(word, f"x{word}") for word in source.words]
    target.words = [f"x{word}" for word in target.words]
    listed = load_dictionary([pair[::-1] for pair in pairs] + pairs[:kept])
    run = Run(RunOptions())
    run.connect(), run.make_plan(Needs())
    try:
        tables = (side.embeddings.table for side in (source, target))
        pairing = join_pairs(run, *tables, PairRule(listed))
    finally:
        run.close()
    assert pairing.count == kept
    assert ("Put the source's words first" in str(pairing.swapped)) == is_swapped


@pytest.mark.parametrize(("first", "heading"), [("de", ""), ("uno", "de from\n")])
def test_a_line_of_known_words_is_a_pair_and_no_heading(rng, first, heading):
    ours, theirs = [first, *(f"s{n}" for n in range(29))], ["from", *(f"t{n}" for n in range(29))]
    rows = rng.normal(size=(30, 4))
    Data(ours, rows).save("a.vec"), Data(theirs, rows).save("b.vec")
    lines = (f"{a} {b}\n" for a, b in zip(ours, theirs, strict=True))
    Path("d.txt").write_text(heading + "".join(lines))
    said = cli("fit a.vec b.vec -o m.npz --dictionary d.txt --json").json
    assert (said["pairs"], said["dictionary_pairs"]) == (30, 30)
    (result,) = bigalign.evaluate("translation", "a.vec", "b.vec", test="d.txt").results
    assert (result.items, result.covered) == (30, 30)


def test_three_bars_separate_a_pair():
    assert read("a ||| b\nnueva york ||| new york\n") == [("a", "b"), ("nueva york", "new york")]


def test_a_quoted_cell_may_span_lines():
    text = "es,en,note\n" + 'uno,one,"first\nsecond"\n' * 20_000 + "dos,,x\n"
    with pytest.warns(bigalign.DataWarning, match="line 40002"):
        assert read(text) == [("uno", "one")] * 20_000


@pytest.mark.parametrize("text", ["a\tb\tx\nc\td\ty\ne\tf\tz\n", "a,b\nc,d,x\ne,f\n"])
def test_a_third_word_is_never_dropped_unasked(text):
    with pytest.raises(bigalign.Error, match=r"#column=1\+2"):
        read(text)
    assert load_dictionary("d.txt#column=1+2").target.to_pylist() == ["b", "d", "f"]


@pytest.mark.parametrize("line", ["nueva york\t", "nueva york", "nueva,york", "\tnew york"])
def test_a_phrase_without_its_translation_is_no_pair(line):
    rows = "".join(f"s{n}\tt{n}\n" for n in range(5))
    with pytest.warns(bigalign.DataWarning, match="1 line skipped.*line 6"):
        assert read(f"{rows}{line}\n{rows}") == [(f"s{n}", f"t{n}") for n in range(5)] * 2


def test_many_lines_with_another_separator_are_refused_but_empty_cells_are_not():
    rows = "".join(f"s{n}\tt{n}\n" for n in range(6))
    with pytest.raises(bigalign.Error, match="line 8: 'nueva york' lacks the file's separator"):
        read(rows + "el mar\tthe sea\n" + "nueva york\n" * 4)
    with pytest.warns(bigalign.DataWarning, match="4 lines skipped"):
        assert len(read(rows + "nueva york\t\n" * 4)) == 6
