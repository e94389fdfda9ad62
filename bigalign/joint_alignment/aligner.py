"""Low-rank joint embedding, in three forms: streamed, dense and local."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from bigalign.arguments.signatures import JointArgs
from bigalign.checks.refusal import refuse
from bigalign.engine.pairing.lookup import fetch_vectors, fetch_words
from bigalign.engine.pairing.merge import Merge, Merged
from bigalign.engine.running.memory import MB, Needs
from bigalign.engine.running.run import Run
from bigalign.engine.shuffling.staging import checkpoint
from bigalign.engine.tables.views import InMemory, mapped
from bigalign.fitting.judging import judge_alone
from bigalign.fitting.pair_rules import Pairing, PairRule, join_pairs, pair_rows
from bigalign.fitting.reduce import first_pairs, only_zeros, reduce_pairs
from bigalign.fitting.solver import NOTHING_HELD
from bigalign.geometry.affine import IDENTITY, working_type
from bigalign.geometry.sums import Summation
from bigalign.joint_alignment import lowrank
from bigalign.joint_alignment.faithfulness import faithfulness
from bigalign.joint_alignment.local import latent_words, neighbourhoods
from bigalign.lists.dictionary import Dictionary
from bigalign.maps.mapfile import Contents
from bigalign.maps.verdict import Statistics
from bigalign.messages.errors import Error
from bigalign.messages.feedback import warn
from bigalign.model.sampling import draw
from bigalign.model.table import Header, Table
from bigalign.results.mapping import Map

SIZES = (2, 5, 10, 20, 50)
SAMPLE_ROWS = 1000
_MEASURING = 50 * MB
_SUMMATION = Summation(grams=(True, True), in_float64=True)


@dataclass(frozen=True)
class Embedded:
    tables: list[Table]
    summary: dict[str, Any]
    map: Map | None = None  # Only the streamed form has one.


def joint_needs(source: Header, target: Header) -> Needs:
    sums, dims = _SUMMATION.bytes(source.dim, target.dim), source.dim + target.dim
    solving = 2 * sums + lowrank.dense_bytes(2 * dims, dims) + _MEASURING
    return Needs(per_task=3 * sums, alone=solving)


class JointAligner:
    def __init__(
        self, run: Run, tables: list[Table], args: JointArgs, dictionary: Dictionary | None
    ) -> None:
        self._run, self._tables, self._args = run, tables, args
        self._rule = PairRule(dictionary, args.ignore_case)

    def _join(self, tables: list[Table] | list[InMemory]) -> Pairing:
        return join_pairs(self._run, tables[0], tables[1], self._rule)

    def _check(self, pairing: Pairing) -> None:
        """Refuse pairs that say nothing of each other, which would be pulled together anyway."""
        are_listed = self._rule.dictionary is not None
        refuse([pairing.swapped or judge_alone(self._run, pairing, are_listed).finding], self._args)

    def whole(self) -> Embedded:
        """Streamed where the moments settle the solution, and otherwise dense."""
        pairing, dim, mu = self._join(self._tables), self._args.dim, self._args.mu
        self._check(pairing)
        if set(pairing.words) != {pairing.count}:
            return self._densely_instead(pairing, "the dictionary's pairs aren't one-to-one")
        sums = reduce_pairs(self._run, pairing.gathered, [_SUMMATION], NOTHING_HELD).sums[0]
        if not sums.count:
            raise only_zeros(pairing.gathered)
        with self._run.on_client("Solving"):
            reduced = lowrank.reduced(sums.moments, dim, mu)
        if reduced is None:
            reason = f"fewer than {dim + 1} eigenvalues are below 1 − μ"
            return self._densely_instead(pairing, reason)
        del pairing  # Frees its scratch space.
        rmse = math.sqrt(sums.moments.mean_squared_error(reduced.solution)[0])
        used = {"method": "joint", "dim": dim, "mu": mu}
        mapping = Map(Contents(reduced.solution, used, Statistics(sums.count, rmse=rmse)))
        summary = {"form": "streamed", "pairs": sums.count, "pull": reduced.pull.tolist()}
        return self.streamed(mapping, summary)

    def streamed(self, mapping: Map, summary: dict[str, Any]) -> Embedded:
        """Map both sides, and pull each pair together. Only the small images are exchanged."""
        run, transforms = self._run, (mapping.solution.source, mapping.solution.target)
        images = [checkpoint(run, mapped(*s)) for s in zip(self._tables, transforms, strict=True)]
        forward = self._join(images)
        if forward.rows is None:
            backward = self._join(images[::-1])
        else:
            backward = pair_rows(run, images[1], images[0], forward.rows[::-1])
        pull = partial(lowrank.pulled, np.array(summary["pull"]))
        embedded: list[Table] = [
            Merged(image, partners.gathered, Merge(IDENTITY, 1, pull))
            for image, partners in zip(images, (backward, forward), strict=True)
        ]
        samples = [draw(len(image), SAMPLE_ROWS, run.seed) for image in images]
        return Embedded(embedded, summary | self._measure(self._tables, embedded, samples), mapping)

    def _densely_instead(self, pairing: Pairing, reason: str) -> Embedded:
        why = f"The streamed form doesn't apply, since {reason}"
        remedy = "Use one-to-one pairs and a smaller --dim."
        if self._args.save_map is not None:
            raise Error(f"{why}, and the dense form has no map. {remedy} Or drop --save-map.")
        self._require_room(sum(pairing.words), f"{why}. {remedy}")
        warn(f"{why}. The dense form was used, which writes only the paired words.")
        paired, _ = first_pairs(self._run, pairing.gathered, pairing.count, NOTHING_HELD)
        rows, slots = zip(
            np.unique(paired.source_rows, return_inverse=True),
            np.unique(paired.target_rows, return_inverse=True),
            strict=True,
        )
        return self._dense(list(map(self._fetched, self._tables, rows)), np.stack(slots), [])

    def local(self) -> Embedded:
        """Embed one word's two neighbourhoods together, with latent words as further anchors."""
        run, latent = self._run, self._args.latent
        around = neighbourhoods(run, self._tables, self._args, self._rule.dictionary)
        self._require_room(sum(len(each.rows) + latent for each in around), "Use fewer words.")
        self._check(self._join(self._tables))
        tables = list(map(self._fetched, self._tables, (each.rows for each in around)))
        gathered = self._join(tables).gathered
        paired, partners = first_pairs(run, gathered, gathered.count, NOTHING_HELD)
        shared = [paired.vectors, partners]
        anchors = latent_words(around, shared, latent, run.seed) if latent else []
        return self._dense(tables, np.stack([paired.source_rows, paired.target_rows]), anchors)

    def _require_room(self, rows: int, advice: str) -> None:
        dense = lowrank.dense_bytes(rows, max(table.header.dim for table in self._tables))
        try:
            self._run.make_plan(self._run.needs | Needs(alone=dense + _MEASURING))
        except Error as refusal:
            raise Error(
                f"{advice} The dense form on {rows:,} rows doesn't fit: {refusal.message}"
            ) from None

    def _fetched(self, table: Table, rows: np.ndarray) -> InMemory:
        run, whole = self._run, table.header
        key_type = "integer" if whole.key_type == "position" else whole.key_type
        header = Header(whole.name, len(rows), whole.dim, whole.dtype, key_type)
        words = pa.array(fetch_words(run, table, rows))
        return InMemory(header, words, fetch_vectors(run, table, rows))

    def _dense(
        self, tables: list[InMemory], pairs: np.ndarray, anchors: list[np.ndarray]
    ) -> Embedded:
        """Solve the joint embedding in memory.

        `anchors` are each side's latent rows. They take part, and are then left out.
        """
        count, dim = len(anchors[0]) if anchors else 0, self._args.dim
        sides = [np.vstack([table.array, *anchors[n : n + 1]]) for n, table in enumerate(tables)]
        all_pairs = np.hstack([pairs, np.arange(count) + np.array([[len(t)] for t in tables])])
        if (total := sum(map(len, sides))) <= dim:
            raise Error(
                f"{total} rows can't fill {dim} dimensions. Use more words or a lower --dim."
            )
        with self._run.on_client("Solving"):
            *solved, _ = lowrank.dense(sides[0], sides[1], all_pairs, dim, self._args.mu)
        factors = lowrank.settled_signs(np.vstack(solved)) * math.sqrt(total)
        embedded: list[Table] = [
            table.with_vectors(
                (rows[: len(table)] * factors).astype(working_type(table.header.dtype))
            )
            for table, rows in zip(tables, solved, strict=True)
        ]
        samples = [draw(np.unique(side), SAMPLE_ROWS, self._run.seed) for side in pairs]
        summary = {"form": "dense", "pairs": pairs.shape[1], "latent": count}
        return Embedded(embedded, summary | self._measure([*tables], embedded, samples))

    def _measure(
        self, originals: list[Table], embedded: list[Table], samples: list[np.ndarray]
    ) -> dict[str, Any]:
        run, rows = self._run, min(map(len, samples))
        sizes = [k for k in SIZES if 2 * k < rows]
        source, target = (
            faithfulness(fetch_vectors(run, before, some), fetch_vectors(run, after, some), sizes)
            for before, after, some in zip(originals, embedded, samples, strict=True)
        )
        return {"measured_on": rows, "sizes": sizes} | {
            name: {"source": source[n], "target": target[n]}
            for n, name in enumerate(("trustworthiness", "continuity"))
        }
