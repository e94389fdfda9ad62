"""A year of simulated nights on one LanceDB table: year.py FOLDER [--no-anchor] [--nights N]

Each night retrains a share of the items, adds some and removes some. Another writer inserts the
same new keys meanwhile, and some nights are first tried in a process that is killed at random.
"""

import argparse
import multiprocessing
import os
import time
from pathlib import Path

import lance
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.linalg import orthogonal_procrustes

import bigalign

ITEMS, DIM, RETRAINED, ADDED, REMOVED = 5000, 64, 500, 5, 3
NOISE = 0.35  # Of a retrained value, where the strongest dimension's own spread is 1.
KILLED_SHARE, CONTESTED_SHARE = 0.1, 0.2


def table_of(keys, vectors):
    values = pa.array(np.asarray(vectors, np.float32).ravel())
    return pa.table({"id": keys, "vector": pa.FixedSizeListArray.from_arrays(values, DIM)})


def as_dict(table):
    return dict(zip(table["id"].to_pylist(), table["vector"].to_pylist(), strict=True))


def mean_cosine(first, second):
    lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return np.mean(np.sum(first * second, axis=1) / lengths)


def update(night, removed, anchor):
    return bigalign.update(
        "items.lance",
        "night.parquet",
        in_place=True,
        existing="replace",
        anchor=anchor,
        remove=removed,
        batch=str(night),
        changes=f"changes/{night}.parquet",
        quiet=True,
    )


def killed_try(context, delay, *arguments):
    """Start a night in another process, and return whether it was killed before its end."""
    child = context.Process(target=update, args=arguments)
    child.start()
    child.join(delay)
    child.kill()
    child.join()
    return child.exitcode != 0


def other_writer(delay, keys, vectors):
    time.sleep(delay)
    merge = lance.dataset("items.lance").merge_insert("id").when_not_matched_insert_all()
    merge.execute(table_of(keys, vectors))


def main(nights, anchor):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(ITEMS + nights * ADDED, DIM)) * np.arange(1, DIM + 1) ** -0.5
    first = truth[:ITEMS] + NOISE / 4 * rng.normal(size=(ITEMS, DIM))
    bigalign.convert(table_of(np.arange(ITEMS), first), "items.lance")
    table = lance.dataset("items.lance")
    table.create_index("vector", "IVF_FLAT", num_partitions=8)
    Path("changes").mkdir()
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["bigalign.verbs.update", "scipy.linalg", "pyarrow.dataset"])

    live, direct = set(range(ITEMS)), np.full_like(first, np.nan)
    seconds, megabytes = [], []
    kills = lost_races = 0
    for night in range(nights):
        picked = rng.choice(sorted(live), RETRAINED + REMOVED, replace=False)
        added, removed = ITEMS + night * ADDED + np.arange(ADDED), picked[RETRAINED:].tolist()
        keys = np.concatenate([picked[:RETRAINED], added])
        new = truth[keys] + NOISE / 2 * rng.normal(size=(len(keys), DIM))
        new = new @ np.linalg.qr(rng.normal(size=(DIM, DIM)))[0]
        pq.write_table(table_of(keys, new), "night.parquet")
        old = keys < ITEMS
        direct[keys[old]] = new[old] @ orthogonal_procrustes(new[old], first[keys[old]])[0]
        live = (live | set(added.tolist())) - set(removed)

        is_quiet = night in (0, 1, nights - 1)  # Their times are reported.
        usual = np.median(seconds or [1])
        if not is_quiet and rng.random() < KILLED_SHARE:
            kills += killed_try(context, rng.uniform(0, 3 * usual), night, removed, anchor)
        other = context.Process(
            target=other_writer, args=(rng.uniform(0, usual), added, truth[added])
        )
        if not is_quiet and rng.random() < CONTESTED_SHARE:
            other.start()
        while True:
            began = time.perf_counter()
            try:
                update(night, removed, anchor)
                break
            except bigalign.TryLater:
                lost_races += 1
        seconds.append(time.perf_counter() - began)
        if other.pid:
            other.join()
            assert other.exitcode == 0, "the other writer failed"
        megabytes.append(psutil.Process().memory_info().rss / 1e6)

    replayed = as_dict(table_of(np.arange(ITEMS), first))
    for night in range(nights):
        feed = pq.read_table(f"changes/{night}.parquet")
        for (key, vector), change in zip(as_dict(feed).items(), feed["change"], strict=True):
            replayed[key] = None if change.as_py() == "removed" else vector
    table = lance.dataset("items.lance")
    final = as_dict(table.to_table())
    assert len(final) == table.count_rows() == len(live), "a key has two rows, or none"
    assert final == {key: vector for key, vector in replayed.items() if vector}, "the feeds differ"
    assert {index.num_rows_indexed for index in table.describe_indices()} == {len(live)}
    assert sorted(os.listdir()) == ["changes", "items.lance", "night.parquet"]
    assert len(os.listdir("changes")) == nights

    keys = sorted(live.intersection(np.flatnonzero(np.isfinite(direct[:, 0])).tolist()))
    ours, theirs = (np.array([rows[key] for key in keys]) for rows in (final, direct))
    print(f"The feeds replay to the table, after {kills} kills and {lost_races} lost races.")
    print(f"Cosine to night 0: {mean_cosine(ours, first[keys]):.4f}.", end=" ")
    print(f"With a direct fit by SciPy: {mean_cosine(theirs, first[keys]):.4f}.")
    print(f"Nights 1, 2 and {nights}: {seconds[0]:.2f}, {seconds[1]:.2f} and {seconds[-1]:.2f} s.")
    print("Mean MB by fifth:", *(f"{part.mean():.0f}" for part in np.array_split(megabytes, 5)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="a new folder to work in")
    parser.add_argument("--nights", type=int, default=365)
    parser.add_argument("--no-anchor", action="store_true")
    options = parser.parse_args()
    Path(options.folder).mkdir()
    os.chdir(options.folder)
    main(options.nights, None if options.no_anchor else "items.lance#version=1")
