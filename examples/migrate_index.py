"""Move a sentence index to a new model with a map fitted on a sample, and see what that loses."""

import numpy as np
from corpus import news_sentences
from encoders import encode

import bigalign

OLD, NEW = "sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"


def embed(model, sentences):
    sums = [(states * mask[..., None]).sum(axis=1) for _, states, mask in encode(model, sentences)]
    vectors = np.concatenate(sums)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def top_ten(queries, index):
    return np.argsort(-queries @ index.T, axis=1)[:, :10]


sentences = np.random.default_rng(0).permutation(news_sentences()).tolist()
questions, documents = sentences[:200], sentences[200:]
old_index = embed(OLD, documents)
new_index = embed(NEW, [f"passage: {text}" for text in documents])
new_queries = embed(NEW, [f"query: {text}" for text in questions])
wanted = top_ten(new_queries, new_index)


def report(label, found):
    recall = np.mean([len(set(a) & set(b)) / 10 for a, b in zip(found, wanted, strict=True)])
    print(f"{label:44}{recall:.3f}")


print(f"Recall@10 among {len(documents):,} sentences, against embedding them all again")
report("the old index as it is, new queries", top_ten(new_queries, old_index))
report("the old index and the old model's queries", top_ten(embed(OLD, questions), old_index))
for sample in (500, 1000):
    mapping = bigalign.fit(old_index[:sample], new_index[:sample], shift=True)
    moved = bigalign.apply(mapping, old_index, normalize=True).to_numpy()
    report(f"mapped, from a sample of {sample:,}", top_ten(new_queries, moved))
