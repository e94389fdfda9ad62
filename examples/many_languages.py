"""Spanish, French and English in one space (section IV-C): many_languages.py VECTORS TESTS"""

import sys
from pathlib import Path

from output import table

import bigalign

vectors, dictionaries = Path(sys.argv[1]), Path(sys.argv[2]) / "dictionaries"
es, fr, en = (bigalign.open(vectors / f"{name}.bin", limit=200_000) for name in ("es", "fr", "en"))


def training(pair):
    return {"dictionary": dictionaries / f"{pair}.train.txt"}


def spanish_to_french(source, target, **options):
    test = dictionaries / "es-fr.test.txt"
    (result,) = bigalign.evaluate(
        "translation", source, target, test=test, retrieval="csls", **options
    ).results
    return list(result.precision_at.values())


# The first fit moves English once. Every other language then goes onto English as it now stands.
es_shared = bigalign.align(es, en, method="whitened", **training("es-en"))
en_shared = bigalign.apply(es_shared.map, en, side="target")
fr_shared = bigalign.align(fr, en_shared, method="whitened", fixed_target=True, **training("fr-en"))

rotated = bigalign.align(es, en, **training("es-en")), bigalign.align(fr, en, **training("fr-en"))
direct = {
    method: bigalign.fit(es, fr, method=method, **training("es-fr"))
    for method in ("orthogonal", "whitened")
}
table(
    "Table IX: Spanish to French",
    ["", "P@1", "P@5", "P@10"],
    [
        ["unaligned", *spanish_to_french(es, fr)],
        ["orthogonal, through English", *spanish_to_french(*rotated)],
        ["orthogonal, direct", *spanish_to_french(es, fr, map=direct["orthogonal"])],
        ["whitened, through English", *spanish_to_french(es_shared, fr_shared)],
        ["whitened, direct", *spanish_to_french(es, fr, map=direct["whitened"])],
    ],
)
