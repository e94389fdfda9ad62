"""The token tables of language models, with vocabularies that the `tokenizers` library saved."""

import json
import sys
from itertools import product
from pathlib import Path
from string import ascii_lowercase

import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer

import bigalign
from tests.support import Data, assert_holds, cli, rotation, shrunk

BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True}
METASPACE = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"}
SPACE_TO_MARK = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
FLAGS = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False) | {"special": True}
KEYS = ["<unk>", "water", "##ing", "café", "水"]
TOKENS = {
    "byte-level": ["<unk>", "Ġwater", "ing", "ĠcafÃ©", "Ġæ°´"],
    "wordpiece": KEYS,
    "unigram": ["<unk>", "▁water", "ing", "▁café", "▁水"],
    "byte-fallback": ["<unk>", "▁water", "ing", "▁café", "▁水"],
}


def numbered(tokens):
    return {token: row for row, token in enumerate(tokens)}


def save_tokenizer(kind, tokens, path="tokenizer.json", added=()):
    """Have the library save a tokenizer whose first token is special, and return it."""
    bpe = {"type": "BPE", "vocab": numbered(tokens), "merges": []}
    wordpiece = {"type": "WordPiece", "vocab": numbered(tokens), "unk_token": tokens[0]}
    wordpiece |= {"continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    unigram = {"type": "Unigram", "unk_id": 0, "vocab": [[token, -1.0] for token in tokens]}
    parts = {
        "byte-level": {"model": bpe, "pre_tokenizer": BYTE_LEVEL, "decoder": BYTE_LEVEL},
        "wordpiece": {"model": wordpiece, "pre_tokenizer": {"type": "BertPreTokenizer"}},
        "unigram": {"model": unigram, "pre_tokenizer": METASPACE, "decoder": METASPACE},
        "byte-fallback": {
            "model": bpe | {"byte_fallback": True},
            "normalizer": {"type": "Sequence", "normalizers": [SPACE_TO_MARK]},
        },
        "suffix": {"model": bpe | {"end_of_word_suffix": "</w>"}},
        "unmarked": {"model": bpe, "pre_tokenizer": {"type": "Whitespace"}},
    }[kind]
    special = [(0, tokens[0]), *enumerate(added, len(tokens))]
    parts["added_tokens"] = [{"id": row, "content": token} | FLAGS for row, token in special]
    tokenizer = Tokenizer.from_str(json.dumps({"version": "1.0"} | parts))
    tokenizer.save(path)
    return tokenizer


def save_model(rows, path="model.safetensors"):
    matrix = np.random.default_rng(0).normal(size=(rows, 3)).astype(np.float32)
    save_file({"positions": matrix[:2], "tokens": matrix}, path)
    return matrix


MODEL = "model.safetensors#words=tokenizer.json"


@pytest.mark.parametrize("kind", TOKENS)
def test_every_kind_of_tokenizer_gives_the_same_keys_in_row_order(kind):
    save_tokenizer(kind, TOKENS[kind])
    expected = Data(KEYS, save_model(5))
    with shrunk(30):
        assert_holds(MODEL, expected)


def test_byte_level_words_are_what_the_library_decodes():
    letters = [chr(code) for code in (*range(33, 127), *range(161, 173), *range(174, 324))]
    words = [f"Ġ{first}{second}" for first, second in product("ÃÐ", letters)]
    tokenizer = save_tokenizer("byte-level", ["<unk>", *words, *letters])
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    save_model(1 + len(words) + len(letters))
    keys = list(bigalign.open(MODEL).words)
    decoded = {row: tokenizer.decode([row]).strip(" ") for row in range(1, 1 + len(words))}
    whole = {row: text for row, text in decoded.items() if "\ufffd" not in text}
    assert len(whole) == 128 and whole == {row: keys[row] for row in whole}
    assert len(set(keys)) == len(keys)


@pytest.mark.parametrize(
    ("kind", "spelt"),
    [
        ("byte-level", {"Ġ": r"##\x20", "ĠĠ": r"##\x20\x20", "Ċ": r"##\x0a", "Ã": r"##\xc3"}),
        ("byte-level", {"#": "###", "Ġ#": "#", "Ġ###": r"\x23##"}),
        ("byte-fallback", {"<0x41>": "##<0x41>", "A": "##A", "▁A": "A", "▁": r"##\x20"}),
        ("suffix", {"water</w>": "water", "water": "water##"}),
        ("unmarked", {"water": "water", "ing": "ing"}),
    ],
)
def test_odd_tokens_keep_keys_of_their_own_that_text_can_hold(kind, spelt):
    save_tokenizer(kind, ["<unk>", *spelt, "Ġa" if kind == "byte-level" else "</w>"])
    save_model(len(spelt) + 2)
    assert cli(f"convert {MODEL} -o out.vec").status == 0
    assert list(bigalign.open("out.vec").words)[1:-1] == list(spelt.values())


def test_padding_is_left_out_and_added_tokens_keep_their_rows():
    save_tokenizer("unigram", TOKENS["unigram"], added=["<mask>"])
    matrix = save_model(9)
    assert "names 6 of its 9 rows" in cli(f"convert {MODEL} -o out.npy").err
    assert_holds("out.npy", Data([*KEYS, "<mask>"], matrix[:6]))
    assert_holds(f"{MODEL},limit=2", Data(KEYS[:2], matrix[:2]))
    assert_holds(f"{MODEL},limit=8", Data([*KEYS, "<mask>"], matrix[:6]))
    matrix[[1, 7]] = np.nan
    np.save("bad.npy", matrix)
    kept = bigalign.open("bad.npy#words=tokenizer.json", skip_bad_rows=True)
    assert_holds(kept, Data(["<unk>", *KEYS[2:], "<mask>"], matrix[[0, 2, 3, 4, 5]]))
    assert_holds(MODEL, Data(KEYS, save_model(5)))  # The added token has no row.


def test_a_vocab_json_is_read_as_tokens_unless_it_is_wanted_as_written():
    Path("vocab.json").write_text(json.dumps(numbered(TOKENS["byte-level"]), indent=1))
    matrix, path = save_model(7)[:5], "model.safetensors#words=vocab.json"
    assert_holds(path, Data(["##<unk>", *KEYS[1:]], matrix))
    assert "add ,column=word" in cli(f"info {path}").err
    assert_holds(f"{path},column=word", Data(TOKENS["byte-level"], matrix))


def test_a_vocab_json_of_words_keeps_them():
    words = ["version", "vocab", "Ġnien", "new york", *ascii_lowercase]
    Path("vocab.json").write_text(json.dumps(numbered(words)))
    assert_holds("model.safetensors#words=vocab.json", Data(words, save_model(30)))


def test_refusals_name_the_cause(monkeypatch):
    save_tokenizer("wordpiece", KEYS)
    save_model(4)
    assert "has 5 tokens and model.safetensors has 4 rows" in cli(f"info {MODEL}").err
    matrix = save_model(5)
    save_file({"head": -matrix, "positions": matrix[:2], "tokens": matrix}, "model.safetensors")
    assert "vector=NAME to the path, with one of: 'head', 'tokens'." in cli(f"info {MODEL}").err
    assert_holds(f"{MODEL},vector=tokens", Data(KEYS, matrix))
    Path("tokenizer.json").write_bytes(Path("tokenizer.json").read_bytes()[:-9])
    assert "tokenizer.json can't be read by tokenizers" in cli(f"info {MODEL}").err
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert "pip install '.[tokenizers]'" in cli(f"info {MODEL}").err


def random_words(rng, count, letters):
    """Distinct words that grow longer on the whole, as in order of frequency."""
    lengths = 3 + np.arange(2 * count) * 8 // count + rng.integers(0, 3, 2 * count)
    return list(dict.fromkeys("".join(rng.choice(list(letters), n)) for n in lengths))[:count]


def test_a_model_of_many_languages_keeps_its_score_against_word_vectors(rng):
    words, foreign = random_words(rng, 2000, "abcdefghijklm"), random_words(rng, 3000, "nopqrstuvw")
    tokens = [f"▁{word}" if row % 3 else word for row, word in enumerate(foreign)]
    save_tokenizer("unigram", ["<unk>", *tokens, *(f"▁{word}" for word in words[:400])])
    vectors = rng.normal(size=(2000, 16))
    shared = vectors[:400] @ rotation(rng, 16, 16) + 0.7 * rng.normal(size=(400, 16))
    np.save("model.npy", np.concatenate([rng.normal(size=(3001, 16)), shared]))
    Data(words, vectors).save("words.vec")
    done = cli("fit model.npy#words=tokenizer.json words.vec -o map")
    assert done.status == 0
    assert "Fitted on 400 pairs" in done.out + done.err and "held-out words" in done.out + done.err


def test_an_alphabet_at_the_start_is_not_alphabetical_order(rng):
    words = random_words(rng, 3000, ascii_lowercase)
    save_tokenizer("wordpiece", ["<unk>", *map(chr, range(0x4E00, 0x4E00 + 1000)), *words])
    matrix = save_model(4001)
    Data([*words[:500], *map(str, range(500))], matrix[1001:2001]).save("words.vec")
    done = cli(f"fit {MODEL},limit=3000 words.vec -o map")
    assert done.status == 0 and "alphabetical" not in done.err
