"""Align two transformers' token vectors: pool each token's instances, fit, map the instances."""

import numpy as np
from corpus import news_sentences
from encoders import encode

import bigalign

MODELS = ("sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilbert-base-uncased")


def instances(model, sentences):
    batches = [(tokens, states[mask]) for tokens, states, mask in encode(model, sentences)]
    tokens = [token for its_tokens, _ in batches for token in its_tokens]
    return bigalign.from_arrays(tokens, np.concatenate([vectors for _, vectors in batches]))


sentences = news_sentences()
seen, unseen = sentences[:1000], sentences[-100:]
mapping = bigalign.fit(*(bigalign.pool(instances(model, seen)) for model in MODELS), shift=True)
print(mapping)

# The two models share a tokenizer, so their instances correspond row by row.
source, target = (instances(model, unseen) for model in MODELS)
moved, wanted = bigalign.apply(mapping, source).to_numpy(), target.to_numpy()
nearest = (moved @ (wanted / np.linalg.norm(wanted, axis=1, keepdims=True)).T).argmax(axis=1)
tokens = np.array(list(target.words))
print(f"Of {len(tokens):,} instances in unseen sentences, the nearest is")
print(f"  the same token for {np.mean(tokens[nearest] == tokens):.1%}")
print(f"  the very same instance for {np.mean(nearest == np.arange(len(tokens))):.1%}")
