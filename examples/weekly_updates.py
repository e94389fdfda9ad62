"""Fold a week's new vectors into a store, week after week, without moving its space."""

import tempfile

import numpy as np
from corpus import train, wikipedia_passages

import bigalign

passages = wikipedia_passages()
week = len(passages) // 6
with tempfile.TemporaryDirectory() as folder:
    current = bigalign.convert(train(passages[: 2 * week], seed=0), f"{folder}/0.zarr")
    first = current.to_numpy()
    for number in range(1, 5):
        fresh = train(passages[number * week : (number + 2) * week], seed=number)
        current = bigalign.update(current, fresh, f"{folder}/{number}.zarr", existing="blend")
        now = current.to_numpy()[: len(first)]  # Every word keeps its row.
        then_lengths, now_lengths = (np.linalg.norm(rows, axis=1) for rows in (first, now))
        cosine = ((first * now).sum(axis=1) / (then_lengths * now_lengths)).mean()
        print(
            f"week {number}: {len(current):,} words; the first {len(first):,} are at cosine "
            f"{cosine:.3f} to where they began, "
            f"and {now_lengths.mean() / then_lengths.mean():.0%} as long"
        )
