from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigalign.arguments.options import CheckedFit, CheckOptions
from bigalign.arguments.signatures import SearchOptions, TrackArgs
from bigalign.checks.control_and_counts import quiet_control
from bigalign.checks.refusal import refuse
from bigalign.engine.running.run import Run
from bigalign.files.faults import explained
from bigalign.formats.shared.streaming import write_results
from bigalign.job.job import Job, start
from bigalign.job.named_inputs import NamedInput, named_inputs, require_distinct_names
from bigalign.job.plan import make_plan
from bigalign.lists.counts import Counts
from bigalign.messages.errors import Error
from bigalign.model.keys import listed_words
from bigalign.searching.searcher import search_needs
from bigalign.tabular.kept_table import KeptTable
from bigalign.tabular.result_tables import ResultTable
from bigalign.tracking.change import Significance
from bigalign.tracking.eras import Eras
from bigalign.tracking.following import FollowedWords, follow
from bigalign.tracking.scoring import Control, Frequency, Scoring
from bigalign.tracking.series import score_words
from bigalign.tracking.timeline_report import timeline_page
from bigalign.tracking.trajectories import Trajectory
from bigalign.verbs import verb

FALSE_DISCOVERY_RATE = 0.05
_SCHEMA = pa.schema(
    {
        "word": pa.string(),
        "score": pa.float64(),
        "changed_in": pa.string(),
        "q": pa.float64(),
        "least_count": pa.int64(),
    }
)
_TOP_WORDS, _SHOWN_WORDS, _HELD_WORDS = 20, 8, 200_000


@dataclass(frozen=True)
class Change:
    """One line of the table of `track`."""

    word: str
    score: float  # Spreads beyond the usual change of words as frequent.
    changed_in: str  # The first era after the change.
    q: float | None  # The least false discovery rate at which it exceeds the control.
    least_count: int | None


@dataclass(frozen=True)
class Timeline:
    """The result of `track`: which words changed most, and when."""

    eras: list[str]
    words: int  # That were scored.
    frequency: Frequency  # What stood for a word's frequency.
    false_discovery_rate: float | None  # None without a control, as is the next.
    significant: int | None  # Words whose q is below that rate.
    top: list[Change]
    asked: list[Change]  # The words that were asked for, if they are in enough eras.
    trajectories: list[Trajectory]  # Of the words asked for, and with a report of the top ones.
    fits: list[dict[str, Any]]  # The verdict of each era onto the next.
    warnings: list[str]
    _asked_trajectories: int = field(default=0, repr=False, compare=False)
    _read_table: Callable[[], pa.Table] | None = field(default=None, repr=False, compare=False)

    def to_pandas(self) -> Any:
        """Return every word's line as a pandas frame."""
        if self._read_table is None:
            raise Error(f"Over {_HELD_WORDS:,} words aren't kept with the result. Read the output.")
        return self._read_table().to_pandas()


@verb(TrackArgs)
def track(args: TrackArgs) -> Timeline:
    """Align a list of embeddings in time order, or a dict of them by name, and rank their words by
    how much they changed. Only with a `control` is any change called significant.
    """
    eras, controls = (named_inputs(each or [], "counts") for each in (args.inputs, args.control))
    # A file's name may have bytes that aren't UTF-8, which no table of results can hold.
    names = [each.name.encode(errors="backslashreplace").decode() for each in eras]
    require_distinct_names(names)
    inputs = {f"era {each.name}": each.given for each in eras}
    inputs |= {f"control {n}": each.given for n, each in enumerate(controls, 1)}
    counts = [each.file for each in (*eras, *controls)]
    with explained(), start(args, inputs, files=[args.output, args.report], reads=counts) as job:
        (output, page), run = job.files, job.run
        form = ResultTable(output.location.name if output else "", _SCHEMA)
        series, null = _eras(job, args, eras, 0), _eras(job, args, controls, len(eras))
        needs = series.needs() | search_needs(SearchOptions(), job.inputs[0].header.dim, 0)
        followed = FollowedWords(job, args, len(eras))
        plan = make_plan(job, needs | null.needs() if controls else needs)
        tables = plan.read_all(series.inputs)
        asked = followed.find(tables)

        measured, maps = series.measure(plan)
        scoring, control = Scoring.of(measured, measured.known_by[0]), None
        if controls:
            unchanged, its_names = null.measure(plan)[0], tuple(each.name for each in null.inputs)
            refuse([quiet_control(its_names, measured.distances, unchanged.distances)], args)
            control = Control(unchanged, measured)
            scoring = replace(scoring, noise=control.noise)
        scored = score_words(run, measured.series, scoring, measured.sample, listed_words(asked))
        significance = Significance.of(control.scores, scored.counts) if control else None
        lines = partial(_lines, names, significance)
        if output:
            write_results(run, form, partial(lines, scored.records), output.draft)

        words, top = int(scored.counts.sum()), _first(scored.records, _TOP_WORDS)
        shown = [*asked, *top["word"][: _SHOWN_WORDS if page else 0].to_pylist()]
        records = pa.concat_tables([scored.wanted, top])
        limit = significance.limit(FALSE_DISCOVERY_RATE) if significance else None
        moves = measured.series.moves
        found = follow(run, shown, tables, moves, args.ignore_case, records, scoring, limit)
        is_held = words <= _HELD_WORDS or not output
        timeline = Timeline(
            eras=names,
            words=words,
            frequency=scoring.own.by,
            false_discovery_rate=FALSE_DISCOVERY_RATE if significance else None,
            significant=significance.discoveries(FALSE_DISCOVERY_RATE) if significance else None,
            top=[Change(**each) for each in next(lines([top])).to_pylist()],
            asked=[Change(**each) for each in next(lines([scored.wanted])).to_pylist()],
            trajectories=found,
            fits=[asdict(each.contents.statistics) for each in maps],
            warnings=job.warnings,
            _asked_trajectories=sum(each.word in asked for each in found),
            _read_table=_kept(run, lines(scored.records)) if is_held else None,
        )
        if page:
            cloud = pa.concat_tables([records.drop_columns("hash"), scoring(measured.sample)])
            is_change = (
                significance.q(cloud["excess"].to_numpy()) < FALSE_DISCOVERY_RATE
                if significance
                else None
            )
            page.write(
                timeline_page(
                    timeline, cloud, len(scored.wanted) + _SHOWN_WORDS, is_change
                ).encode()
            )
        return timeline


def _eras(job: Job, args: TrackArgs, named: list[NamedInput], first: int) -> Eras:
    # Eras are compared about their means, so each fit has an offset.
    options = CheckedFit(
        shift=True,
        ignore_case=args.ignore_case,
        max_outliers=args.max_outliers,
        **args.changed(CheckOptions),
    )
    counts = [Counts(each.file) if each.file else None for each in named]
    return Eras(job.inputs[first : first + len(named)], counts, options, not args.no_align)


def _kept(run: Run, lines: Iterable[pa.Table]) -> Callable[[], pa.Table]:
    parent = run.scratch_parent
    folder = parent.url if parent.is_local and parent.exists() else None
    return KeptTable(_SCHEMA, lines, folder).read


def _first(tables: Iterable[pa.Table], count: int) -> pa.Table:
    found = []
    for table in tables:
        found.append(table.take(np.arange(min(count, len(table)))))
        if sum(map(len, found)) >= count:
            break
    return pa.concat_tables(found)[:count]


def _lines(
    names: list[str], significance: Significance | None, records: Iterable[pa.Table]
) -> Iterator[pa.Table]:
    """Turn scored records into the lines that users see."""
    for table in records:
        q = significance.q(table["excess"].to_numpy()) if significance else pa.nulls(len(table))
        changed_in, counts = pa.array(names).take(table["era"]), pc.round(table["least_count"])
        columns = [table["word"], table["score"], changed_in, q, counts]
        yield pa.table(columns, _SCHEMA.names).cast(_SCHEMA)
