import inspect
import subprocess
import sys
import typing
from pathlib import Path

import numpy as np
import pytest

import bigalign
from tests.support import cli, related

ROOT = Path(__file__).parents[2]
VERBS = [name for name in dir(bigalign) if hasattr(getattr(bigalign, name), "__signature__")]


@pytest.mark.parametrize("name", VERBS)
def test_every_option_has_a_type_and_a_line_of_help(name):
    function = getattr(bigalign, name)
    types = typing.get_type_hints(function)
    for parameter in inspect.signature(function).parameters.values():
        assert parameter.kind is not parameter.VAR_KEYWORD
        assert parameter.name in types and f"\n    {parameter.name}: " in function.__doc__
    assert "--" not in function.__doc__
    assert getattr(bigalign, types["return"].__name__) is types["return"]


def test_every_type_inside_a_result_is_exported():
    def ours(annotation):
        if getattr(annotation, "__module__", "").startswith("bigalign"):
            yield annotation
        for inner in typing.get_args(annotation):
            yield from ours(inner)

    classes = [each for name in dir(bigalign) if inspect.isclass(each := getattr(bigalign, name))]
    inside = {t for c in classes for hint in typing.get_type_hints(c).values() for t in ours(hint)}
    assert len(VERBS) >= 13 and bigalign.Moved in inside and inside <= set(classes)


@pytest.mark.slow
def test_mypy_sees_every_option(tmp_path):
    pytest.importorskip("mypy")
    calls = [
        'bigalign.align("a", "b", method="ridge", shift=True).map',
        'bigalign.align("a", "b", methd="ridge")',
        'bigalign.align("a", "b", shift="no")',
        'bigalign.align("a", "b", method="rigde")',
        'bigalign.update("a", "b", existing="merge")',
        'bigalign.fit("a", "b").to_numpy()',
    ]
    (script := tmp_path / "script.py").write_text("\n".join(["import bigalign", *calls]))
    command = [sys.executable, "-m", "mypy", script]  # From ROOT, where lint has filled the cache.
    found = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    lines = {int(line.split(":")[1]) for line in found.splitlines() if ": error:" in line}
    assert lines == {3, 4, 5, 6, 7}, found


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methd": "ridge"}, "align() has no option 'methd'. Did you mean 'method'?"),
        ({"shift": "no"}, "`shift` is 'no'; give True or False."),
        ({"fit_top": 0}, "`fit_top` is 0; give a whole number of at least 1."),
        (
            {"method": "whitened", "shift": True},
            "method='whitened' sets its own offsets. Drop shift=True.",
        ),
    ],
)
def test_python_errors_name_keywords(options, message):
    with pytest.raises(bigalign.UsageError) as caught:
        bigalign.align(np.eye(3), np.eye(3), **options)
    assert str(caught.value) == message


def test_the_command_line_names_flags():
    outcome = cli("fit a b -o m.npz --method whitened --shift")
    assert outcome.err == "error: --method whitened sets its own offsets. Drop --shift.\n"


def test_numpy_takes_embeddings_as_their_vectors(rng):
    data, _ = related(rng)
    np.testing.assert_array_equal(np.asarray(data.embeddings), data.vectors)
    assert np.array(data.embeddings, np.float32).dtype == np.float32


def test_compare_pairs_once(rng):
    source, target = related(rng)
    shared = source.shared_with(target)
    pairs = [(word.upper(), word) for word in shared[20:]] + [(w, w) for w in shared[:20]]
    result = bigalign.compare(source.embeddings, target.embeddings, dictionary=pairs)
    assert result.pairs == 20
    assert sum("can be used" in warning for warning in result.warnings) == 1


def test_words_behave_as_a_list_does(rng):
    words = ["a", "b", "a", "c"]
    embeddings = bigalign.from_arrays(words, rng.normal(size=(4, 2)))
    assert list(embeddings) == words
    for sought in (("a",), ("a", 1), ("c", -1), ("b", 0, 2)):
        assert embeddings.words.index(*sought) == words.index(*sought)
    with pytest.raises(ValueError, match="'c' is not in"):
        embeddings.words.index("c", 0, 3)
