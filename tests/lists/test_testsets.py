"""Similarity and analogy tests as they are published."""

from pathlib import Path

import pytest

import bigalign
from bigalign.lists.testsets import Analogy, Rating, load_analogies, load_similarity
from tests.support import Data

RATINGS = [Rating("sea", "lake", 7.5), Rating("sea", "sky", 3), Rating("oak", "lake", 0.5)]
METADATA = [
    "# A test\n# of words\n#\n# by Ames, Bell, Cole\n# version 2\n# free to use\n# since 2019\n",
    "Name: Waters\nWord pairs: 3\nScale: 0 to 10\nBy: Ames, Bell, Cole\nYear: 2019\nRaters: 12\n",
    "language{0}en\npairs{0}3\n",
    "Name:{0}Waters{0}\nPairs:{0}3{0}\n",
    "rated{0}by{0}students\n\n",
    "3\n",
    "% pairs\t3\n",
]


@pytest.mark.parametrize("heading", ["", "word1{0}word2{0}score\n"])
@pytest.mark.parametrize("mark", "\t,; ")
@pytest.mark.parametrize("metadata", METADATA)
def test_metadata_above_ratings_is_skipped(metadata, mark, heading):
    lines = "".join(f"{r.first}{mark}{r.second}{mark}{r.score}\n" for r in RATINGS)
    Path("t.txt").write_text((metadata + heading).format(mark) + lines)
    assert load_similarity("t.txt") == RATINGS


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("a b 1\nnew york city 2\nc d 3\n", "line 2.*use tabs"),
        ("a,b,1\nc,d,2\nParis, Texas,city,2\ne,f,3\n", "line 3.*quotes"),
        ("a\tb\t1\nc\td\tn/a\ne\tf\t3\n", "line 2.*in place of 'n/a'"),
        ("a\tb\t1\nc\td\ne\tf\t3\n", "line 2.*Complete the line"),
        ("word1,word2,score\n", "holds no ratings"),
        ("a,b,1\nc,d,2\ne f 3\n", "line 3.*with ','"),
        ("left\tright\tvalue\na\tb\t1\nc\td\t2\n", "line 1.*start it with #"),
    ],
)
def test_a_bad_rating_gets_its_own_advice(text, advice):
    Path("t.txt").write_text(text)
    with pytest.raises(bigalign.Error, match=advice) as refusal:
        load_similarity("t.txt")
    assert ("tabs" in str(refusal.value)) == ("tabs" in advice)


@pytest.mark.parametrize("settings", ["column=left+right,score=value", "column=left+right+4"])
def test_the_columns_of_ratings_can_be_named(settings):
    lines = "".join(f"N\t{r.first}\t{r.second}\t{r.score}\n" for r in RATINGS)
    Path("t.tsv").write_text("kind\tleft\tright\tvalue\n" + lines)
    assert load_similarity(f"t.tsv#{settings}") == RATINGS


def test_equal_scores_are_named_as_the_cause_of_no_correlation():
    vectors = Data(list("pqr"), [[1, 0], [1, 0.5], [1, 3]]).embeddings
    with pytest.warns(bigalign.DataWarning, match="2 covered pairs have the same score"):
        found = bigalign.evaluate("similarity", vectors, test=[("p", "q", 1), ("p", "r", 1)])
    assert found.results[0].spearman is None


@pytest.mark.parametrize(
    ("heading", "settings", "section"),
    [
        ("n,category,word1,word2,word3,target\n", "", "gram1"),
        ("n,group,p,q,r,s\n", "#column=p+q+r+s", ""),
        ("", "#column=3+4+5+6", ""),
    ],
)
def test_analogies_beside_other_columns(heading, settings, section):
    Path("t.csv").write_text(f"{heading}0,gram1,oak,oaks,elm,elms\n1,gram1,ash,ashes,fir,firs\n")
    assert load_analogies(f"t.csv{settings}") == [
        Analogy(section, ("oak", "oaks", "elm", "elms")),
        Analogy(section, ("ash", "ashes", "fir", "firs")),
    ]
