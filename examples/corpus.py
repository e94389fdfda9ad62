"""Small public corpora that gensim ships, and small models trained on them."""

import re
import zlib
from pathlib import Path

from gensim.models import Word2Vec
from gensim.test.utils import datapath


def news_sentences():
    """About 2,600 sentences of Australian news (Lee, Pincombe and Welsh 2005)."""
    text = Path(datapath("lee_background.cor")).read_text()
    return list(dict.fromkeys(s for s in re.split(r"(?<=[.!?])\s+", text) if len(s.split()) > 4))


def wikipedia_passages(length=100):
    """About 330,000 stemmed words of English Wikipedia, cut into passages."""
    words = Path(datapath("head500.noblanks.cor")).read_text(encoding="utf-8").split()
    return [words[start : start + length] for start in range(0, len(words), length)]


def train(passages, seed, dim=50, **options):
    """One thread and a fixed hash make training repeatable."""
    options = {"min_count": 5, "epochs": 10} | options
    model = Word2Vec(
        passages,
        vector_size=dim,
        seed=seed,
        workers=1,
        hashfxn=lambda word: zlib.crc32(word.encode()),
        **options,
    )
    return model.wv
