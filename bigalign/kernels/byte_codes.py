"""Compiled steps of a search in 8 bits: coding rows, and scoring those that a bound lets through.

A row x is coded as `along`·axis + `step`·codes + an error. Since the codes and the error stand at
right angles to the axis, a product differs from that of the coded parts by at most
‖q's error‖·‖x's rest‖ + ‖q's coded rest‖·‖x's error‖, by the Cauchy–Schwarz inequality.
"""

import numpy as np
from numba import float32, uint64

from bigalign.kernels.compiled import compiled, inlined, reordered

# The rows of a table of facts, which has a column for each coded vector.
STEP, ALONG, ERROR, REST, PEAK, FACTS = range(6)


@reordered
def dot(first: np.ndarray, second: np.ndarray) -> float:
    total = float32(0)
    for index in range(len(first)):
        total += first[index] * second[index]
    return total


@inlined
def row_product(first: np.ndarray, row: int, second: np.ndarray, other: int) -> float:
    """Multiply two matrices' rows without making views, whose reference counts cost as much."""
    total = float32(0)
    for index in range(first.shape[1]):
        total += first[uint64(row), index] * second[uint64(other), index]
    return total


@compiled
def _largest_magnitude(values: np.ndarray) -> np.float32:
    """Compare the values' bits as integers, for which the compiler has a vector instruction."""
    bits, largest = values.view(np.int32), np.int32(0)
    for index in range(len(bits)):
        largest = max(largest, np.int32(bits[index] & 0x7FFFFFFF))
    return np.int32(largest).view(np.float32)


@compiled
def encode(
    vectors: np.ndarray, axis: np.ndarray, largest: int, zero: int
) -> tuple[np.ndarray, np.ndarray]:
    """Round what lies across a unit axis to `zero` ± `largest`. Return the bytes and the facts.

    REST is no less than the length of that part, coded or not. Rows of zeros bring the bytes to a
    multiple of 16 rows, with which their products take a third less time.
    """
    count, dim = vectors.shape
    codes, facts = np.empty((count + 15 & -16, dim), np.uint8), np.empty((FACTS, count), np.float32)
    codes[count:] = zero
    rest, error = np.empty(dim, np.float32), np.empty(dim, np.float32)
    for row in range(count):
        vector, code = vectors[row], codes[row]
        along = dot(vector, axis)
        for index in range(dim):
            rest[index] = vector[index] - along * axis[index]
        peak = _largest_magnitude(rest)
        step = max(peak / float32(largest), float32(1e-30))
        inverse = float32(1) / step
        for index in range(dim):
            whole = np.rint(rest[index] * inverse)
            error[index] = rest[index] - whole * step
            code[index] = np.int32(whole) + np.int32(zero)
        facts[STEP, row], facts[ALONG, row] = step, along
        facts[ERROR, row] = np.sqrt(dot(error, error))
        facts[REST, row] = np.sqrt(dot(rest, rest)) + facts[ERROR, row]
        facts[PEAK, row] = max(peak, abs(along))
    return codes, facts


@inlined
def _insert(scores: np.ndarray, ids: np.ndarray, query: int, score: float, row: int) -> None:
    """Put a row into a query's falling list, if it belongs there. A tie goes to the lower row."""
    place = scores.shape[1] - 1
    if score > scores[query, place] or (score == scores[query, place] and row < ids[query, place]):
        while place:
            above, its_row = scores[query, uint64(place - 1)], ids[query, uint64(place - 1)]
            if above > score or (above == score and its_row < row):
                break
            scores[query, uint64(place)], ids[query, uint64(place)] = above, its_row
            place -= 1
        scores[query, place], ids[query, place] = score, row


@reordered
def keep_best(
    products: np.ndarray,
    asking: np.ndarray,
    queries: np.ndarray,
    query_facts: np.ndarray,
    rows: np.ndarray,
    row_facts: np.ndarray,
    penalty: np.ndarray,
    ids: np.ndarray,
    best_scores: np.ndarray,
    best_ids: np.ndarray,
) -> int:
    """Update the lists of the queries numbered in `asking`, from their byte products with rows.

    A row is scored in float32 only if its bound reaches the end of the list. Return how many were.
    `query_facts` has a row for each query here, since they are read in any order.
    """
    count, dim = rows.shape
    steps, alongs, errors, rests = (
        row_facts[STEP],
        row_facts[ALONG],
        row_facts[ERROR],
        row_facts[REST],
    )
    rounding = float32(2.5e-7 * (dim + 8))  # The most that float32 loses in all these sums.
    largest_rest, largest_error = _largest_magnitude(rests), _largest_magnitude(errors)
    longest = largest_rest + _largest_magnitude(alongs)
    bounds, passes = np.empty(count, np.float32), np.zeros(count + 7 & -8, np.bool_)
    eights, largest_penalty, scored = passes.view(np.uint64), _largest_magnitude(penalty), 0
    for line in range(len(asking)):
        query = uint64(asking[line])
        step, along = query_facts[query, STEP], query_facts[query, ALONG]
        error, rest = query_facts[query, ERROR], query_facts[query, REST]
        margin = rounding * ((rest + abs(along)) * longest + largest_penalty)
        least = best_scores[query, -1] - margin
        # Most queries have no contender here, which a looser bound shows in one short loop.
        reach, contenders = least - (error * largest_rest + rest * largest_error), np.int32(0)
        for row in range(count):
            coded = float32(products[line, row]) * (step * steps[row]) + along * alongs[row]
            contenders = np.int32(contenders + np.int32(coded - penalty[row] >= reach))
        if not contenders:
            continue
        for row in range(count):
            bound = float32(products[line, row]) * (step * steps[row]) + along * alongs[row]
            bounds[row] = bound + (error * rests[row] + rest * errors[row] - penalty[row])
        for row in range(count):
            passes[row] = bounds[row] >= least
        for eight in range(len(eights)):
            if eights[eight]:
                for row in range(8 * eight, min(8 * eight + 8, count)):
                    if bounds[uint64(row)] >= least:
                        score = row_product(queries, query, rows, row) - penalty[uint64(row)]
                        _insert(best_scores, best_ids, query, score, ids[uint64(row)])
                        least, scored = best_scores[query, -1] - margin, scored + 1
    return scored


@compiled
def shares_of_best(
    products: np.ndarray, line_facts: np.ndarray, column_facts: np.ndarray
) -> np.ndarray:
    """Turn byte products back into approximate scores, each divided by its column's highest."""
    steps, alongs = column_facts[STEP], column_facts[ALONG]
    scores = np.empty((line_facts.shape[1], len(steps)), np.float32)
    highest = np.full(len(steps), 1e-20, np.float32)
    for line in range(len(scores)):
        step, along = line_facts[STEP, line], line_facts[ALONG, line]
        for column in range(len(steps)):
            score = float32(products[line, column]) * step * steps[column] + along * alongs[column]
            scores[line, column] = score
            highest[column] = score if score > highest[column] else highest[column]
    inverses = float32(1) / highest
    for line in range(len(scores)):
        for column in range(len(steps)):
            scores[line, column] *= inverses[column]
    return scores
