"""Move a search index to a new model with a map, and score it by relevance labels.

    python examples/migrate_index.py cranfield.json.gz

The file holds `documents`, `queries`, and for each query the numbers of its `relevant` documents,
from 0. Ours is the Cranfield collection (Cyril Cleverdon, 1967), with its assessors' labels.
Embedding it takes some minutes, once.
"""

import gzip
import json
import sys
from pathlib import Path

import numpy as np
from encoders import encode
from output import table

import bigalign

# Each model's name, and its prefixes for queries and for documents.
MODELS = {
    "MiniLM": ("sentence-transformers/all-MiniLM-L6-v2", "", ""),
    "e5": ("intfloat/e5-small-v2", "query: ", "passage: "),
}
OUT = Path("out")
SAMPLE = 700  # Documents that both models embed, for the fit.
CHOICES = {
    "Mapped, `--no-shift`": {"no_shift": True},
    "Mapped, by default": {},
    "Mapped, `--method auto`": {"method": "auto", "fixed_target": True},
}


def embedded(label, collection):
    """Return a model's unit vectors for the queries, and for the documents."""
    name, *prefixes = MODELS[label]
    parts = collection["queries"], collection["documents"]
    if not (saved := OUT / f"cranfield-{label}.npy").exists():
        texts = [
            prefix + text for prefix, part in zip(prefixes, parts, strict=True) for text in part
        ]
        order = np.argsort(list(map(len, texts)))  # Batches of one length need little padding.
        batches = encode(name, [texts[n] for n in order])
        sums = np.concatenate([(states * mask[..., None]).sum(1) for _, states, mask in batches])
        OUT.mkdir(exist_ok=True)
        np.save(saved, (sums / np.linalg.norm(sums, axis=1, keepdims=True))[np.argsort(order)])
    return np.split(np.load(saved), [len(parts[0])])


def ndcg(queries, index, relevant):
    """Return the mean nDCG@10, with every relevant document counting alike."""
    discounts = 1 / np.log2(np.arange(2, 12))
    found = np.argsort(-queries @ index.T, axis=1)[:, :10]
    scores = [
        np.isin(ten, wanted) @ discounts / discounts[: len(wanted)].sum()
        for ten, wanted in zip(found, relevant, strict=True)
    ]
    return float(np.mean(scores))


def migration(old, new, relevant):
    """Yield the score of staying, of each map, and of embedding every document again."""
    (old_queries, old_index), (queries, index) = old, new
    yield ndcg(old_queries, old_index, relevant)
    sample = np.random.default_rng(0).permutation(len(index))[:SAMPLE]
    for options in CHOICES.values():
        mapping = bigalign.fit(old_index[sample], index[sample], **options)
        moved = bigalign.apply(mapping, old_index, normalize=True).to_numpy()
        yield ndcg(queries, moved, relevant)
    yield ndcg(queries, index, relevant)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with gzip.open(sys.argv[1]) as file:
        collection = json.load(file)
    minilm, e5 = (embedded(label, collection) for label in MODELS)
    table(
        "nDCG@10",
        ["Index", "MiniLM to e5", "e5 to MiniLM"],
        zip(
            ["Stay on the old model", *CHOICES, "Embedded again"],
            migration(minilm, e5, collection["relevant"]),
            migration(e5, minilm, collection["relevant"]),
            strict=True,
        ),
    )
