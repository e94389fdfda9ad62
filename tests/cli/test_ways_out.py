"""Every setting that an error proposes leads on: to a result, or to another cause."""

import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from safetensors.numpy import save_file

from bigalign.files.input_file import SETTINGS
from tests.support import Data, cli

WORDS = ["oak", "elm", "ash", "fir"]
ROWS = np.array([[0.5, 1.5, 2.5], [1.5, 0.25, -1.5], [-2.5, 0.5, 0.75], [0.25, -1.5, 0.5]], "f4")
VEC = "".join(f"{w} {a} {b} {c}\n" for w, (a, b, c) in zip(WORDS, ROWS, strict=True))
TEXTS = {
    "a.vec": VEC,
    "b.vec": VEC,
    "marked.vec": re.sub(r"(?m)^(\w+)", r"\1:", VEC),
    "whole.txt": "7 1 2\n3 4 5\n9 0 6\n8 2 2\n",
    "whole.csv": "7,1,2\n3,4,5\n9,0,6\n8,2,2\n",
    "bare.txt": re.sub(r"(?m)^\w+ ", "", VEC),
    "bare.words.txt": "\n".join(WORDS),
    "two.csv": "name,kind,d0,d1\noak,x,0.5,1.5\nelm,y,2.5,0.5\n",
    "lists.csv": 'id,p,q\noak,"[0.5,1.5]","[1.5,2.5]"\nelm,"[2.5,0.5]","[0.5,0.5]"\n',
    "counting.csv": "oak,0,1,2\nelm,0.5,1.5,2.5\nash,1.5,0.5,2.5\n",
    "ending.csv": "oak 90.5,0.5,1.5\nelm 80.5,1.5,0.5\nash 70.5,0.5,0.5\n",
    "broken.csv": 'word,d0,d1\n"oak\nelm",0.5,1.5\nash,1.5,0.5\n',
    "gaps.csv": ",d0,d1\n" + "".join(f"{n},0.5,1.5\n" for n in [*range(99), 200]),
    "two.jsonl": '{"a": "x", "b": "y", "v": [0.5, 1.5]}\n{"a": "z", "b": "w", "v": [1.5, 0.5]}\n',
    "w.txt": "\n".join(WORDS),
    "headed.txt": "\n".join(["word", *WORDS]),
    "counted.txt": "oak 9\nelm 9\nash 2\nfir 1\n",
    "shuffled.tsv": "fir\t3\noak\t0\nash\t2\nelm\t1\n",
    "own.npy.words.txt": "fir\t3\noak\t0\nash\t2\nelm\t1\n",
    "split.csv": "oak\nelm,old\nash\nfir\n",
    "pairs.tsv": "oak\telm\nelm\tash\nash\tfir\nfir\toak\n",
    "three.tsv": "oak\toak\telm\nelm\telm\tash\nash\tash\tfir\nfir\tfir\toak\n",
    "ragged.tsv": "oak\toak\nelm\telm\tash\nash\tash\nfir\tfir\n",
    "tagged.tsv": "oak\tN\t90\nelm\tN\t70\nash\tV\t20\nfir\tN\t10\n",
    "scores.tsv": "oak\telm\t1.5\t2.5\nelm\tash\t2.5\t0.5\nash\tfir\t0.5\t1.5\n",
    "five.csv": "plural,oak,elm,ash,fir\nplural,elm,oak,fir,ash\n",
}
# `{}` is where a user would append a setting.
DEAD_ENDS = [
    *(f"info {name}{{}}" for name in TEXTS if re.match(r"marked|whole|bare.txt|two|lists", name)),
    *(f"info {name}.csv{{}}" for name in ("counting", "ending", "broken", "gaps")),
    *(f"info {name}{{}}" for name in ("two.parquet", "floats.parquet", "two.safetensors")),
    *(f"info {name}{{}}" for name in ("two.zip", "two.zarr", "bits.npy")),
    "info two.csv#limit=1{}",
    "info two.csv#key=id{}",
    "info two.parquet#vector=p{}",
    "info two.csv#key=name,vector=e*{}",
    "info own.npy#words=own.npy.words.txt{}",
    *(f"info m.npy#words={name}{{}}" for name in ("counted.txt", "shuffled.tsv", "pairs.tsv")),
    "info m.npy#words=counted.txt,limit=2{}",
    "info m.npy#words=pairs.tsv,column=9{}",
    "info m.npy#words=lists.zip{}",
    "info m.npy#words=tagged.tsv,column=1,order=3{}",
    "convert bare.txt#words=headed.txt{} --limit 2 -o out.vec",
    "convert m.npy{} --only w.txt -o out.vec",
    "pool m.npy{} -o out.vec",
    *(f"convert a.vec --only {name}{{}} -o out.vec" for name in ("pairs.tsv", "counted.txt")),
    "convert a.vec --only split.csv{} -o out.vec",
    "neighbors a.vec --words pairs.tsv{}",
    *(
        f"evaluate translation a.vec --test {n}{{}}"
        for n in ("three.tsv", "ragged.tsv", "lists.zip")
    ),
    "evaluate similarity a.vec --test scores.tsv{}",
    "evaluate similarity a.vec --test scores.tsv#column=1,score=3{}",
    "evaluate analogy a.vec --test five.csv{}",
    "evaluate analogy a.vec --test five.csv#column=2+3{}",
    "unify a.vec b.vec#dictionary=three.tsv{} -o hub",
    "unify a.vec b.vec#dictionary=three.tsv,name=b{} -o hub",
    "unify a.vec b.vec#dictionary=lists.zip{} -o hub",
    "unify a.vec two.csv#dictionary=pairs.tsv{} -o hub",
    "track a.vec#counts=counted.txt b.vec#counts=tagged.tsv{}",
    "track a.vec#counts=counted.txt b.vec#counts=tagged.tsv,column=1+2{}",
]
# Settings that would have no effect.
MISPLACED = [
    *(
        f"info a.vec#{setting}=1"
        for setting in SETTINGS
        if setting not in ("key", "limit", "words")
    ),
    *(f"info {name}" for name in ("a.vec#key=word", "a.vec#key=", "a.vec#words=w.txt")),
    *(f"info {name}" for name in ("m.npy#key=1", "m.npy#vector=v", "m.npy#column=1")),
    *(f"info a.zarr#{setting}" for setting in ("vector=v", "member=a", "version=1", "order=1")),
    *(f"info {name}" for name in ("a.bin#key=1", "m.npy#bytes=numbers", "two.csv#column=name")),
    "info map.npz#key=id",
    "apply map.npz#version=1 a.vec -o out.vec",
    "convert a.vec --only w.txt#key=id -o out.vec",
    "convert a.vec --only w.txt#order=1 -o out.vec",
    "neighbors a.vec --words w.txt#limit=2",
    "update a.vec --remove w.txt#key=id --existing keep -o out.vec",
    "evaluate translation a.vec --test pairs.tsv#score=1",
    "evaluate similarity a.vec --test scores.tsv#limit=2",
    "evaluate analogy a.vec --test five.csv#score=1",
    "unify a.vec b.vec#column=1+2,dictionary=pairs.tsv -o hub",
    "track a.vec b.vec#to=a",
]


@pytest.fixture(autouse=True)
def files(in_empty_folder):
    for name, text in TEXTS.items():
        Path(name).write_text(text)
    for name in ("m.npy", "own.npy"):
        np.save(name, ROWS)
    np.save("bits.npy", np.random.default_rng(0).integers(0, 256, (300, 64), "u1"))
    save_file({"p": ROWS, "q": ROWS}, "two.safetensors")
    pd.DataFrame({"a": WORDS, "b": WORDS, "p": [*ROWS], "q": [*ROWS]}).to_parquet("two.parquet")
    pd.DataFrame({"id": WORDS, "x": ROWS[:, 0], "y": ROWS[:, 1]}).to_parquet("floats.parquet")
    for name, members in {
        "two.zip": ["a.vec", "b.vec"],
        "lists.zip": ["w.txt", "pairs.tsv"],
    }.items():
        with zipfile.ZipFile(name, "w") as archive:
            for member in members:
                archive.write(member)


def prepare(line):
    """Write the files that take longer, if the command needs them."""
    if "two.zarr" in line:
        group = zarr.open_group("two.zarr", mode="w")
        group["p"], group["q"] = ROWS, ROWS
    for name in re.findall(r"\ba\.(?:zarr|bin)", line):
        Data(WORDS, ROWS).save(name)
    if "map.npz" in line:
        assert cli("fit a.vec b.vec -o map.npz --force").status == 0


def error_of(line):
    done = cli(line, *["--overwrite"] * (" -o " in line))
    return done.err.rpartition("error: ")[2].strip() if done.status else None


def cause(message):
    """The first sentence, less the settings in the file's name."""
    return re.sub(r"#\S+", "", re.split(r"\. (?=[A-Z])", message)[0])


def without(line, setting):
    line = re.sub(rf"#{setting}=[^,#\s{{]*,", "#", line)
    return re.sub(rf"[#,]{setting}=[^,#\s{{]*", "", line)


def ways_out(line, message):
    """Yield the command as each piece of advice in the message would have it."""
    advice = re.split(r"\. (?=[A-Z])", message, maxsplit=1)[-1]
    names = re.findall(r"'([^']*)'", advice.partition("one of")[2])
    for drop, mark, setting, value in re.findall(r"(Drop )?([#,])(\w+)=([^\s,;]*)", advice):
        value, rest = value.rstrip("."), without(line, setting)
        if drop:
            yield rest
            continue
        for each in {"NAME": names, "FILE": ["w.txt"]}.get(value, [value]):
            has_settings = re.search(r"#\S*\{\}", rest)
            assert has_settings or mark == "#", f"{message} proposes a comma after a bare path"
            yield rest.replace("{}", f"{mark}{setting}={each}{{}}")


def follow(line, causes=()):
    """Follow every way out to its end, and return how many of them end in a result."""
    if (message := error_of(line.format(""))) is None:
        return 1
    assert cause(message) not in causes, f"{line} fails as before: {message}"
    return sum(follow(way, (*causes, cause(message))) for way in ways_out(line, message))


@pytest.mark.parametrize("line", DEAD_ENDS)
@pytest.mark.slow
def test_every_setting_that_an_error_proposes_leads_on(line):
    prepare(line)
    line += " --force" * line.startswith(("unify", "track"))  # Four words are too few to fit.
    assert error_of(line.format("")) is not None
    assert follow(line) > 0, error_of(line.format(""))


@pytest.mark.parametrize("line", MISPLACED)
def test_a_misplaced_setting_is_refused_by_name(line):
    prepare(line)
    setting = re.search(r"#(\w+)=", line)[1]
    message = error_of(line)
    assert f"Drop #{setting}=" in message
    assert cause(error_of(without(line, setting)) or "") != cause(message)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.vec#keys=1", "unknown setting 'keys'"),
        ("m.npy#words=w.txt#colum=1", "unknown setting 'colum'"),
        ("two.csv#key=name,key=kind", "#key= is given twice"),
        ("two.csv,key=name", "PATH#name=value,name=value"),
        ("two.csv#key", "PATH#name=value,name=value"),
    ],
)
def test_a_misspelt_setting_is_refused(name, message):
    assert message in error_of(f"info {name}")


def test_the_label_of_a_list_beside_a_matrix_takes_the_settings_proposed():
    assert error_of("info own.npy").startswith("own.npy#words=own.npy.words.txt: ")
