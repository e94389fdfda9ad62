"""The three forms of `joint`: streamed, dense and local."""

from __future__ import annotations

import math
from functools import partial

import numpy as np
import pyarrow as pa

from bigalign.algorithms import local_joint as neighbourhood
from bigalign.algorithms.pairing import Match, Pairing, pair_rows, pair_up
from bigalign.algorithms.solver import NOTHING_HELD
from bigalign.engine.operations.lookup import fetch_vectors, fetch_words
from bigalign.engine.operations.merge import Merged
from bigalign.engine.operations.reduce import first_pairs, only_zeros, reduce_pairs
from bigalign.engine.running.memory import MB, Needs
from bigalign.engine.shuffling.staging import checkpoint
from bigalign.engine.tables import InMemory, mapped
from bigalign.errors import Error
from bigalign.feedback import warn
from bigalign.geometry import lowrank
from bigalign.geometry.affine import IDENTITY, working_type
from bigalign.geometry.faithfulness import faithfulness
from bigalign.geometry.sums import Summation
from bigalign.job.inputs import Input
from bigalign.job.job import Job
from bigalign.mapfile import Contents
from bigalign.mapping import Map
from bigalign.table import Header, Table
from bigalign.verdict import Statistics

SIZES = (2, 5, 10, 20, 50)
SAMPLE_ROWS = 1000
_MEASURING = 50 * MB


class JointAligner:
    def __init__(
        self, job: Job, inputs: list[Input], dim: int, mu: float, *, wants_map: bool
    ) -> None:
        self._job, self._inputs, self._dim, self._mu, self._wants_map = (
            job,
            inputs,
            dim,
            mu,
            wants_map,
        )
        dims = [side.header.dim for side in inputs]
        self._summation = Summation(grams=(True, True), in_float64=True)
        sums = self._summation.bytes(*dims)
        solving = 2 * sums + lowrank.dense_bytes(2 * sum(dims), sum(dims)) + _MEASURING
        job.plan(Needs(per_task=3 * sums, alone=solving))

    def _pairing(self, source: Table, target: Table) -> Pairing:
        job = self._job
        return pair_up(
            job.run, Match(job.run, source, target), job.dictionary, None, job.fitting.ignore_case
        )

    def whole(self) -> list[Table]:
        job, tables = self._job, [side.table for side in self._inputs]
        if not job.maps:  # Or the run that this one resumes has solved it.
            pairing = self._pairing(*tables)
            if reason := self._solve_from_moments(pairing):
                return self._densely_instead(pairing, reason)
            del pairing
        solution, run = job.maps[0]._solution, job.run

        # Only the images, which are small, are exchanged between the sides.
        images = [
            checkpoint(run, mapped(*side))
            for side in zip(tables, (solution.source, solution.target), strict=True)
        ]
        forward = self._pairing(*images)
        if forward.rows is None:
            backward = Match(
                run, images[1], images[0], ignore_case=job.fitting.ignore_case
            ).gathered
        else:
            backward = pair_rows(run, images[1], images[0], forward.rows[::-1]).gathered
        pull = partial(lowrank.pulled, np.array(job.summary["pull"]))
        embedded: list[Table] = [
            Merged(image, partners, IDENTITY, 1, pull)
            for image, partners in zip(images, (backward, forward.gathered), strict=True)
        ]
        rng = np.random.default_rng(run.seed)
        self._measure(
            tables,
            embedded,
            [rng.choice(len(t), min(len(t), SAMPLE_ROWS), replace=False) for t in tables],
        )
        return embedded

    def _solve_from_moments(self, pairing: Pairing) -> str | None:
        """Set the job's map, or say why there can't be one."""
        job, gathered = self._job, pairing.gathered
        if not pairing.source_words == pairing.target_words == gathered.count:
            return "the dictionary's pairs aren't one-to-one"
        sums = reduce_pairs(job.run, gathered, self._summation, NOTHING_HELD).sums
        if not sums.count:
            raise only_zeros(gathered)
        with job.run.here("Solving"):
            reduced = lowrank.reduced(sums.moments, self._dim, self._mu)
        if reduced is None:
            return f"fewer than {self._dim + 1} eigenvalues are below 1 − μ"
        rmse = math.sqrt(sums.moments.mean_squared_error(reduced.solution)[0])
        used = {"method": "joint", "dim": self._dim, "mu": self._mu}
        identities = [side.identity for side in self._inputs]
        job.maps = [
            Map(Contents(reduced.solution, used, Statistics(sums.count, rmse=rmse), identities))
        ]
        job.summary = {"form": "streamed", "pairs": sums.count, "pull": reduced.pull.tolist()}
        return None

    def _densely_instead(self, pairing: Pairing, reason: str) -> list[Table]:
        why = f"The streamed form doesn't apply, since {reason}"
        remedy = "Use one-to-one pairs and a smaller --dim."
        if self._wants_map:
            raise Error(f"{why}, and the dense form has no map. {remedy} Or drop --save-map.")
        self._require_room(pairing.source_words + pairing.target_words, f"{why}. {remedy}")
        warn(f"{why}. The dense form was used, which writes only the paired words.")
        gathered = pairing.gathered
        arrivals, _ = first_pairs(self._job.run, gathered, gathered.count, NOTHING_HELD)
        (rows, left), (partners, right) = (
            np.unique(side, return_inverse=True)
            for side in (arrivals.source_rows, arrivals.target_rows)
        )
        return self._dense(
            [self._held(*side) for side in zip(self._inputs, (rows, partners), strict=True)],
            np.stack([left, right]),
            [],
        )

    def local(self, word: str, radius: float | None, size: int | None, latent: int) -> list[Table]:
        job = self._job
        around = neighbourhood.neighbourhoods(
            job, [side.table for side in self._inputs], word, radius, size
        )
        self._require_room(sum(len(each.rows) + latent for each in around), "Use fewer words.")
        tables = [
            self._held(side, each.rows) for side, each in zip(self._inputs, around, strict=True)
        ]
        gathered = self._pairing(*tables).gathered
        arrivals, partners = first_pairs(job.run, gathered, gathered.count, NOTHING_HELD)
        anchors = (
            neighbourhood.latent_words(job, around, [arrivals.vectors, partners], latent)
            if latent
            else []
        )
        return self._dense(tables, np.stack([arrivals.source_rows, arrivals.target_rows]), anchors)

    def _require_room(self, rows: int, advice: str) -> None:
        dim = max(side.header.dim for side in self._inputs)
        try:
            self._job.plan(Needs(alone=lowrank.dense_bytes(rows, dim) + _MEASURING))
        except Error as refusal:
            raise Error(
                f"{advice} The dense form on {rows:,} rows doesn't fit: {refusal}"
            ) from None

    def _held(self, side: Input, rows: np.ndarray) -> InMemory:
        table, run = side.table, self._job.run
        key_type = "integer" if table.header.key_type == "position" else table.header.key_type
        header = Header(side.name, len(rows), table.header.dim, table.header.dtype, key_type)
        return InMemory(
            header, pa.array(fetch_words(run, table, rows)), fetch_vectors(run, table, rows)
        )

    def _dense(
        self, tables: list[InMemory], pairs: np.ndarray, anchors: list[np.ndarray]
    ) -> list[Table]:
        """`anchors` are each side's latent rows. They take part, and are then left out."""
        count = len(anchors[0]) if anchors else 0
        sides = [np.vstack([table.array, *anchors[n : n + 1]]) for n, table in enumerate(tables)]
        anchor_pairs = np.arange(count) + np.array([[len(table)] for table in tables])
        if (total := sum(map(len, sides))) <= self._dim:
            raise Error(
                f"{total} rows can't fill {self._dim} dimensions. Use more words or a lower --dim."
            )
        with self._job.run.here("Solving"):
            *solved, _ = lowrank.dense(
                sides[0], sides[1], np.hstack([pairs, anchor_pairs]), self._dim, self._mu
            )
        factors = lowrank.settled_signs(np.vstack(solved)) * math.sqrt(total)
        embedded: list[Table] = [
            table.with_vectors(
                (rows[: len(table)] * factors).astype(working_type(table.header.dtype))
            )
            for table, rows in zip(tables, solved, strict=True)
        ]
        self._job.summary = {"form": "dense", "pairs": pairs.shape[1], "latent": count}
        rng = np.random.default_rng(self._job.run.seed)
        self._measure(
            list(tables),
            embedded,
            [rng.permutation(np.unique(side))[:SAMPLE_ROWS] for side in pairs],
        )
        return embedded

    def _measure(
        self, originals: list[Table], embedded: list[Table], samples: list[np.ndarray]
    ) -> None:
        run, sizes = self._job.run, [k for k in SIZES if 2 * k < min(map(len, samples))]
        scores = [
            faithfulness(fetch_vectors(run, before, rows), fetch_vectors(run, after, rows), sizes)
            for before, after, rows in zip(originals, embedded, samples, strict=True)
        ]
        self._job.summary |= {"measured_on": min(map(len, samples)), "sizes": sizes}
        for name, both in zip(
            ("trustworthiness", "continuity"), zip(*scores, strict=True), strict=True
        ):
            self._job.summary[name] = dict(zip(("source", "target"), both, strict=True))
