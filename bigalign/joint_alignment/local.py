"""The local form of `joint`: one word's neighbourhoods, and the latent words that fill them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.arguments.signatures import MAX_NEIGHBOURHOOD, JointArgs
from bigalign.engine.pairing.join import NO_ROW
from bigalign.engine.pairing.lookup import fetch_nonzero, fetch_table, find_rows
from bigalign.engine.pairing.spelling import with_suggestions
from bigalign.engine.running.run import Run
from bigalign.geometry.best import NO_ID
from bigalign.joint_alignment.latent import latent_coefficients
from bigalign.lists.dictionary import Dictionary
from bigalign.messages.errors import Error, quote
from bigalign.messages.feedback import warn
from bigalign.model.keys import find_spelled
from bigalign.model.table import Table
from bigalign.searching.exact import Search

DEFAULT_SIZE = 200


@dataclass(frozen=True)
class Neighbourhood:
    rows: np.ndarray  # Ascending, the centre among them.
    centre: np.ndarray
    radius: float


def neighbourhoods(
    run: Run, tables: list[Table], args: JointArgs, dictionary: Dictionary | None
) -> list[Neighbourhood]:
    """Find the words around --around in each of two tables.

    With a dictionary that lists the word, the second centre is its first translation.
    """
    words = [str(args.around)] * 2
    if dictionary:
        listed, sought = dictionary.source, pa.array(words[:1])
        if args.ignore_case:
            listed, sought = pc.utf8_lower(listed), pc.utf8_lower(sought)

        def find(words: pa.Array) -> np.ndarray:
            return pc.index_in(words, listed).fill_null(NO_ROW).to_numpy().copy()

        if (entry := int(find_spelled(sought, "text", find)[0][0])) != NO_ROW:
            words[1] = dictionary.target[entry].as_py()
    return [_around(run, *side, args) for side in zip(tables, words, strict=True)]


def _around(run: Run, table: Table, word: str, args: JointArgs) -> Neighbourhood:
    radius, size = args.radius, args.size
    row = find_rows(run, table, pa.array([word]), ignore_case=args.ignore_case)
    if row[0] != NO_ROW and not fetch_nonzero(run, table, row)[0]:
        raise Error(f"{table.header.name} has a row of zeros for {quote(word)}. Name another word.")
    if row[0] == NO_ROW:
        raise Error(f"{table.header.name} doesn't have {with_suggestions(run, table, [word])}.")
    centre = fetch_table(run, table, row)
    most = size or DEFAULT_SIZE if radius is None else MAX_NEIGHBOURHOOD + 1
    best = Search(run, table, "cosine", table).nearest(centre, range(1), most)
    distances, rows = 1 - best.scores[best.ids != NO_ID], best.ids[best.ids != NO_ID]
    if radius is not None:
        rows = rows[distances < radius]
        if len(rows) > MAX_NEIGHBOURHOOD:
            raise Error(
                f"{table.header.name} has more than {MAX_NEIGHBOURHOOD:,} words within "
                f"{radius:g} of {quote(word)}. Pass a smaller --radius, or --size."
            )
    reach = float(distances[-1]) if radius is None else radius
    return Neighbourhood(np.union1d(rows, row), centre.vectors(range(1))[0], reach)


def latent_words(
    around: list[Neighbourhood], shared: list[np.ndarray], count: int, seed: int
) -> list[np.ndarray]:
    """Make artificial anchor rows for both sides, which pair in order."""
    centres, radii = [each.centre for each in around], [each.radius for each in around]
    coefficients = latent_coefficients(shared, centres, radii, count, seed)
    if len(coefficients) < count:
        warn(
            f"Only {len(coefficients):,} of {count:,} latent words fell inside both "
            "neighbourhoods, so sampling ended. Wider neighbourhoods admit more."
        )
    return [coefficients @ rows for rows in shared]
