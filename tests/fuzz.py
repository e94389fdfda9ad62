"""Feed the parsers mutated files: python -m tests.fuzz SECONDS [SEED]

Bounds checks are on. A parser may return rows or raise `bigalign.Error`, and nothing else.
"""

import faulthandler
import os
import random
import sys
import tempfile
import time
import warnings
from decimal import Decimal
from pathlib import Path

import numpy as np

SPLICES = [
    *(
        b" ",
        b"\n",
        b"\t",
        b",",
        b";",
        b'"',
        b"\r",
        b"\0",
        b"-",
        b".",
        b"e",
        b"[",
        b"]",
        b"\xff",
        b"\xc3",
    ),
    *(b"nan", b"1e999", b"9" * 25, b"e-", b"\xff\xff\xff\x7f", b"0" * 70, b"\n\n", b"1,5"),
]


def samples(folder):
    from gensim.models import FastText
    from gensim.models.fasttext import save_facebook_model

    import bigalign

    words = ["the", "naïve", "1.0", '"', "a,b", "日本"]
    rows = bigalign.from_arrays(words, np.random.default_rng(0).normal(size=(6, 3)))
    for suffix in ("vec", "bin", "csv", "tsv", "npy", "safetensors", "parquet", "vec.gz"):
        bigalign.convert(rows, folder / f"sample.{suffix}")
    bigalign.convert(rows, folder / "sample.glove", format="glove")
    model = FastText([words], vector_size=3, min_count=1, bucket=9)
    save_facebook_model(model, str(folder / "sample.fasttext"))
    (folder / "sample.list.csv").write_text('text,v\na,"[1.5, 2]"\nb,"[3, 4e-2]"\n')
    (folder / "sample.pairs").write_text('es,en\nperro,dog,1\n"a b",c,2\n')
    return [(path.name[6:], path.read_bytes()) for path in sorted(folder.glob("sample.*"))]


def mutated(rng, content):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4, 12])):
        at, span = rng.randrange(len(content) + 1), rng.choice([0, 0, 1, 1, 4, 30, 10**4])
        other = rng.randrange(len(content) + 1)
        content[at : at + span] = rng.choice(
            [b"", rng.randbytes(min(span, 4)), rng.choice(SPLICES), content[other : other + 20]]
        )
    return bytes(content)


def read_all(path, skip_bad_rows):
    from bigalign.arguments.options import ReadOptions
    from bigalign.files.input_file import open_file
    from bigalign.formats.file_readers import reader_for
    from bigalign.lists.dictionary import load_dictionary

    if path.suffix == ".pairs":
        load_dictionary(path)
        return
    source = open_file(path)
    options = ReadOptions(skip_bad_rows=skip_bad_rows)
    reader = reader_for(source)(source, options, np.dtype(np.float32))
    for segment in range(reader.segments):
        for block in reader.blocks(segment):
            batch = block().batch
            assert batch.vectors.shape == (len(batch.words), reader.header.dim)
            assert np.isfinite(batch.vectors).all()


def number(rng):
    if rng.random() < 0.3:  # On the boundary between two float32s, or a hair from it.
        low = np.float32(rng.uniform(-1, 1) * 10.0 ** rng.randint(-44, 37))
        middle = Decimal((float(low) + float(np.nextafter(low, np.float32(np.inf)))) / 2)
        return f"{middle:.{rng.randint(7, 40)}e}"
    whole, fraction = (
        "".join(rng.choices("0123456789", k=rng.choice([0, 1, 1, 4, 8, 9, 17, 22]))) for _ in "ab"
    )
    exponent = rng.choice(["", "", f"e{rng.randint(-60, 15)}", f"E+0{rng.randint(0, 9)}"])
    return (
        rng.choice(["", "-", "+"])
        + (whole or "0" * (not fraction))
        + rng.choice([".", "." * bool(fraction)])
        + fraction
        + exponent
    )


def check_numbers(rng, path):
    """Parsed floats equal Python's, and printed ones read back."""
    import bigalign

    cells = [number(rng) for _ in range(2000)]
    cells = [cell if abs(float(cell)) < 3e38 else "1" for cell in cells]
    path.write_text(
        "1000 2\n" + "".join(f"w{n} {cells[2 * n]} {cells[2 * n + 1]}\n" for n in range(1000))
    )
    for dtype in ("float64", "float32"):
        expected = np.array([float(cell) for cell in cells]).astype(dtype).tobytes()
        assert bigalign.convert(path, dtype=dtype).to_numpy().tobytes() == expected
    printed = bigalign.convert(path, path.with_name("printed.vec"), overwrite=True)
    assert printed.to_numpy().tobytes() == expected


def fuzz(folder, seed, go_on):
    import bigalign

    rng, originals, cases = random.Random(seed), samples(folder), 0
    while go_on(cases):
        if cases % 500 == 0:
            check_numbers(rng, folder / "numbers.vec")
        suffix, content = rng.choice(originals)
        (path := folder / f"case{suffix}").write_bytes(content := mutated(rng, content))
        try:
            read_all(path, rng.random() < 0.5)
        except bigalign.Error:
            pass
        except Exception as error:
            error.add_note(f"case{suffix}: {content!r:.3000}")
            raise
        cases += 1
    return cases


if __name__ == "__main__":
    end = time.monotonic() + float(sys.argv[1])

    def in_time(cases):
        faulthandler.dump_traceback_later(60, exit=True)  # A hang.
        return time.monotonic() < end

    with tempfile.TemporaryDirectory() as temporary, warnings.catch_warnings(action="ignore"):
        os.environ |= {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": temporary}
        print(f"{fuzz(Path(temporary), int([*sys.argv, 0][2]), in_time):,} cases, no failure")
