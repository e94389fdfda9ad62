"""Suggestions for unknown words."""

import pytest

from tests.support import Data, cli, shrunk

WORDS = ["cart", *(f"filler{n}" for n in range(200)), "cat", "Zürich", "necessarily", "c.t"]


@pytest.mark.parametrize(
    ("typed", "suggested"),
    [
        ("cta", " (did you mean 'cat'?)"),
        ("caat", " (did you mean 'cart' or 'cat'?)"),
        ("ZURICH", " (did you mean 'Zürich'?)"),
        ("neccesarily", " (did you mean 'necessarily'?)"),
        ("dog", ""),
    ],
)
def test_the_closest_spellings_are_suggested(rng, typed, suggested):
    with shrunk():
        Data(WORDS, rng.normal(size=(len(WORDS), 4))).save("a.zarr")
        said = cli(f"neighbors a.zarr --word {typed}").err
    assert f"'{typed}'{suggested}" in said and ("did you mean" in said) == bool(suggested)
