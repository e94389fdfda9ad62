"""Generate the benchmarks' inputs: data.py KIND NAME... ROWS DIM DIM"""

import struct
import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import bigalign

SHARED = 0.75
BLOCK = 100_000


def words_for(ids):
    """Distinct words of about nine bytes, like a Common Crawl vocabulary's."""
    return pc.binary_join_element_wise("w", pa.array(ids * 7919 % 10**8).cast(pa.string()), "")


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
    if name.endswith(".vec"):
        vectors = vectors.round(4, out=vectors)  # As fastText's published files are.
    bigalign.convert(bigalign.from_arrays(words_for(ids), vectors), name, overwrite=True)


def pair(names, rows, dims, rng):
    things = rng.standard_normal((rows, max(dims)), np.float32)
    ids = np.arange(rows)
    other_ids = rng.permutation(np.where(rng.permutation(rows) < rows * SHARED, ids, ids + rows))
    for name, its_ids, dim in zip(names, (ids, other_ids), dims, strict=True):
        save(name, its_ids, view_of(things, its_ids, dim, rng))


def update(names, rows, dims, rng):
    """A hundredth as many anchors, from the first tenth of a.zarr, and as many new words."""
    anchors = rng.choice(rows // 10, rows // 100, replace=False)
    things = bigalign.open("a.zarr", limit=rows // 10).to_numpy()
    ids = rng.permutation(np.concatenate([anchors, 2 * rows + np.arange(len(anchors))]))
    save(names[0], ids, view_of(things, ids, dims[0], rng))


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
