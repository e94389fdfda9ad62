"""Prints a look-up's time over its peer's: look_ups.py first|later|many STORE"""

import sys
from functools import partial
from statistics import median
from timeit import timeit

import numpy as np
import zarr

import bigalign

step, path = sys.argv[1:]
store = zarr.open_group(path, mode="r")
words, vectors = store["word"][:], store["vectors"]
chunk_rows = vectors.chunks[0]
rows = np.random.default_rng(0).integers(len(words), size=10_000)


def seconds(calls):
    return median(timeit(call, number=1) for call in calls)


def read_chunk(row):
    chunk = slice(start := row // chunk_rows * chunk_rows, start + chunk_rows)
    return store["word"][chunk], vectors[chunk]


def read_all():
    for row in range(0, len(words), chunk_rows):
        read_chunk(row)


if step == "first":
    ours = seconds([lambda: bigalign.open(path)[words[-1]]] * 3)
    peer = seconds([lambda: store["word"][:].tolist().index(words[-1])] * 3)
elif step == "later":
    (embeddings := bigalign.open(path))[words[-1]]
    ours = seconds(partial(embeddings.__getitem__, words[row]) for row in rows[:50])
    peer = seconds(partial(read_chunk, row) for row in rows[:50])
else:
    ours = seconds([lambda: bigalign.open(path)[words[rows].tolist()]] * 3)
    peer = seconds([read_all] * 3)
print(f"{step}: {ours:.4f} s against {peer:.4f} s", file=sys.stderr)
print(ours / peer)
