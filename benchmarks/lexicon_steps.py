"""What lexicon.py runs in other processes: lexicon_steps.py STEP ARGUMENT..."""

import csv
import sys
import time

import numpy as np
from peers import load_faiss

import bigalign


def sample(store, share, output):
    words = list(bigalign.open(store).words)
    rows = np.random.default_rng(1).permutation(len(words))[: int(float(share) * len(words))]
    with open(output, "w") as file:
        file.writelines(f"{words[row]}\n" for row in rows)


def resize(store, factor, output):
    """Random rows. Any beyond the store's own are one row plus half of another."""
    vectors, rng = bigalign.open(store).to_numpy(), np.random.default_rng(0)
    count = int(float(factor) * len(vectors))
    rows = vectors[rng.permutation(count) % len(vectors)]
    extra = rng.permutation(count)[len(vectors) :]
    rows[extra] += 0.5 * rng.choice(vectors, len(extra))
    bigalign.convert(bigalign.from_arrays(np.arange(count), rows), output, overwrite=True)


def _pairs(path):
    with open(path, newline="") as file:
        return [(word, neighbor) for word, neighbor, _ in csv.reader(file, delimiter="\t")]


def recall(found, exact):
    exact = set(_pairs(exact))
    print(len(exact.intersection(_pairs(found))) / len(exact))


def precision_loss(found, source, target, test):
    (exact,) = bigalign.evaluate("translation", source, target, test=test).results
    with open(test) as file:
        found, pairs = dict(_pairs(found)), [line.split() for line in file]
    hits = len({word for word, translation in pairs if found.get(word) == translation})
    print(100 * (exact.precision_at["1"] - hits / exact.covered))


def faiss(source, target, kind, candidates):
    """Seconds to build the index, and to search it with the fewest lists that reach a recall of
    0.9. Loading and tuning are free, and the search is timed on a hundredth of the queries."""
    faiss = load_faiss()
    queries, rows = bigalign.open(source).to_numpy(), bigalign.open(target).to_numpy()
    queries = np.random.default_rng(0).permutation(queries)[::100].copy()
    faiss.normalize_L2(queries), faiss.normalize_L2(rows)
    best = np.max([(queries @ part.T).max(axis=1) for part in np.array_split(rows, 100)], axis=0)
    began = time.perf_counter()
    index = faiss.index_factory(rows.shape[1], kind, faiss.METRIC_INNER_PRODUCT)
    index.train(rows[:: len(rows) // 80_000])
    index.add(rows)
    building = time.perf_counter() - began

    if kind.endswith("RFlat"):
        index.k_factor = int(candidates)
    for lists in range(120, 300, 12):
        faiss.extract_index_ivf(index).nprobe, began = lists, time.perf_counter()
        scores, _ = index.search(queries, 1)
        searching = 100 * (time.perf_counter() - began)
        if np.mean(scores[:, 0] >= best - 1e-5) >= 0.9:
            return print(building + searching)
    return print(np.inf)


def has_vnni():
    """Whether the processor sums products of bytes in 32 bits."""
    from bigalign.kernels.byte_products import largest_row_code

    print(int(largest_row_code() == 127))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
