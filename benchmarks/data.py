"""Generate the benchmarks' inputs: data.py KIND NAME... ROWS DIM DIM"""

import struct
import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from isal import igzip

import bigalign

SHARED = 0.75
BLOCK = 100_000


def words_for(ids):
    """Distinct words of about ten bytes, like a Common Crawl vocabulary's."""
    return pc.binary_join_element_wise("w", pa.array(ids * 7919 % 10**9).cast(pa.string()), "")


def view_of(things, ids, dim, rng):
    """Those things in a space of its own: rotated, with noise."""
    rotation = np.linalg.qr(rng.standard_normal((things.shape[1], dim), np.float32))[0]
    vectors = np.empty((len(ids), dim), np.float32)
    for start in range(0, len(ids), BLOCK):
        block = things[ids[start : start + BLOCK] % len(things)] @ rotation
        vectors[start : start + BLOCK] = 0.1 * block + 0.02 * rng.standard_normal(
            block.shape, np.float32
        )
    return vectors


def save(name, ids, vectors):
    if not name.endswith(".vec.gz"):
        bigalign.convert(bigalign.from_arrays(words_for(ids), vectors), name, overwrite=True)
        return
    import polars as pl

    # As fastText's files are downloaded: four decimals, and one gzip member.
    form = {"separator": " ", "include_header": False, "float_precision": 4}
    with igzip.open(name, "wb", compresslevel=3) as file:
        file.write(b"%d %d\n" % vectors.shape)
        for rows in (slice(start, start + BLOCK) for start in range(0, len(ids), BLOCK)):
            frame = pl.DataFrame(vectors[rows]).insert_column(0, pl.Series(words_for(ids[rows])))
            file.write(frame.write_csv(**form).encode())


def pair(names, rows, dims, rng):
    ids = np.arange(rows)
    other_ids = rng.permutation(np.where(rng.permutation(rows) < rows * SHARED, ids, ids + rows))
    things = rng.standard_normal((min(rows, 5 * 10**6), max(dims)), np.float32)
    for name, its_ids, dim in zip(names, (ids, other_ids), dims, strict=True):
        save(name, its_ids, view_of(things, its_ids, dim, rng))


def dictionary(names, rows, dims, rng):
    """5,000 of the words that a pair shares, among the first side's most frequent."""
    shared = np.flatnonzero(rng.permutation(rows) < rows * SHARED)[:5000]
    with open(names[0], "w") as file:
        file.writelines(f"{word} {word}\n" for word in words_for(shared).to_pylist())


def update(names, rows, dims, rng):
    """A hundredth as many anchors, from the first tenth of a.zarr, and as many new words."""
    anchors = rng.choice(rows // 10, rows // 100, replace=False)
    things = bigalign.open("a.zarr", limit=rows // 10).to_numpy()
    ids = rng.permutation(np.concatenate([anchors, 2 * rows + np.arange(len(anchors))]))
    save(names[0], ids, view_of(things, ids, dims[0], rng))


def night(names, rows, dims, rng):
    """A hundredth of the words of a.zarr, from all over it, in a space of their own."""
    ids = rng.choice(rows, rows // 100, replace=False)
    save(names[0], ids, view_of(bigalign.open("a.zarr").to_numpy(), ids, dims[0], rng))


def instances(names, rows, dims, rng):
    """Fifty rows to a word on average, with frequencies that follow Zipf's law."""
    frequency = 1 / np.arange(1, rows // 50 + 1)
    ids = rng.choice(len(frequency), rows, p=frequency / frequency.sum())
    ids[rng.choice(rows, len(frequency), replace=False)] = np.arange(len(frequency))
    save(names[0], ids, rng.random((rows, dims[0]), np.float32))


def fasttext(names, rows, dims, rng):
    """A model like the Common Crawl ones: n-grams of five letters, in two buckets to a word."""
    dim, buckets = dims[0], 2 * rows
    with open(names[0], "wb") as file:
        settings = (dim, 5, 1, 5, 10, 1, 2, 1, buckets, 5, 5, 100, 1e-4)
        file.write(struct.pack("<2i12id3i2q", 793712314, 12, *settings, rows, rows, 0, rows, -1))
        tail = struct.pack("<xqb", 1, 0)
        file.writelines(word.encode() + tail for word in words_for(np.arange(rows)).to_pylist())
        file.write(struct.pack("<?2q", False, rows + buckets, dim))
        for start in range(0, rows + buckets, BLOCK):
            file.write(rng.random((min(BLOCK, rows + buckets - start), dim), np.float32))


if __name__ == "__main__":
    kind, *names, rows, first_dim, second_dim = sys.argv[1:]
    globals()[kind](names, int(rows), (int(first_dim), int(second_dim)), np.random.default_rng(0))
