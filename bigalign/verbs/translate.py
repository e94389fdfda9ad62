import os
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from bigalign.arguments.signatures import SearchOptions, TranslateArgs
from bigalign.files.faults import explained
from bigalign.files.input_file import require_present
from bigalign.files.location import Location
from bigalign.formats.zarr.hub_store import is_hub, members_of
from bigalign.job.job import start
from bigalign.messages.errors import UsageError, quote
from bigalign.searching.asking import AskedWords, deliver, results_file
from bigalign.searching.search_plan import plan_search
from bigalign.tabular.result_tables import ResultTable
from bigalign.translating.lexicon_rows import LANGUAGE, SCHEMA, lexicon_rows
from bigalign.translating.translator import Translator, translation_needs
from bigalign.verbs import verb


@dataclass(frozen=True)
class Translated:
    word: str
    translation: str
    confidence: float  # The probability that the pair is right.
    language: str | None = None  # The translation's, in a folder of `unify`.


@dataclass(frozen=True)
class Lexicon:
    results: list[Translated]  # Each word's in turn, best first. Empty when they went to a file.
    words: int  # That were translated.
    pairs: int  # That were confident enough to keep.
    unknown: list[str]
    warnings: list[str]
    recall: float = 1.0  # Of the search for candidates, as measured against an exact one.

    def to_pandas(self) -> Any:
        has_languages = any(each.language for each in self.results)
        schema = SCHEMA.insert(0, LANGUAGE) if has_languages else SCHEMA
        return pa.Table.from_pylist(list(map(vars, self.results)), schema).to_pandas()


@verb(TranslateArgs)
def translate(args: TranslateArgs) -> Lexicon:
    """Translate words of `source` into `target`, each with the probability that it is right.

    `source` may instead be a folder of `unify`, with the language to translate as `from_`. With
    `output`, a table of word, translation and confidence is streamed there.
    """
    source, targets, pivot = (
        (args.source, {None: args.target}, None) if args.target is not None else _in_hub(args)
    )
    others = targets | dict([pivot] if pivot else [])
    inputs = {"source": source} | {f"target {name or ''}".strip(): e for name, e in others.items()}
    with start(args, inputs, files=[results_file(args.output)]) as job:
        (file,), schema = job.files, SCHEMA if None in targets else SCHEMA.insert(0, LANGUAGE)
        form = ResultTable(file.location.name if file else "-", schema, ".3f", tsv_heading=False)
        asked = AskedWords(job, args, args.k * len(targets))
        searcher, (words, *tables) = plan_search(
            job,
            SearchOptions(recall=args.recall, ignore_case=args.ignore_case),
            ["source", *["target"] * len(others)],
            more=translation_needs([each.header for each in job.inputs[1:]], bool(pivot)),
        )
        rows, recalls = None if args.all else asked.rows(searcher), [1.0]

        count = len(words) if rows is None else len(rows)
        by_name = dict(zip(others, tables, strict=True))

        def translator(name: str | None) -> Translator:
            third = by_name[pivot[0]] if pivot and name != pivot[0] else None
            return Translator(
                job.run, words, by_name[name], args, args.recall, job.dictionary, third
            )

        translators = {name: partial(translator, name) for name in targets}
        find = partial(lexicon_rows, translators, recalls, rows, count, args.k, args.min_confidence)
        found, pairs = deliver(job, form, find, args.output, is_long=args.all)
        results = [Translated(**row) for row in found]
        return Lexicon(results, count, pairs, asked.unknown, job.warnings, min(recalls))


def _in_hub(args: TranslateArgs) -> tuple[str, dict[str | None, Any], tuple[str, str] | None]:
    """Return the store to translate from, and those to translate into, by their names.

    The hub's name and store come last, if some translation is between two other members.
    """
    is_path = isinstance(args.source, str | os.PathLike)
    with explained():
        if is_path:
            require_present(folder := Location.of(args.source))
        if not (is_path and is_hub(folder)):
            raise UsageError("Name a TARGET to translate into, or a folder of `unify` as SOURCE.")
        names = list(members_of(folder))
    wanted = [args.to] if isinstance(args.to, str) else args.to
    for name in (args.from_, *(wanted or ())):
        if name not in names:
            problem = (
                "Name the words' language" if name is None else f"{folder} has no {quote(name)}"
            )
            raise UsageError(f"{problem}. --from and --to take one of {', '.join(names)}.")
    if not (others := [name for name in wanted or names if name != args.from_]):
        raise UsageError("There is no other language to translate into. Name one with --to.")
    stores = {name: f"{os.fspath(args.source).rstrip('/')}/{name}.zarr" for name in names}
    hub = names[0]
    pivot = (hub, stores[hub]) if args.from_ != hub and others != [hub] else None
    return stores[str(args.from_)], {name: stores[name] for name in others}, pivot
