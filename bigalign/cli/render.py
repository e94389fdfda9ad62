"""Results as text for people, and as JSON for programs."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import IO, TYPE_CHECKING, Any

from bigalign.cli.arguments import Command
from bigalign.cli.console import printable
from bigalign.errors import counted
from bigalign.location import redact

if TYPE_CHECKING:
    from bigalign import Embeddings, Map
    from bigalign.jobs.info import Info

Rendered = tuple[dict[str, Any], Iterable[str]]


def show(
    command: Command, result: Any, warnings: list[str], file: IO[str], error: str | None = None
) -> None:
    fields, lines = (
        ({}, []) if result is None else _RENDERERS[type(result).__name__](result, command)
    )
    if command.as_json:
        fields |= {"warnings": warnings} | ({"error": error} if error else {})
        print(json.dumps(fields), file=file)
    else:
        for line in lines:
            print(
                "\t".join(map(printable, line)) if isinstance(line, tuple) else printable(line),
                file=file,
            )
    file.flush()


def _map(mapping: Map, command: Command) -> Rendered:
    return asdict(mapping._contents.statistics), str(mapping).splitlines()


def _embeddings(embeddings: Embeddings, command: Command) -> Rendered:
    output = redact(command.options["output"])
    fields: dict[str, Any] = {
        "output": output,
        "rows": len(embeddings),
        "dim": embeddings.dim,
        "dtype": embeddings.dtype.name,
    }
    lines: list[str] = []
    summary = embeddings._summary
    if command.verb == "average":
        fields["fits"] = []
        for name, mapping in zip(summary["aligned"], embeddings._maps, strict=True):
            statistics, verdict = _map(mapping, command)
            fields["fits"].append({"input": name} | statistics)
            lines += [f"{name}:", *(f"  {line}" for line in verdict)]
    elif embeddings.map and command.verb != "apply":
        statistics, verdict = _map(embeddings.map, command)
        fields |= statistics
        lines += verdict
    if command.verb == "update":
        fields |= summary
        done = {"blend": "Blended", "keep": "Kept", "replace": "Replaced"}[
            command.options["existing"]
        ]
        lines.append(
            f"{done} {counted(summary['shared'], 'shared word')} and added {summary['added']:,}."
        )
    shape = f"{counted(len(embeddings), 'row')}, {counted(embeddings.dim, 'dimension')}"
    lines.append(f"{output}: {shape}, {embeddings.dtype}.")
    return fields, lines


def _info(info: Info, command: Command) -> Rendered:
    def lines() -> Iterator[str]:
        facts = {
            name: getattr(info, name) for name in ("kind", "rows", "dim", "dtype", "key_type")
        } | info.details
        verdict = facts.pop("verdict", "")
        for name, value in facts.items():
            if name == "inputs":
                value = ", ".join(each["name"] for each in value)
            elif isinstance(value, dict):
                value = ", ".join(f"{key}={item}" for key, item in value.items())
            if value not in (None, ""):
                yield f"{name:<11}{value:{',' if type(value) is int else ''}}"
        yield from verdict.splitlines()
        yield from (f"problem: {problem}" for problem in info.problems)
        if command.options.get("verify") and not info.problems:
            yield "No damage found."

    return asdict(info), lines()


_RENDERERS: dict[str, Any] = {"Map": _map, "Embeddings": _embeddings, "Info": _info}
