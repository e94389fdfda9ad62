from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from bigalign.algorithms.scoring import score_analogies, score_similarity, score_translation
from bigalign.feedback import warn
from bigalign.formats.dictionary import load_dictionary
from bigalign.formats.testsets import load_analogies, load_similarity
from bigalign.job.job import start
from bigalign.job.search import plan_search, search_inputs
from bigalign.location import Location
from bigalign.signatures import Evaluate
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


@verb(Evaluate)
def evaluate(args: Evaluate) -> Evaluation:
    """Score on "similarity", "analogy" or "translation" test files.

    With a `target` these are cross tests: a pair's first word, or an analogy's question, comes from
    `source`, and the second word or the answer from `target`.
    """
    load, score = _KINDS[args.kind]
    with start(args, search_inputs(args.source, args.target)) as job:
        tests = [(str(Location.of(name)), load(name)) for name in args.tests]
        searcher = plan_search(job, args)
        results = [score(searcher, name, items) for name, items in tests]
        for result in results:
            if result.coverage < 0.5:
                causes = ", or ".join(_causes_of_low_coverage(args))
                warn(
                    f"{result.test}: only {result.coverage:.0%} of it is covered. Perhaps {causes}."
                )
            elif args.kind == "translation" and args.map is None and _is_chance(result):
                warn(f"{result.test}: next to nothing is right. Align the two, or pass --map.")
        return Evaluation(args.kind, results, job.warnings)


def _causes_of_low_coverage(args: Evaluate) -> Iterator[str]:
    if args.kind == "translation":
        yield "TARGET is missing" if args.target is None else "its columns are swapped"
    if args.limit:
        yield "--limit leaves its words out"
    if not args.ignore_case:
        yield "case differs (pass --ignore-case)"
    yield "it is for other words"


def _is_chance(result: Any) -> bool:
    return result.covered >= 100 and (result.precision_at["10"] or 0) < 0.02
