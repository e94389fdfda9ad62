"""The command line's parser, made from `bigalign.arguments.signatures`."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import MISSING, Field, dataclass, fields
from difflib import get_close_matches
from typing import Any, NoReturn

import bigalign
from bigalign.arguments.options import RunOptions, choices_of, flag, grouped_fields, number_type
from bigalign.arguments.signatures import Verb

_OWN_RULES = ("least", "most", "reads", "hashed")
VERBS = {each.verb(): each for each in Verb.__subclasses__() if each.verb() != "open"}


@dataclass(frozen=True)
class Command:
    verb: str
    options: dict[str, Any]  # Only what was typed: the defaults are Python's.
    as_json: bool


def _add(group: argparse._ActionsContainer, declared: Field) -> None:
    name, is_required = declared.name, declared.default is MISSING
    rules = {k: v for k, v in declared.metadata.items() if k not in _OWN_RULES}
    if declared.type is bool:
        rules["action"] = "store_true"
    elif not is_required and declared.default is not None:
        rules["help"] += f" ({declared.default})"
    if choices := choices_of(declared):
        rules["choices"] = choices
    elif kind := number_type(declared):
        rules = {"type": kind, "metavar": "N" if kind is int else "X"} | rules
    if name == "output":
        group.add_argument("-o", "--output", **rules)
    elif declared.kw_only:
        rules.setdefault("required", is_required)
        group.add_argument(f"-{name}" if len(name) == 1 else flag(name), dest=name, **rules)
    else:
        rules.setdefault("metavar", None if choices else name.upper())
        rules.setdefault("nargs", None if is_required else "?")
        group.add_argument(name, **rules)


def _usage(parser: argparse.ArgumentParser) -> str:
    """Positional arguments first: in argparse's own order, a list of files would swallow them."""
    positional = parser._get_positional_actions()
    parts = []
    for actions in (positional, [each for each in parser._actions[1:] if each not in positional]):
        formatter = argparse.HelpFormatter("", width=10**6)
        formatter.add_usage(None, actions, [], prefix="")
        parts.append(formatter.format_help().strip())
    return " ".join(filter(None, ["%(prog)s", *parts, "[options]"]))


class _JsonParser(argparse.ArgumentParser):
    """Also prints a usage error as a JSON object."""

    def error(self, message: str) -> NoReturn:
        print(json.dumps({"warnings": [], "error": message}))
        super().error(message)


def build_parser(as_json: bool = False) -> argparse.ArgumentParser:
    parser = (_JsonParser if as_json else argparse.ArgumentParser)(
        prog="bigalign", description=bigalign.__doc__, allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"bigalign {bigalign.__version__}")
    verbs = parser.add_subparsers(dest="verb", metavar="COMMAND", required=True)
    for name, signature in VERBS.items():
        summary = signature.__doc__ or ""
        verb = verbs.add_parser(
            name,
            help=summary,
            description=f"{summary[:1].upper()}{summary[1:]}.",
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,  # A later option must not make today's command ambiguous.
        )
        groups = grouped_fields(signature)
        for declared in groups.pop(signature):
            _add(verb, declared)
        verb.usage = _usage(verb)
        for options, shared in groups.items():
            group = verb.add_argument_group((options.__doc__ or "").lower())
            if options is RunOptions:
                group.add_argument("--json", action="store_true", help="print one JSON object")
            for declared in shared:
                _add(group, declared)
    return parser


def parse(arguments: Sequence[str] | None) -> Command:
    parser = build_parser("--json" in (sys.argv[1:] if arguments is None else arguments))
    known, unknown = parser.parse_known_args(arguments)
    if unknown:
        flags = [flag(each.name) for each in fields(VERBS[known.verb]) if each.kw_only]
        close = get_close_matches(unknown[0].partition("=")[0], flags, 1, 0.65)
        hint = f" (did you mean {close[0]}?)" if close else ""
        parser.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
    options = vars(known)
    command = Command(options.pop("verb"), options, options.pop("json", False))
    if command.verb in ("neighbors", "translate") and not command.as_json:
        options.setdefault("output", "-")  # Lines are streamed as they are found.
    if command.verb == "update" and "output" not in options:
        options["in_place"] = True
    return command
