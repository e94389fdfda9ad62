"""What programs and unfinished stores rely on. A release may add to these, and never take away."""

import inspect
import json
import os
import re
import shutil
from pathlib import Path

import pytest

import bigalign
from tests.support import FIXTURES, cli, related

RELEASED = FIXTURES / "interface.json"
COMMANDS = {
    "align": "a.vec b.vec -o o.zarr",
    "fit": "a.vec b.vec -o m.npz",
    "apply": "m.npz a.vec -o applied.vec",
    "convert": "a.vec -o a.zarr",
    "info": "o.zarr",
    "average": "a.vec b.vec -o mean.vec",
    "update": "a.vec b.vec -o updated.vec --existing blend",
    "pool": "a.vec -o pooled.zarr",
    "neighbors": "a.vec --word wörd1",
    "evaluate": "translation a.vec b.vec --test pairs.txt",
    "compare": "a.vec b.vec",
    "joint": "a.vec b.vec -o j.vec --target-output k.vec --dim 2",
}


def parameters(function):
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        position = "" if each.kind is each.KEYWORD_ONLY else f"{place}:"
        yield position + each.name  # A required parameter may gain a default.
        if each.default is not each.empty:
            yield f"{position}{each.name}={each.default!r}"


def keys(value, path=""):
    for item in value if isinstance(value, list) else []:
        yield from keys(item, path)
    for key, item in value.items() if isinstance(value, dict) else []:
        yield path + key
        yield from keys(item, f"{path}{key}.")


def interface(rng):
    source, target = related(rng)
    source.save("a.vec"), target.save("b.vec")
    Path("pairs.txt").write_text("wörd1 wörd1\nwörd2 wörd2\n", "utf-8")
    found = {"bigalign": dir(bigalign)}
    for name in dir(bigalign):
        public = getattr(bigalign, name)
        if inspect.isfunction(public):
            found[f"{name}()"] = parameters(public)
        else:
            found[name] = [each for each in vars(public) if not each.startswith("_")]
            for method in filter(lambda each: callable(getattr(public, each)), found[name]):
                found[f"{name}.{method}()"] = parameters(getattr(public, method))
    for verb, line in COMMANDS.items():
        found[f"{verb} --help"] = re.findall(r"(?:\n  |, )(--?[a-z-]+)", cli(f"{verb} --help").out)
        found[f"{verb} --json"] = keys(cli(f"{verb} {line} --json").json)
    return {name: set(items) for name, items in found.items()}


def test_names_parameters_flags_and_json_keys_stay(rng):
    current = interface(rng)
    for name, released in json.loads(RELEASED.read_text()).items():
        assert set(released.split()) - current[name] == set(), name


@pytest.mark.parametrize(
    ("line", "recipe"),
    [
        (
            "align new.vec store.zarr",
            "9b7e66eea0c5ebaee9fe42e3453dd30a1abdae79a4b915a8077283690b8a76c4",
        ),
        (
            "align new.vec store.zarr --dictionary pairs.txt --shift --normalize --seed 3"
            " --limit 9",
            "b0de13bee4f181c45348da1caa246f6318efefca1c251440e60bb97f561d3f3e",
        ),
        (
            "apply map.npz store.zarr --dtype float16",
            "456af73acaf859c929f089637eefdfb1b57e09281cb03030d2daee834ceacd55",
        ),
        (
            "update store.zarr new.vec --existing blend --new-weight 2",
            "1d09597cf830d3f1f3e45eeccc17d74dfca642a85ee624426252c523d0214a3e",
        ),
        (
            "average store.zarr new.vec --weights 2,1 --ignore-case",
            "a09374fd8d3d94c45305b80b2d921f56b95b6e730cc524729e0ce12be20bf01c",
        ),
        (
            "joint store.zarr new.vec --target-output b.zarr --dim 1",
            "734e232452f975c97d711d01c0b01af92600c2204fb865230aefd72604b248df",
        ),
    ],
)
def test_a_command_keeps_the_hash_by_which_its_store_resumes(line, recipe):
    shutil.copytree(FIXTURES / "format-1", ".", dirs_exist_ok=True)
    Path("new.vec").write_text("the 0 1 0\naño 0 0 2\n日本 2 -1 0.5\nof 1 2 3\n", "utf-8")
    Path("pairs.txt").write_text("the the\naño año\nof 日本\n", "utf-8")
    os.utime("new.vec", (1e9, 1e9))
    assert cli(f"{line} -o out.zarr").status == 0
    record = json.loads(Path("out.zarr/zarr.json").read_text())["attributes"]["bigalign"]
    assert record["recipe"] == recipe
