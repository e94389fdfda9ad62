import os
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from bigalign.arguments.signatures import EvaluateArgs, SearchOptions
from bigalign.engine.running.list_memory import TEST_ITEM_BYTES
from bigalign.files.location import Location
from bigalign.fitting.too_few_pairs import ENOUGH, causes_of_few_usable
from bigalign.job.job import start
from bigalign.lists.dictionary import load_dictionary
from bigalign.lists.testsets import load_analogies, load_similarity
from bigalign.messages.feedback import warn
from bigalign.searching.evaluation import (
    DETAIL_RANKS,
    details_schema,
    score_analogies,
    score_similarity,
    score_translation,
)
from bigalign.searching.search_plan import plan_search, search_inputs
from bigalign.searching.searcher import Searcher
from bigalign.tabular.result_tables import ResultTable
from bigalign.translating.precision import score_translator
from bigalign.translating.translator import Translator, translation_needs
from bigalign.verbs import verb

_KINDS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "similarity": (load_similarity, score_similarity),
    "analogy": (load_analogies, score_analogies),
    "translation": (load_dictionary, score_translation),
}


@dataclass(frozen=True)
class Evaluation:
    kind: str
    results: list[Any]  # A Similarity, Analogies or Translation for each test file, in order.
    warnings: list[str]
    cross: bool = False  # Whether answers came from a second embedding.
    recall: float = 1.0  # Of the search, as measured against an exact one.

    def to_pandas(self) -> Any:
        """Return a row for each test."""
        return pa.Table.from_pylist(list(map(asdict, self.results))).flatten().to_pandas()


@verb(EvaluateArgs)
def evaluate(args: EvaluateArgs) -> Evaluation:
    """Score on "similarity", "analogy" or "translation" test files.

    With a `target` these are cross tests: a pair's first word, or an analogy's question, comes from
    `source`, and the second word or the answer from `target`.
    """
    load, score = _KINDS[args.kind]
    inputs = search_inputs(args.source, args.target)
    with start(args, inputs, files=[args.details], reads=args.tests) as job:
        tests = [
            (
                str(Location.of(given)) if isinstance(given, str | os.PathLike) else "the test",
                load(given, job.lists.reserve(TEST_ITEM_BYTES)),
            )
            for given in args.tests
        ]
        if args.retrieval == "translate":
            looking_up = SearchOptions(recall=args.recall, ignore_case=args.ignore_case)
            needs = translation_needs([job.inputs[1].header])
            searcher, tables = plan_search(job, looking_up, ["source", "target"], more=needs)
            translator = Translator(job.run, tables[0], tables[1], args, args.recall)
            score = partial(score_translator, translator)
        else:
            searcher, _ = plan_search(job, args, ["source", "target"][: len(job.inputs)])
        if args.kind == "translation":
            sides = searcher.vocabulary(searcher.source), searcher.vocabulary(searcher.target)
            tests = [(name, pairs.without_headings(*sides)) for name, pairs in tests]
        (file,) = job.files
        scored = [
            score(searcher, name, items, DETAIL_RANKS if file else 1) for name, items in tests
        ]
        results = [result for result, _ in scored]
        if file:
            with file.draft.create() as stream:
                form = ResultTable(file.location.name, details_schema(args.kind))
                form.write(stream, (details for _, details in scored))
        for result, (_, items) in zip(results, tests, strict=True):
            causes = _causes(args, searcher, items) if result.coverage < ENOUGH else []
            if causes or result.coverage < 0.5:
                why = " ".join(causes) or f"Perhaps {_untested_cause(args, searcher)}."
                warn(f"{result.test}: only {result.coverage:.0%} of it is covered. {why}")
            elif args.kind == "translation" and args.map is None and _is_chance(result):
                warn(f"{result.test}: next to nothing is right. Align the two, or pass --map.")
        recall = translator.recall if args.retrieval == "translate" else searcher.search.recall
        return Evaluation(args.kind, results, job.warnings, args.target is not None, recall)


def _causes(args: EvaluateArgs, searcher: Searcher, items: Any) -> list[str]:
    if args.kind == "translation":
        columns = [items.source, items.target]
    else:
        rows = (
            each.words if args.kind == "analogy" else (each.first, each.second) for each in items
        )
        columns = [pa.array(words, pa.string()) for words in zip(*rows, strict=True)]
    tables = [searcher.source] * (len(columns) - 1) + [searcher.target]
    return causes_of_few_usable(searcher.run, tables, columns, args.ignore_case)


def _untested_cause(args: EvaluateArgs, searcher: Searcher) -> str:
    if args.kind == "translation" and args.target is None:
        return "TARGET is missing"
    is_limited = searcher.source.header.is_limited or searcher.target.header.is_limited
    return "--limit leaves its words out" if is_limited else "it is for other words"


def _is_chance(result: Any) -> bool:
    return result.covered >= 100 and (result.precision_at["10"] or 0) < 0.02
