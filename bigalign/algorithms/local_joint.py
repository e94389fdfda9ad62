"""The local form of `joint`: one word's neighbourhoods, and the latent words that fill them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.engine.operations.join import NO_ROW
from bigalign.engine.operations.lookup import fetch_table, find_rows
from bigalign.engine.operations.search import Search
from bigalign.engine.operations.spelling import with_suggestions
from bigalign.errors import Error, quote
from bigalign.feedback import warn
from bigalign.geometry.latent import latent_coefficients
from bigalign.job.job import Job
from bigalign.table import Table

DEFAULT_SIZE = 200
MAX_SIZE = 5000


@dataclass(frozen=True)
class Neighbourhood:
    rows: np.ndarray  # Ascending, the centre among them.
    centre: np.ndarray
    radius: float


def neighbourhoods(
    job: Job, tables: list[Table], word: str, radius: float | None, size: int | None
) -> list[Neighbourhood]:
    """With a dictionary that lists the word, the second centre is its first translation."""
    words = [word, word]
    if job.dictionary:
        listed, sought = job.dictionary.source, pa.scalar(word)
        if job.fitting.ignore_case:
            listed, sought = pc.utf8_lower(listed), pc.utf8_lower(sought)
        if (entry := listed.index(sought.as_py()).as_py()) >= 0:
            words[1] = job.dictionary.target[entry].as_py()
    return [_around(job, *side, radius, size) for side in zip(tables, words, strict=True)]


def _around(
    job: Job, table: Table, word: str, radius: float | None, size: int | None
) -> Neighbourhood:
    run = job.run
    row = find_rows(run, table, pa.array([word]), ignore_case=job.fitting.ignore_case)
    if row[0] == NO_ROW:
        raise Error(f"{table.header.name} doesn't have {with_suggestions(run, table, [word])}.")
    centre = fetch_table(run, table, row)
    most = size or DEFAULT_SIZE if radius is None else MAX_SIZE + 1
    best = Search(run, table, "cosine", table).nearest(centre, range(1), most)
    distances, rows = 1 - best.scores[0], best.ids[0]
    if radius is not None:
        rows = rows[distances < radius]
        if len(rows) > MAX_SIZE:
            raise Error(
                f"{table.header.name} has more than {MAX_SIZE:,} words within {radius:g} of "
                f"{quote(word)}. Pass a smaller --radius, or --size."
            )
    reach = float(distances[-1]) if radius is None else radius
    return Neighbourhood(np.union1d(rows, row), centre.vectors(range(1))[0], reach)


def latent_words(
    job: Job, around: list[Neighbourhood], shared: list[np.ndarray], count: int
) -> list[np.ndarray]:
    """Each side's latent rows, which pair in order."""
    centres, radii = [each.centre for each in around], [each.radius for each in around]
    coefficients = latent_coefficients(shared, centres, radii, count, job.run.seed)
    if len(coefficients) < count:
        warn(
            f"Only {len(coefficients):,} of {count:,} latent words fell inside both "
            "neighbourhoods, so sampling ended. Wider neighbourhoods admit more."
        )
    return [coefficients @ rows for rows in shared]
