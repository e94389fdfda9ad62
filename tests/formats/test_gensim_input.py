import gzip
from pathlib import Path

import numpy as np
import pytest
from gensim.models import FastText, KeyedVectors, Word2Vec
from gensim.models.fasttext import load_facebook_vectors, save_facebook_model

import bigalign
from bigalign.formats import fasttext
from tests.support import Data, assert_holds, shrunk

SENTENCES = [["a", "naïve", "日本語", "🙂x", "supercalifragilistic", "of", "the", "</s>"]] * 3


def data_of(vectors):
    return Data(vectors.index_to_key, vectors.vectors)


@pytest.mark.parametrize(("shortest", "longest", "buckets"), [(3, 6, 500), (1, 2, 7), (3, 0, 0)])
def test_fasttext_models_equal_gensims(shortest, longest, buckets, monkeypatch):
    model = FastText(
        SENTENCES, vector_size=5, min_count=1, min_n=shortest, max_n=longest, bucket=buckets
    )
    save_facebook_model(model, "a.bin")
    Path("a.bin.gz").write_bytes(gzip.compress(Path("a.bin").read_bytes()))
    monkeypatch.setattr(fasttext, "SEGMENT_BYTES", 1500)
    with shrunk(100):
        for name in ("a.bin", "a.bin.gz"):
            assert_holds(name, data_of(load_facebook_vectors("a.bin")), atol=1e-7)


def test_quantised_and_cut_fasttext_models_are_refused():
    save_facebook_model(FastText(SENTENCES, vector_size=5, min_count=1, bucket=50), "a.bin")
    content = Path("a.bin").read_bytes()
    shape = np.int64([58, 5]).tobytes()
    Path("a.ftz").write_bytes(content.replace(b"\0" + shape, b"\1" + shape, 1))
    with pytest.raises(bigalign.Error, match=r"quantised.*print-word-vectors"):
        bigalign.open("a.ftz")
    for size in (50, 120, 600):
        Path("cut.bin").write_bytes(content[:size])
        with pytest.raises(bigalign.Error, match="cut or corrupt fastText"):
            bigalign.open("cut.bin")


def test_models_go_in_and_come_back():
    old, new = (Word2Vec(SENTENCES, vector_size=3, min_count=1, seed=seed) for seed in (1, 2))
    result = bigalign.align(old, new.wv, force=True)  # Models of a few sentences are noise.
    back = result.to_gensim()
    assert back.index_to_key == old.wv.index_to_key
    np.testing.assert_allclose(back["naïve"], result.map.transform(old.wv["naïve"]), atol=1e-6)
    old.wv.save("old.kv")
    with pytest.raises(bigalign.Error, match=r"pickle.*save_word2vec_format"):
        bigalign.open("old.kv")


def test_gensims_own_sample_files(real_tests):
    paths = sorted((real_tests / "formats").iterdir())
    assert len(paths) >= 11
    for path in paths:
        if path.name in ("lee_fasttext_new.bin", "toy-model.bin"):
            assert_holds(path, data_of(load_facebook_vectors(path)), atol=1e-6)
        elif path.name == "pretrained.vec":  # Its header promises rows that aren't there.
            with pytest.raises(EOFError):
                KeyedVectors.load_word2vec_format(path)
            with pytest.raises(bigalign.Error, match="allow_truncated=True"):
                bigalign.open(path)
        else:
            options = {"binary": path.suffix == ".bin", "no_header": "glove" in path.name}
            theirs = KeyedVectors.load_word2vec_format(
                path, unicode_errors="backslashreplace", **options
            )
            assert_holds(path, data_of(theirs))
