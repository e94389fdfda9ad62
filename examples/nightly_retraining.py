"""Keep a model that is retrained from scratch every night in one space, with `align` alone."""

import numpy as np
from corpus import train, wikipedia_passages

import bigalign

passages = wikipedia_passages()
first = served = train(passages, seed=0)
words = first.index_to_key[:1000]


def cosine_to_first_night(vectors):
    pairs = [
        (first.get_vector(word, norm=True), vectors.get_vector(word, norm=True)) for word in words
    ]
    return np.mean([old @ new for old, new in pairs])


for night in range(1, 6):
    retrained = train(passages, seed=night)
    served = bigalign.align(retrained, served).to_gensim()
    print(
        f"night {night}: cosine to the first night {cosine_to_first_night(retrained):.3f} as "
        f"trained, {cosine_to_first_night(served):.3f} aligned"
    )
