import os
import signal
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster
from scipy.linalg import orthogonal_procrustes

import bigalign
from tests.servers import wait_until
from tests.support import (
    ROOT,
    Data,
    aligned_by_numpy,
    assert_holds,
    cli,
    listing,
    related,
    rotation,
    shrunk,
    slowly,
    unit,
)


def held(embeddings):
    embeddings = bigalign.open(embeddings)
    return Data(list(embeddings.words), embeddings.to_numpy())


def procrustes_by_scipy(parts):
    """Each in turn onto the mean of the others, and then all turned back into the first's frame."""
    moved = [parts[0], *(aligned_by_numpy(part, parts[0]) for part in parts[1:])]
    rows = [dict(zip(each.words, each.vectors, strict=True)) for each in moved]
    for _ in range(60):
        for own in rows:
            others = {w: [o[w] for o in rows if o is not own and w in o] for w in own}
            shared = [word for word in own if others[word]]
            means = np.array([np.mean(others[word], axis=0) for word in shared])
            turn = orthogonal_procrustes(np.array([own[word] for word in shared]), means)[0]
            own |= {word: row @ turn for word, row in own.items()}
    found = [np.array(list(each.values())) for each in rows]
    back = orthogonal_procrustes(found[0], parts[0].vectors)[0]
    return [Data(part.words, each @ back) for part, each in zip(parts, found, strict=True)]


@pytest.fixture
def languages(rng):
    """A hub and three languages with words of their own, each with a dictionary."""
    things = rng.normal(size=(400, 8)) * np.geomspace(1, 0.4, 8) + 0.2
    for name in ("en", "es", "fr", "pl"):
        order = rng.permutation(400)
        stretch = rotation(rng, 8, 8) * rng.uniform(0.8, 1.2, 8)
        vectors = (things[order] + 0.02 * rng.normal(size=things.shape)) @ stretch
        Data([f"{name}{n}" for n in order], vectors.astype(np.float32)).save(f"{name}.vec")
        Path(f"{name}.txt").write_text("".join(f"{name}{n} en{n}\n" for n in range(250)))
    return "en.vec es.vec#dictionary=es.txt fr.vec#dictionary=fr.txt"


def precision(folder, source, target):
    """Over the words that no dictionary has."""
    one, other = (held(f"{folder}/{name}.zarr") for name in (source, target))
    queries = one.rows_of([f"{source}{n}" for n in range(250, 400)])
    nearest = (unit(queries) @ unit(other.vectors).T).argmax(axis=1)
    return np.mean(np.array(other.words)[nearest] == [f"{target}{n}" for n in range(250, 400)])


@pytest.mark.parametrize("memory", ["100kB", "1GB"])
def test_shared_words_give_generalised_procrustes(rng, memory):
    parts = related(rng, 200, (5, 5, 5, 5), overlap=0.9, noise=0.5)
    parts[0] = Data(parts[0].words[:90], parts[0].vectors[:90])  # Others share what the hub lacks.
    with shrunk(1500):
        found = bigalign.unify([p.embeddings for p in parts], memory=memory, no_robust=True)
    assert list(found) == ["1", "2", "3", "4"]
    assert_holds(found["1"], parts[0])
    for result, part, expected in zip(
        found.values(), parts, procrustes_by_scipy(parts), strict=True
    ):
        assert_holds(result, expected, atol=0.02)
        np.testing.assert_allclose(result.map.transform(part.vectors), result.to_numpy(), atol=1e-9)
    star = aligned_by_numpy(parts[1], parts[0]).vectors
    assert abs(found["2"].to_numpy() - star).max() > 0.05


def test_bad_rows_dont_bend_the_consensus(rng):
    parts = related(rng, 600, (6, 6, 6), overlap=1, noise=0.02)
    parts[0] = Data(parts[0].words[:500], parts[0].vectors[:500])
    clean = bigalign.unify([each.embeddings for each in parts])["2"].map.matrix
    parts[1].vectors[:120] = parts[1].vectors[:120] @ rotation(rng, 6, 6)
    unseen = next(n for n, w in enumerate(parts[2].words) if w not in parts[0].words)
    parts[2].vectors[unseen] = 3000 * rng.normal(size=6)
    found = bigalign.unify([each.embeddings for each in parts])["2"].map
    assert found.outlier_share == pytest.approx(0.2, abs=0.04)
    assert np.linalg.norm(found.matrix - clean) < 0.01 * np.linalg.norm(clean)


@pytest.mark.parametrize("method", ["orthogonal", "whitened", "contrastive", "auto"])
def test_any_two_languages_translate_and_another_joins(languages, method):
    done = cli(f"unify {languages} -o hub --method {method} --json")
    assert [(each["name"], each.get("pairs")) for each in done.json["inputs"]] == [
        ("en", None),
        ("es", 250),
        ("fr", 250),
    ]
    before = {path: path.read_bytes() for path in Path("hub").rglob("*") if path.is_file()}
    added = cli("unify pl.vec#dictionary=pl.txt -o hub --add --json").json
    assert (added["hub"], added["method"]) == ("en", method)
    assert all(path.read_bytes() == content for path, content in before.items())
    assert sorted(p.name for p in Path("hub").iterdir()) == [
        f"{n}.zarr" for n in ("en", "es", "fr", "pl")
    ]
    for pair in combinations(("pl", "es", "fr", "en"), 2):
        assert precision("hub", *pair) > 0.9
    assert cli("neighbors hub/pl.zarr hub/fr.zarr --word pl300 -k 1").out.startswith("pl300\tfr300")
    for name in ("en", "es", "pl"):
        assert_holds(
            bigalign.apply(f"hub/{name}.zarr", f"{name}.vec"), held(f"hub/{name}.zarr"), 1e-5
        )
        assert cli(f"export hub/{name}.zarr -o {name}.npz").status == 0
    assert "up to date" in cli(f"unify {languages} -o hub --method {method}").err


@pytest.mark.slow
def test_founders_learn_from_each_other(rng):
    """The hub is noisier than they are, so they are each other's better teachers."""
    things = rng.normal(size=(1500, 24)) * np.geomspace(1, 0.5, 24)
    for name, noise, dim in ("en", 0.35, 24), ("es", 0.3, 24), ("fr", 0.3, 28), ("pl", 0.3, 20):
        vectors = (things + noise * rng.normal(size=things.shape)) @ rotation(rng, 24, dim)
        vectors[-1] = 0
        Data([f"{name}{n}" for n in range(1500)], vectors.astype(np.float32)).save(f"{name}.vec")
        Path(f"{name}.txt").write_text("".join(f"{name}{n} en{n}\n" for n in range(250)))
    es, fr, pl = (f"{name}.vec#dictionary={name}.txt" for name in ("es", "fr", "pl"))
    cli(f"unify en.vec {es} {fr} {pl} -o together --method contrastive")
    cli(f"unify en.vec {pl} -o apart --method contrastive")
    cli(f"unify {es} {fr} -o apart --add")

    def agreement(folder):
        one, other = (held(f"{folder}/{name}.zarr").vectors[250:-1] for name in ("es", "fr"))
        return np.mean((unit(one) @ unit(other).T).argmax(axis=1) == np.arange(len(one)))

    assert agreement("together") > agreement("apart") + 0.01
    sizes = []
    for name in ("en", "fr", "pl"):
        stored = held(f"together/{name}.zarr")
        assert_holds(bigalign.apply(f"together/{name}.zarr", f"{name}.vec"), stored, 1e-5)
        assert not stored.vectors[-1].any()
        sizes.append(np.linalg.norm(stored.vectors))
    assert max(sizes) < 1.2 * min(sizes)


def test_a_hub_that_moved_is_not_mixed_with_its_original(languages):
    bigalign.convert("en.vec", "en.zarr")
    cli(f"unify {languages.replace('en.vec', 'en.zarr')} -o hub --method whitened")
    refused = cli("neighbors hub/es.zarr en.zarr --word es1")
    assert refused.status == 3 and "not in one space" in refused.err
    cli(f"unify {languages} -o fixed --method whitened --fixed-target")
    assert_holds("fixed/en.zarr", held("en.vec"))


def test_every_bad_input_is_named_and_nothing_is_written(languages, rng):
    for name in ("es", "pl"):
        lines = (f"{name}{a} en{b}\n" for a, b in enumerate(rng.permutation(250)))
        Path(f"{name}.txt").write_text("".join(lines))
    before = listing()
    done = cli(f"unify {languages} pl.vec#dictionary=pl.txt,name=polish -o hub")
    assert done.status == 3 and listing() == before
    assert all(f"{name}.vec and en.vec are too weak" in done.err for name in ("es", "pl"))
    assert "fr.vec" not in done.err


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("en.vec -o new", 2, "two or more"),
        ("es.vec#dictionary=es.txt en.vec -o new", 2, "Put the hub first"),
        ("en.vec es.vec --dictionary es.txt -o new", 2, "#dictionary="),
        ("en.vec es.vec#name=EN -o new", 2, "Two inputs are named"),
        ("en.vec es.vec#name=../x -o new", 2, "can't name a store"),
        ("en.vec es.vec#counts=es.txt -o new", 2, "no meaning here"),
        ("en.vec es.vec#dictionary=no.txt -o new", 1, "no.txt"),
        ("es.vec --add -o new", 1, "without --add first"),
        ("en.vec pl.vec#dictionary=pl.txt -o hub --overwrite", 1, "Pass --add"),
        ("pl.vec#dictionary=pl.txt,name=es -o hub --add", 1, "exists"),
        ("pl.vec#dictionary=pl.txt,name=en -o hub --add --overwrite", 2, "named 'en'"),
        ("en.vec pl.vec#dictionary=pl.txt -o hub/en.zarr", 1, "not a folder that stores"),
    ],
)
def test_mistakes(languages, line, status, message):
    cli(f"unify {languages} -o hub")
    before = sorted(Path().rglob("*"))
    done = cli(f"unify {line}")
    assert (done.status, message in done.err) == (status, True), done.err
    assert sorted(Path().rglob("*")) == before


def test_a_dictionary_has_settings_of_its_own_and_names_drop_extensions(languages):
    Path("wide.csv").write_text("".join(f"fr{n},en{n},es{n}\n" for n in range(250)))
    bigalign.convert("es.vec", "cc.es.300.vec.gz")
    found = bigalign.unify(["en.vec", "cc.es.300.vec.gz#dictionary=wide.csv#column=3+2"])
    assert found["cc.es.300"].map.pairs == 250


@pytest.mark.parametrize("method", ["orthogonal", "whitened"])
@pytest.mark.slow
def test_a_killed_run_keeps_its_maps_and_its_finished_inputs(languages, method):
    line = f"unify {languages} pl.vec#dictionary=pl.txt -o hub --memory 100kB --method {method}"
    running = slowly(line)
    wait_until(lambda: any(Path("hub").glob("fr.zarr/vectors/c/*/0")) or running.poll() is not None)
    running.send_signal(signal.SIGKILL), running.communicate()
    saved = Path("hub/pl.zarr.map.partial").read_bytes().partition(b"\n")[2]
    # Rows that a second reading would refuse, in a file that seems unchanged.
    es, stat = Path("es.vec"), Path("es.vec").stat()
    es.write_bytes(es.read_bytes()[:-30] + b"?" * 30)
    os.utime(es, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    with shrunk():
        done = cli(line)
    assert done.status == 0, done.err
    assert bigalign.Map.load("hub/pl.zarr").to_bytes() == saved
    assert len(list(Path("hub").iterdir())) == 4
    assert precision("hub", "es", "pl") > 0.9


@pytest.mark.slow
def test_a_cluster_gives_the_local_result(rng):
    names = [part.save(f"{n}.zarr") for n, part in enumerate(related(rng, 300, (6,) * 4))]
    local = bigalign.unify(names), bigalign.track(names).to_pandas()
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        bigalign.unify(names, "hub", scheduler=cluster.scheduler_address)
        tracked = bigalign.track(names, scheduler=cluster.scheduler_address).to_pandas()
    for name, expected in local[0].items():
        assert_holds(f"hub/{name}.zarr", held(expected), atol=1e-5)
    np.testing.assert_allclose(tracked.score, local[1].score, atol=1e-3)


@pytest.mark.slow
def test_the_script_for_every_language(languages):
    for name in ("en", "es", "fr", "pl"):
        bigalign.convert(f"{name}.vec", f"cc.{name}.300.vec.gz")
        Path(f"{name}.txt").rename(f"{name}-en.txt")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = [ROOT / "deploy/languages", ".", ".", "hub", "--quiet"]
    subprocess.run(script, env=os.environ | {"PATH": path}, check=True, timeout=120)
    assert precision("hub", "pl", "fr") > 0.9
