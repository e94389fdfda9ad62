"""An output appears whole or not at all, and nothing finished is lost."""

import gc
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import bigalign
from tests.support import Data, assert_holds, cli, listing, related, shrunk


@pytest.fixture
def pair(rng):
    return related(rng, dtype=np.float32)


@pytest.mark.parametrize("name", ["out.zarr", "out.vec", "out.bin.gz"])
def test_the_old_output_survives_a_failed_replacement(pair, name):
    old, new = pair
    broken = Data(new.words, new.vectors.copy())
    broken.vectors[100, 2] = np.nan
    with shrunk():
        old.save(name)
        with pytest.raises(bigalign.Error, match="overwrite=True"):
            new.save(name)
        with pytest.raises(bigalign.Error, match=f"row 100 .word '{new.words[100]}'.*NaN"):
            broken.save(name, overwrite=True)
        assert_holds(name, old)
        assert_holds(new.save(name, overwrite=True), new)
    assert listing() == [name]


def test_no_output_is_published_when_another_fails(pair):
    source, target = pair
    target.vectors[target.words.index(next(w for w in target.words if w not in source.words))] = 1e6
    with pytest.raises(bigalign.Error, match="float16"):
        bigalign.align(
            source.embeddings,
            target.embeddings,
            "a.vec",
            target_output="b.vec",
            save_map="m.npz",
            dtype="float16",
        )
    assert listing() == []


def test_a_failed_store_is_recognisably_unfinished_and_can_start_over(pair):
    broken = Data(pair[0].words, pair[0].vectors.copy())
    broken.vectors[-1] = np.inf
    with shrunk(), pytest.raises(bigalign.Error):
        broken.save("out.zarr")
    described = cli("info out.zarr")
    assert described.status == 1 and "unfinished" in described.out
    with pytest.raises(bigalign.Error, match="unfinished"):
        bigalign.open("out.zarr")
    assert_holds(pair[1].save("out.zarr"), pair[1])


@pytest.mark.parametrize("folder", ["out.zarr", "out.zarr.partial", "out.vec"])
def test_a_folder_that_is_not_a_store_is_never_deleted(pair, folder):
    Path(folder).mkdir()
    Path(folder, "thesis.tex").write_text("years of work")
    with pytest.raises(bigalign.Error, match=f"{folder} exists and is not"):
        pair[0].save(folder.removesuffix(".partial"), overwrite=True)
    assert Path(folder, "thesis.tex").read_text() == "years of work"


def test_only_the_same_command_finds_a_store_up_to_date(pair):
    pair[0].save("a.vec"), pair[1].save("b.zarr")
    line = "align a.vec b.zarr -o out.zarr --save-map map.npz"
    first = cli(line)
    written = Path("out.zarr/zarr.json").read_text()
    again = cli(line)
    assert (again.status, again.out, again.err) == (0, first.out, "out.zarr is up to date.\n")
    assert cli(f"{line} --shift").status == 1
    pair[0].save("b.zarr", overwrite=True)
    assert cli(line).status == 1
    assert Path("out.zarr/zarr.json").read_text() == written


def test_a_replacement_that_was_killed_between_its_renames_is_finished(pair):
    pair[0].save("old.zarr"), pair[1].save("b.vec")
    bigalign.convert("b.vec", "new.zarr")
    shutil.move("old.zarr", "out.zarr.partial.old")
    shutil.move("new.zarr", "out.zarr.partial")
    assert_holds(bigalign.convert("b.vec", "out.zarr"), pair[1])
    assert listing() == ["b.vec", "out.zarr"]


def test_a_lazy_result_keeps_its_scratch_only_while_it_lives(pair):
    with shrunk():
        lazy = bigalign.open(pair[0].save("a.vec"), memory="30kB", scratch="scratch")
    vectors = lazy.vectors
    del lazy
    assert list(Path("scratch").iterdir())
    np.testing.assert_array_equal(vectors.compute(), pair[0].vectors)
    del vectors
    gc.collect()
    assert not list(Path("scratch").iterdir())


def test_a_lazy_result_protects_the_store_that_it_reads(pair):
    lazy = bigalign.align(pair[0].save("a.zarr"), pair[1].embeddings)
    with pytest.raises(bigalign.Error, match="an input"):
        bigalign.convert(bigalign.convert(lazy), "a.zarr", overwrite=True)


@pytest.mark.parametrize("name", ["out.zarr", "out.npy", "parts/", "map.npz"])
def test_an_output_is_on_disk_before_it_counts_as_whole(pair, monkeypatch, name):
    source = pair[0].save("a.vec.gz")
    mapping = bigalign.fit(source, pair[1].embeddings)
    flushed, by_rename = [], {}
    fsync, replace = os.fsync, os.replace

    def recording_replace(old, new):
        by_rename[Path(new)] = set(flushed)
        replace(old, new)

    monkeypatch.setattr(os, "fsync", lambda fd: (fsync(fd), flushed.append(os.fstat(fd).st_ino)))
    monkeypatch.setattr(os, "replace", recording_replace)
    with shrunk(1000):
        mapping.save(name) if name == "map.npz" else bigalign.convert(source, name, memory="30kB")
    output = Path(name).resolve()
    last = output / "zarr.json" if name == "out.zarr" else output
    assert {path.stat().st_ino for path in (output, *output.rglob("*"))} <= by_rename[last]
    assert flushed[-1] == last.parent.stat().st_ino
    assert len(flushed) <= len(list(Path().rglob("*"))) + 3  # No scratch file.


def test_no_flipped_bit_of_a_zstd_output_reads_as_other_vectors(pair, rng):
    content = Path(pair[0].save("a.bin.zst")).read_bytes()
    for position in rng.integers(100, len(content), 10):
        damaged = bytearray(content)
        damaged[position] ^= 1
        Path("a.bin.zst").write_bytes(damaged)
        with pytest.raises(bigalign.Error, match="zstd"):
            bigalign.open("a.bin.zst")
