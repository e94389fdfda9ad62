"""The manual's commands and snippets run, on the example data, and give what NumPy gives."""

import csv
import re
import shutil
import subprocess
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from scipy.stats import spearmanr

import bigalign
from bigalign.files.input_file import SETTINGS
from bigalign.fitting.methods.catalogue import METHODS
from tests.support import (
    ROOT,
    Data,
    aligned_by_numpy,
    assert_holds,
    cli,
    reference_fit,
    rotation,
    unit,
)

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
WITH_EXAMPLES = [
    page
    for page in PAGES
    for blocks in [BLOCK.findall(page.read_text())]
    if any(kind == "python" or re.search("^bigalign ", text, re.M) for kind, text in blocks)
]
YEARS = ["1790", "1880", "1940", "1980"]
RATINGS = [("dog", "cat", 8), ("dog", "car", 2), ("man", "woman", 7)]


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    folder, data = tmp_path_factory.mktemp("downloads"), ROOT / "examples/data"
    for language in ("es", "en"):
        shutil.copy(data / f"{language}.vec.gz", folder / f"cc.{language}.300.vec.gz")
    for name in ("es-en.txt", "es-en.test.txt"):
        shutil.copy(data / "es-en.txt", folder / name)
    english = bigalign.open(data / "en.vec.gz")
    words, vectors = list(english.words), english.to_numpy()
    bigalign.convert(bigalign.from_arrays(words[:4000], vectors[:4000, :80]), folder / "old.vec")
    bigalign.convert(bigalign.from_arrays(words[50:], vectors[50:, 10:90]), folder / "new.vec")
    (folder / "ratings.tsv").write_text("".join(f"{a}\t{b}\t{n}\n" for a, b, n in RATINGS))
    rows = np.random.default_rng(0).normal(size=(2010, 8)).astype(np.float32)
    items = pd.DataFrame({"id": range(2000), "factors": list(rows[:2000]), "price": 1.5})
    items.to_parquet(folder / "items.parquet")
    rows[1500:1503] += 0.5
    monday = pd.DataFrame({"id": range(1000, 2010), "factors": list(rows[1000:, ::-1])})
    monday.to_parquet(folder / "monday.parquet")
    spanish, pairs = load(data / "es.vec.gz"), (data / "es-en.txt").read_text("utf-8").splitlines()
    rng = np.random.default_rng(0)
    for language in ("fr", "pl"):  # Spanish again, turned and spelt otherwise.
        turned = spanish.vectors @ rotation(rng, 300, 300)
        spelt = [f"{language}:{word}" for word in spanish.words]
        Data(spelt, turned).save(folder / f"cc.{language}.300.vec.gz", digits=4)
        (folder / f"{language}-en.txt").write_text(
            "".join(f"{language}:{p}\n" for p in pairs), "utf-8"
        )
    for series, year in product(("eras", "control"), YEARS):
        era = Data(["energy", *words[1:600]], vectors[:600, :30] + rng.normal(size=(600, 30)))
        era.vectors[0] *= -1 if (series, year) >= ("eras", "1940") else 1
        (folder / series).mkdir(exist_ok=True)
        era.save(folder / series / f"{year}.bin")
        counts = (f"{word} {1000 - n}\n" for n, word in enumerate(era.words))
        (folder / series / f"{year}.counts").write_text("".join(counts), "utf-8")
    (folder / "withdrawn.txt").write_text("3\n5\n")
    return folder


def load(path):
    embeddings = bigalign.open(path)
    return Data(list(embeddings.words), embeddings.to_numpy().astype(float))


def moved(data, mapping, side="source"):
    return Data(data.words, mapping.transform(data.vectors, side=side))


def cosines(source, target):
    return unit(source.vectors) @ unit(target.vectors).T


def result_rows(text):
    """As docs/searching.md says that words are written."""
    rows = csv.reader(text.splitlines(), delimiter="\t")
    return [[re.sub(r"^'(?='*[-=+@].)", "", cell) for cell in row] for row in rows]


def assert_neighbors(lines, source, target, scores, words, k):
    """That the lines are each word's k best by `scores`, which is source rows by target rows."""
    expected = [
        (word, target.words[column], pytest.approx(row[column], abs=1e-4))
        for word, row in zip(words, scores[list(map(source.words.index, words))], strict=True)
        for column in np.argsort(-row)[:k]
    ]
    found = result_rows(lines)
    assert [(word, other, float(score)) for word, other, score in found] == expected


def dictionary():
    return [line.split() for line in Path("es-en.txt").read_text("utf-8").splitlines()]


def assert_spanish_in_english():
    es, en = load("cc.es.300.vec.gz"), load("cc.en.300.vec.gz")
    left, right = zip(*dictionary(), strict=True)
    move, _, _ = reference_fit(es.rows_of(left), en.rows_of(right))
    aligned = Data(es.words, move(es.vectors))
    assert_holds("es-in-en.vec.gz", aligned, atol=2e-3)
    return es, en, aligned


def cells(text):
    return [line.split("\t") for line in text.splitlines()]


def assert_lexicon(rows, least):
    """That rows of word, translation and confidence give the dictionary's words rightly."""
    found = {word: translation.lower() for word, translation, _ in rows}
    assert np.mean([found.get(word) == english.lower() for word, english in dictionary()]) > least
    assert all(0 <= float(confidence) <= 1 for *_, confidence in rows)


def check_translating(printed, variables):
    shown = re.search("```console\n(.*?)```", (ROOT / "docs/translating.md").read_text(), re.S)[1]
    assert [(a, b, pytest.approx(float(c), abs=0.01)) for a, b, c in cells(shown)] == [
        (a, b, float(c)) for a, b, c in cells(printed("--word perro"))
    ]
    assert_lexicon(rows := result_rows(Path("es-en.tsv").read_text("utf-8")), 0.5)
    assert min(float(confidence) for *_, confidence in rows) >= 0.9


def check_readme(printed, variables):
    es, en = load("cc.es.300.vec.gz"), load("cc.en.300.vec.gz")
    options = {"dictionary": "es-en.txt", "method": "auto", "fixed_target": True}
    mapping = bigalign.fit("cc.es.300.vec.gz", "cc.en.300.vec.gz", **options)
    assert_holds("es-in-en.vec.gz", aligned := moved(es, mapping), atol=2e-3)
    nearest = en.words[cosines(aligned, en)[es.words.index("perro")].argmax()]
    assert cells(printed("translate"))[0][:2] == ["perro", nearest] == ["perro", "dog"]
    expected = aligned_by_numpy(load("new.vec"), load("old.vec"))
    np.testing.assert_allclose(variables["vectors"], expected.vectors, atol=1e-3)


def check_tutorial(printed, variables):
    es, en, _ = assert_spanish_in_english()
    assert_holds("es.zarr", es), assert_holds("en.zarr", en)
    mapping = bigalign.Map.load("es-en.npz")
    np.testing.assert_allclose(variables["mapping"].matrix, mapping.matrix, atol=1e-4)
    es, en = moved(es, mapping), moved(en, mapping, "target")
    assert_holds("es-shared.zarr", es, atol=1e-4), assert_holds("en-shared.zarr", en, atol=1e-4)

    assert_neighbors(printed("neighbors en-shared.zarr"), en, es, cosines(en, es), ["dog"], 5)
    assert cells(printed("--word perro"))[0][:2] == ["perro", "dog"]
    assert_lexicon(rows := result_rows(Path("es-en.tsv").read_text("utf-8")), 0.9)
    assert [word for word, _, _ in rows] == es.words
    assert re.match(
        r"es-en.test.txt: P@1 9\d.*\(583 of 583\)\n  Mean confidence", printed("evaluate")
    )


def check_searching(printed, variables):
    old, new = load("old.vec"), load("new.vec")
    within = cosines(old, old)
    np.fill_diagonal(within, -np.inf)
    assert_neighbors(printed("neighbors"), old, old, within, ["king", "water"], 3)

    first, second, ratings = zip(*RATINGS, strict=True)
    aligned = aligned_by_numpy(old, new)
    rho = spearmanr((unit(aligned.rows_of(first)) * unit(new.rows_of(second))).sum(1), ratings)[0]
    assert printed("evaluate").startswith("A cross test")
    assert (
        printed("evaluate").partition("\n")[2]
        == f"ratings.tsv: Spearman {rho:.3f}; coverage 100.0% (3 of 3)\n"
    )

    _, *lines = result_rows(Path("drift.tsv").read_text("utf-8"))
    words, table = [line[0] for line in lines], np.array([line[1:5] for line in lines], float)
    assert sorted(words) == sorted(new.shared_with(old))
    source, target = aligned_by_numpy(new, old).rows_of(words), old.rows_of(words)
    distances = 1 - (unit(source) * unit(target)).sum(1)
    rows = ([side.words.index(word) for word in words] for side in (new, old))
    expected = np.column_stack([distances, np.linalg.norm(source - target, axis=1), *rows])
    np.testing.assert_allclose(table, expected, atol=1e-3)
    assert (np.diff(table[:, 0]) <= 0).all()
    summary = f"Mean cosine {1 - distances.mean():.3f} over {len(words):,} pairs"
    assert summary in printed("compare") and summary in Path("report.html").read_text("utf-8")


def check_ensembles(printed, variables):
    old, new = load("old.vec"), load("new.vec")
    words = list(dict.fromkeys(old.words + new.words))
    in_old, in_new = slice(len(old.words)), list(map(words.index, new.words))
    sums, weights = np.zeros((len(words), old.vectors.shape[1])), np.zeros((len(words), 1))
    for rows, data, weight in ((in_old, old, 2), (in_new, aligned_by_numpy(new, old), 1)):
        sums[rows] += weight * data.vectors
        weights[rows] += weight
    mean = Data(words, sums / weights)
    assert_holds("mean.zarr", mean, atol=1e-3)

    both = np.stack([mean.vectors[in_new], aligned_by_numpy(new, mean).vectors])
    blended = Data(words, mean.vectors.copy())
    blended.vectors[in_new] = unit(both.sum(0)) * np.linalg.norm(both, axis=2).mean(0)[:, None]
    assert_holds("next.zarr", blended, atol=1e-3)
    assert_holds("pooled.zarr", new, atol=1e-6)

    top = new.words[:1000]
    pairs = [(new.rows_of(top), old.rows_of(top)), (new.vectors, blended.vectors[in_new])]
    for path, count in (("first.npz", 1), ("second.npz", 2)):
        move, _, _ = reference_fit(*map(np.vstack, zip(*pairs[:count], strict=True)))
        np.testing.assert_allclose(bigalign.Map.load(path).matrix, move(np.eye(80)), atol=1e-3)
    there = aligned_by_numpy(new, old).vectors
    onward, _, _ = reference_fit(old.vectors, blended.vectors[in_old])
    back = bigalign.Map.load("back.npz").transform(onward(there))
    np.testing.assert_allclose(back, new.vectors, atol=1e-3)


def check_updating(printed, variables):
    items = pd.read_parquet("items.parquet")
    assert "10 added, 3 changed, 2 removed" in printed("update") and "2026-01-05" in printed("info")
    changes = pd.read_parquet("monday-changes.parquet").groupby("change").id.apply(sorted)
    assert dict(changes) == {
        "added": list(range(2000, 2010)),
        "changed": [1500, 1501, 1502],
        "removed": [3, 5],
    }
    old = Data(list(map(str, items.id)), np.stack(items.factors))
    within = cosines(old, old) - 2 * np.eye(len(items))
    assert_neighbors(printed("neighbors"), old, old, within, ["1042"], 3)
    pd.testing.assert_frame_equal(bigalign.open("items.lance").to_pandas(), items)


def check_serving(printed, variables):
    new, old = load("new.vec"), load("old.vec")
    shared = new.shared_with(old)
    move, _, _ = reference_fit(new.rows_of(shared), old.rows_of(shared))
    np.testing.assert_allclose(variables["mapped"], move(variables["queries"]), atol=1e-3)


def check_languages(printed, variables):
    es, fr, pl = (load(f"hub/{name}.zarr") for name in ("es", "fr", "pl"))
    found = [row[:3] for row in cells(printed("--word perro"))]
    assert found == [["en", "perro", "dog"], ["fr", "perro", "fr:perro"]]
    lexicon = pd.read_csv("lexicon.csv", keep_default_na=False).set_index("language")
    assert list(lexicon.index.unique()) == ["en", "fr", "pl"]
    assert_lexicon(lexicon.loc["en"].to_numpy(), 0.85)
    for other in (fr, pl):
        assert np.mean(cosines(es, other).argmax(axis=1) == range(len(es.words))) > 0.95
    assert_holds("first.vec", Data(es.words[:1000], es.vectors[:1000]), atol=1e-4)
    assert_holds(
        variables["spaces"]["new"], aligned_by_numpy(load("new.vec"), load("old.vec")), 1e-3
    )


def check_tracking(printed, variables):
    ranked, tested = (pd.read_csv(name, sep="\t") for name in ("changes.tsv", "tested.tsv"))
    for table in (ranked, tested, variables["table"]):
        assert (table.word[0], str(table.changed_in[0]), len(table)) == ("energy", "1940", 600)
    assert ranked.q.isna().all() and (tested.q[0], tested.least_count[0]) == (
        pytest.approx(0, abs=1e-3),
        1000,
    )
    assert "“energy” among its neighbours" in Path("report.html").read_text("utf-8")


def check_joint(printed, variables):
    """Each side keeps its words, and a word lies nearest to itself on the other side."""
    inputs = load("old.vec"), load("new.vec")
    streamed, local = (load("old-50.zarr"), load("new-50.zarr")), (load("a.vec"), load("b.vec"))
    for given, whole, part in zip(inputs, streamed, local, strict=True):
        nearest = np.argsort(-unit(given.vectors) @ given.rows_of(["water"])[0])[:100]
        assert whole.words == given.words
        assert sorted(part.words) == sorted(given.words[row] for row in nearest)
    for (one, other), dim in ((streamed, 50), (local, 20)):
        assert one.vectors.shape[1] == other.vectors.shape[1] == dim
        shared = one.shared_with(other)
        found = (unit(one.rows_of(shared)) @ unit(other.vectors).T).argmax(axis=1)
        assert np.mean(np.array(other.words)[found] == shared) > 0.99


def check_methods(printed, variables):
    """The map agrees with the page's formulas for `whitened`, up to a scale and the SVD's signs."""
    es, en = load("cc.es.300.vec.gz"), load("cc.en.300.vec.gz")
    left, right = zip(*dictionary(), strict=True)
    pairs = es.rows_of(left), en.rows_of(right)
    x, y = (unit(rows) - unit(rows).mean(axis=0) for rows in pairs)

    def power(rows, exponent):
        values, axes = np.linalg.eigh(rows.T @ rows / len(rows))
        values += values.mean() * rows.shape[1] / len(rows)
        return axes * values**exponent @ axes.T

    u, s, vt = np.linalg.svd(power(x, -0.5) @ (x.T @ y / len(x)) @ power(y, -0.5))
    source, target = (
        rows @ power(rows, -0.5) @ (axes * s**0.5) @ axes.T @ power(rows, 1 / 8) @ axes
        for rows, axes in ((x, u), (y, vt.T))
    )
    mapping = bigalign.Map.load("es-en.npz")
    found = unit(mapping.transform(pairs[0])) @ unit(mapping.transform(pairs[1], side="target")).T
    np.testing.assert_allclose(found, unit(source) @ unit(target).T, atol=1e-3)


def check_inputs(printed, variables):
    vectors = np.stack(pd.read_parquet("items.parquet").factors)
    shown = dict(line.split(maxsplit=1) for line in printed("info").splitlines())
    assert (shown["rows"], shown["dim"]) == (f"{len(vectors):,}", str(vectors.shape[1]))
    assert shown["dtype"] == vectors.dtype.name


def check_storage(printed, variables):
    """Zarr opens the store without bigalign."""
    group, old = zarr.open_group("old.zarr", mode="r"), load("old.vec")
    assert list(group["word"][:]) == old.words and group.attrs["bigalign"]["complete"]
    np.testing.assert_array_equal(group["vectors"][:], old.vectors)


def check_reference(printed, variables):
    assert_holds("aligned.zarr", aligned_by_numpy(load("new.vec"), load("old.vec")), atol=1e-3)
    assert_holds("named.zarr", Data([f"w{row}" for row in range(500)], variables["old"]), 1e-6)


def check_clusters(printed, variables):
    """Its second command names servers, so it is run here on this machine's files and cores."""
    (line,) = re.findall("^bigalign (.*://.*)", (ROOT / "docs/clusters.md").read_text(), re.M)
    new, old = load("new.vec"), load("old.vec")
    new.save("new.zarr"), old.save("old.zarr")
    line = re.sub(r"s3://bucket/|--scheduler \S+", "", line)
    assert "://" not in line and cli(line).status == 0
    for output in ("local.zarr", "aligned.zarr"):
        assert_holds(output, aligned_by_numpy(new, old), atol=1e-3)


CHECKS = {
    "clusters.md": check_clusters,
    "README.md": check_readme,
    "tutorial.md": check_tutorial,
    "translating.md": check_translating,
    "searching.md": check_searching,
    "ensembles.md": check_ensembles,
    "updating.md": check_updating,
    "serving.md": check_serving,
    "languages.md": check_languages,
    "tracking.md": check_tracking,
    "joint.md": check_joint,
    "reference.md": check_reference,
    "methods.md": check_methods,
    "inputs.md": check_inputs,
    "storage.md": check_storage,
}


@pytest.mark.filterwarnings("error::bigalign.DataWarning")
@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
@pytest.mark.slow
def test_what_a_page_shows_runs(page, downloads):
    shutil.copytree(downloads, ".", dirs_exist_ok=True)
    outputs, variables, last = {}, {}, ""
    for language, block in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(block, variables)
        elif language == "text":
            assert last.startswith(block)
        for line in re.findall(r"^bigalign (.*)", block, re.MULTILINE):
            functions = re.findall(r"^\w+\(\) .*", block, re.MULTILINE)
            script = "\n".join([*functions, f"printf '%s\\0' {line}"])
            expanded = subprocess.run(["bash", "-c", script], capture_output=True, check=True)
            arguments = expanded.stdout.decode().split("\0")[:-1]
            if "://" in line:  # Not run, since it names servers. Its flags must exist.
                assert flags_in(line) <= flags_in(help_of(arguments[0]))
            else:
                done = cli("", *arguments, "--quiet")  # A slow run would print its progress.
                assert (done.status, done.err) == (0, ""), line
                outputs[line] = last = done.out

    def printed(part_of_command):
        (output,) = (output for line, output in outputs.items() if part_of_command in line)
        return output

    CHECKS[page.name](printed, variables)


def test_every_check_has_its_page():
    assert {page.name for page in WITH_EXAMPLES} == CHECKS.keys()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = page.read_text()
    for link, anchor in re.findall(r"\]\(([\w/.-]+)#?([\w-]*)\)", text):
        assert (page.parent / link).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / link).read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ]


def flags_in(text):
    return set(re.findall(r"--[a-z][a-z-]*[a-z]", text))


def help_of(verb):
    done = cli(f"{verb} --help")
    assert done.status == 0
    return done.out


def verbs():
    return [name for name in dir(bigalign) if name in re.findall(r"^ +(\w+)", help_of(""), re.M)]


@pytest.fixture(scope="module")
def real_names():
    """For each kind of name that a page may quote: its pattern, and the names that exist."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COLUMNS", "1000")  # Or help would break a flag at its hyphen.
        helps = "".join(map(help_of, ["", *verbs()]))
    folders = ("bigalign", "tests", "benchmarks", "examples", "deploy")
    files = [path.parts for folder in folders for path in (ROOT / folder).rglob("*.py")]
    scripts = "".join(path.read_text() for path in (ROOT / "benchmarks").glob("*.py"))
    return {
        r"--[a-z][a-z-]*[a-z]": flags_in(helps + scripts),
        r"--method ([a-z]+)": {"auto", *METHODS},
        r"#(?!name=value)([a-z]+)=": set(SETTINGS),
        r"\bbigalign[. ]([A-Za-z_]+)\b(?!\.)": set(dir(bigalign)),
        r"[\w/]+\.py\b": {"/".join(parts[n:]) for parts in files for n in range(len(parts))},
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_flags_settings_names_and_files_in_a_pages_prose_exist(page, real_names):
    quoted = "\n".join(re.findall(r"`([^`]+)`", BLOCK.sub("", page.read_text())))
    found = {pattern: set(re.findall(pattern, quoted)) for pattern in real_names}
    assert any(found.values())
    assert [name for pattern in found for name in found[pattern] - real_names[pattern]] == []


def test_the_reference_names_every_flag_and_public_name(monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")  # Or help would break a flag at its hyphen.
    reference = (ROOT / "docs/reference.md").read_text()
    assert len(verbs()) >= 12
    assert flags_in("".join(map(help_of, verbs()))) - flags_in(reference) <= {"--help"}
    assert [name for name in dir(bigalign) if not re.search(rf"\b{name}\b", reference)] == []
