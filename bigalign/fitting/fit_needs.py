"""Whether two inputs can be fitted, and the memory that it takes."""

from bigalign.arguments.options import FitOptions
from bigalign.engine.running import memory
from bigalign.engine.running.memory import MB, Needs
from bigalign.fitting.methods import contrastive, induction, rcsls
from bigalign.fitting.methods.catalogue import METHODS, summation_for
from bigalign.fitting.pair_rules import by_position
from bigalign.fitting.robust import sample_rows
from bigalign.fitting.selection import candidate_options
from bigalign.messages.errors import Error
from bigalign.model.table import Header

_SVD_MATRICES = 7
_SAMPLE_COPIES = 4
_TILES = 60 * MB


def fit_needs(options: FitOptions, source: Header, target: Header) -> Needs:
    dims = source.dim, target.dim
    if options.dictionary is None and not options.unsupervised:
        by_position(source, target)
    if options.no_reflection and dims[0] != dims[1]:
        raise Error(
            f"--no-reflection needs equal dimensions, and {source.name} has {dims[0]} while "
            f"{target.name} has {dims[1]}. Drop the option."
        )
    candidates = candidate_options(options)
    methods = {each.method for each in candidates}
    sums = sum(each.bytes(*dims) for each in {summation_for(c, *dims) for c in candidates})
    matrix = 8 * dims[0] * dims[1]
    largest = 8 * max(dims) ** 2 if any(any(METHODS[m].grams) for m in methods) else matrix
    sample = 4 * sum(dims) * min(sample_rows(options, dims), source.rows) // MB * memory.MB
    # A task holds its accumulator, a batch's products in float32, and their sum.
    alone = 2 * sums + _SVD_MATRICES * largest + _SAMPLE_COPIES * sample
    needs = Needs((len(candidates) + 1) * matrix, 5 * sums // 2, alone, spilled=source.bytes)

    def in_memory(rows: int) -> int:
        return sum(4 * min(rows, side.rows) * side.dim for side in (source, target))

    if options.induces_pairs or options.method == "auto":
        scores = 4 * min(induction.LEARNING_ROWS, max(source.rows, target.rows)) ** 2
        alone = _TILES + max(4 * scores, 3 * in_memory(induction.FREQUENT_ROWS))
        needs |= Needs(
            per_task=scores + 3 * in_memory(induction.LEARNING_ROWS), alone=alone, compiles=True
        )
    if "rcsls" in methods:
        pairs = in_memory(rcsls.MOST_PAIRS)
        needs |= Needs(
            per_task=2 * pairs,
            alone=_TILES + 4 * pairs + 3 * in_memory(rcsls.NEGATIVES) // 2,
            compiles=True,
        )
    if "contrastive" in methods:
        pool = in_memory(contrastive.POOL_ROWS + contrastive.MOST_PAIRS)
        needs |= Needs(
            per_task=2 * in_memory(contrastive.MOST_PAIRS), alone=_TILES + 5 * pool, compiles=True
        )
    return needs
