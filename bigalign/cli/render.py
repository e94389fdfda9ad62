"""Results as text for people, and as JSON for programs."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from typing import IO, TYPE_CHECKING, Any

from bigalign.cli.parser import Command
from bigalign.files.faults import redact
from bigalign.files.input_file import with_settings
from bigalign.messages.errors import counted, printable

if TYPE_CHECKING:
    from bigalign import Embeddings, Map
    from bigalign.verbs.info import Info

Rendered = tuple[dict[str, Any], Iterable[str]]


def show(
    command: Command,
    result: Any,
    file: IO[str],
    of_the_run: dict[str, Any],
) -> None:
    kind = "export" if command.verb == "export" else type(result).__name__
    fields, lines = ({}, []) if result is None else _RENDERERS[kind](result, command)
    if command.as_json:
        fields |= of_the_run
        print(json.dumps(fields), file=file)
    else:
        for line in lines:
            print(printable(line), file=file)
    file.flush()


def _map(mapping: Map, command: Command) -> Rendered:
    return asdict(mapping.contents.statistics), str(mapping).splitlines()


def _exported(mapping: Map, command: Command) -> Rendered:
    output, dims = redact(command.options["output"]), mapping.matrix.shape
    fields = {"output": output, "source_dim": dims[0], "dim": dims[1]}
    return fields, [f"{output}: a map from {dims[0]:,} to {counted(dims[1], 'dimension')}."]


def _embeddings(embeddings: Embeddings, command: Command) -> Rendered:
    output = redact(next(filter(None, map(command.options.get, ("output", "base", "table")))))
    fields: dict[str, Any] = {
        "output": output,
        "rows": len(embeddings),
        "dim": embeddings.dim,
        "dtype": embeddings.table.header.integer_type or embeddings.dtype.name,
    }
    lines: list[str] = []
    summary = embeddings.summary
    if command.verb == "average":
        fields["fits"] = []
        for name, mapping in zip(summary["aligned"], embeddings.maps, strict=True):
            statistics, verdict = _map(mapping, command)
            fields["fits"].append({"input": name} | statistics)
            lines += [f"{name}:", *(f"  {line}" for line in verdict)]
    elif embeddings.map and command.verb in ("align", "update"):
        statistics, verdict = _map(embeddings.map, command)
        fields |= statistics
        lines += verdict
    if command.verb == "update":
        fields |= summary
        lines += _update_lines(summary)
    elif command.verb == "restore":
        fields |= summary
        lines.append(f"Restored version {summary['restored']}.")
        if "changed" in summary:
            rows = "Rows: {added:,} added, {changed:,} changed, {removed:,} removed."
            lines.append(rows.format(**summary))
    if "version" in summary:
        fields["version"] = summary["version"]
        output = with_settings(output, version=str(summary["version"]))
    shape = f"{counted(len(embeddings), 'row')}, {counted(embeddings.dim, 'dimension')}"
    lines.append(f"{output}: {shape}, {fields['dtype']}.")
    return fields, lines


def _update_lines(summary: dict[str, Any]) -> Iterator[str]:
    if not summary.get("applied", True):
        yield f"The batch {summary['batch']!r} was applied before."
    elif "changed" in summary:
        added, changed, removed, left = (
            summary[k] for k in ("added", "changed", "removed", "left")
        )
        yield f"Rows: {added:,} added, {changed:,} changed, {removed:,} removed, {left:,} kept."
        if "anchor_cosine" in summary:
            yield f"Mapped rows have a mean cosine of {summary['anchor_cosine']:.3f} to the anchor."
        if changed:
            yield "Changed rows moved by {mean:.1%} of their length, at most {most:.1%}.".format(
                **summary["moved"]
            )


def _joint(joint: Any, command: Command) -> Rendered:
    from bigalign.joint_alignment.joint_report import MEASURES, headline

    summary = {name: value for name, value in joint.summary.items() if name != "pull"}
    fields, first = _embeddings(joint, command)
    other = Command(command.verb, {"output": command.options["target_output"]}, command.as_json)
    target_fields, second = _embeddings(joint.target, other)
    lines = [headline(summary), f"{'neighbours':>21}" + "".join(f"{k:7}" for k in joint.sizes)]
    for name in MEASURES:
        for side, scores in zip("AB", summary[name].values(), strict=True):
            lines.append(f"{name:>16} of {side}" + "".join(f"{score:7.3f}" for score in scores))
    return fields | summary | {"target": target_fields}, [*lines, *first, *second]


def _version_line(version: dict[str, Any]) -> str:
    summary = version["summary"]
    notes = [f"Batch {version['batch']!r}."] if version["batch"] else []
    notes += [f"As version {summary['restored']}."] if "restored" in summary else []
    start = "{version:>5}  {time}  {operation:<12}{rows:>12,} rows".format(**version)
    return "  ".join([start, *notes, *_update_lines(summary)])


def _info(info: Info, command: Command) -> Rendered:
    def lines() -> Iterator[str]:
        facts = {
            name: getattr(info, name) for name in ("kind", "rows", "dim", "dtype", "key_type")
        } | info.details
        verdict, versions = facts.pop("verdict", ""), facts.pop("versions", [])
        for name, value in facts.items():
            if name == "inputs":
                value = ", ".join(each["name"] for each in value)
            elif isinstance(value, dict):
                value = ", ".join(f"{key}={item}" for key, item in value.items())
            if value not in (None, ""):
                yield f"{name:<11}{value:{',' if name in ('rows', 'chunk_rows') else ''}}"
        yield from verdict.splitlines()
        yield from map(_version_line, versions)
        yield from (f"problem: {problem}" for problem in info.problems)
        if command.options.get("verify") and not info.problems:
            yield "No damage found."

    return asdict(info), lines()


def _neighbors(found: Any, command: Command) -> Rendered:
    return _found(found, command, f"the neighbors of {counted(found.words, 'word')}")


def _lexicon(found: Any, command: Command) -> Rendered:
    pairs, words = counted(found.pairs, "pair"), counted(found.words, "word")
    return _found(found, command, f"{pairs}, from translating {words}")


def _found(found: Any, command: Command, summary: str) -> Rendered:
    """Sum up a search's results, unless they were printed themselves."""
    output = command.options.get("output", "-")
    return asdict(found), [f"{redact(output)}: {summary}."] * (output != "-")


def _evaluation(evaluation: Any, command: Command) -> Rendered:
    def percent(share: float | None) -> str:
        return "n/a" if share is None else f"{share:.1%}"

    def line(result: Any) -> str:
        if evaluation.kind == "similarity":
            score = "Spearman " + ("n/a" if result.spearman is None else f"{result.spearman:.3f}")
        elif evaluation.kind == "analogy":
            score = f"accuracy {percent(result.accuracy)}"
        else:
            score = ", ".join(f"P@{k} {percent(share)}" for k, share in result.precision_at.items())
        if result.interval:
            low, high = (
                f"{x:.3f}" if evaluation.kind == "similarity" else percent(x)
                for x in result.interval
            )
            first, comma, rest = score.partition(",")
            score = f"{first} (95% interval {low} to {high}){comma}{rest}"
        coverage = f"{result.coverage:.1%} ({result.covered:,} of {result.items:,})"
        return f"{result.test}: {score}; coverage {coverage}"

    def lines() -> Iterator[str]:
        if evaluation.cross and evaluation.kind != "translation":
            yield "A cross test: each item's last word comes from TARGET, and the rest from SOURCE."
        for result in evaluation.results:
            yield line(result)
            if evaluation.kind == "translation" and result.mean_confidence is not None:
                yield (
                    f"  Mean confidence {result.mean_confidence:.1%}. It is 0.9 or more for "
                    f"{result.confident_share:.1%} of the words, and "
                    f"{percent(result.confident_precision)} of those are right."
                )
            parts = (result.semantic, result.syntactic) if evaluation.kind == "analogy" else ()
            yield from (f"  {line(part)}" for part in parts if part.items)

    return asdict(evaluation), lines()


def _comparison(comparison: Any, command: Command) -> Rendered:
    from bigalign.comparing.comparison_report import summary

    def lines() -> Iterator[str]:
        yield from summary(comparison)
        yield from ("", "Neighbourhood overlap   frequent   random")
        yield from (
            f"{each.size:21}{each.frequent:11.1%}{each.random:9.1%}" for each in comparison.overlap
        )
        for title, bands in (("Rank", comparison.by_rank), ("Norm", comparison.by_norm)):
            yield from ("", f"{title:>21}      pairs     RMSE   cosine")
            for band in bands:
                style = "," if title == "Rank" else ".3g"
                span = f"{band.start:{style}} to {band.stop:{style}}"
                yield f"{span:>21}{band.pairs:11,}{band.rmse:9.4g}{band.cosine:9.3f}"
        for title, moved in (
            ("Frequent words", comparison.moved_frequent),
            ("All words", comparison.moved),
        ):
            yield from (
                "",
                f"{title} that moved most (cosine distance: neighbours in SOURCE -> in TARGET)",
            )
            for each in moved[:10]:
                before, after = (", ".join(words[:3]) for words in (each.before, each.after))
                yield f"  {each.word} ({each.cosine_distance:.3f}): {before} -> {after}"
        yield from _trajectory_lines(comparison.trajectories, ["SOURCE", "TARGET"], "cosine")

    return asdict(comparison), lines()


def _trajectory_lines(trajectories: list[Any], eras: list[str], measure: str) -> Iterator[str]:
    width = max(map(len, eras))
    for each in trajectories:
        yield from ("", f"{each.word} ({measure}: neighbours)")
        for era, cosine, words in zip(eras, each.similarity, each.neighbors, strict=True):
            found = "missing" if words is None else f"{cosine:.2f}: {', '.join(words[:6])}"
            yield f"  {era:<{width}}  {found}"


def _timeline(timeline: Any, command: Command) -> Rendered:
    from bigalign.tracking.timeline_report import q_text, summary

    def lines() -> Iterator[str]:
        yield from summary(timeline)
        changes = [*timeline.top[:10], *(c for c in timeline.asked if c not in timeline.top[:10])]
        width, has_q = max(len(each.word) for each in changes), timeline.significant is not None
        yield from ("", f"  {'word':<{max(width, 4)}}  score  {'      q  ' * has_q}changed in")
        for each in changes:
            q = f"{q_text(each.q):>7}  " if has_q else ""
            yield f"  {each.word:<{max(width, 4)}}  {each.score:5.1f}  {q}{each.changed_in}"
        asked = timeline.trajectories[: timeline._asked_trajectories]
        yield from _trajectory_lines(asked, timeline.eras, "damped cosine to its first era")

    fields = asdict(replace(timeline, _read_table=None))
    del fields["_read_table"], fields["_asked_trajectories"]
    return fields, lines()


def _unified(unified: dict[str, Embeddings], command: Command) -> Rendered:
    inputs, lines = [], []
    for name, embeddings in unified.items():
        assert embeddings.map is not None
        stored = Command(command.verb, {"output": embeddings.table.header.name}, command.as_json)
        fields, (shape,) = _embeddings(embeddings, stored)
        statistics, verdict = _map(embeddings.map, command)
        is_hub = name == embeddings.summary["hub"]
        inputs.append({"name": name} | fields | ({} if is_hub else statistics))
        lines += [shape, *(f"  {line}" for line in (["The hub."] if is_hub else verdict))]
    return {
        "output": redact(command.options["output"]),
        **embeddings.summary,
        "inputs": inputs,
    }, lines


_RENDERERS: dict[str, Any] = {
    "Map": _map,
    "DryRun": lambda plan, command: (asdict(plan), str(plan).splitlines()),
    "export": _exported,
    "Embeddings": _embeddings,
    "JointEmbeddings": _joint,
    "Info": _info,
    "Neighbors": _neighbors,
    "Lexicon": _lexicon,
    "Evaluation": _evaluation,
    "Comparison": _comparison,
    "Timeline": _timeline,
    "Unified": _unified,
}
