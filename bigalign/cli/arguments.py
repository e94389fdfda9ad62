"""The verbs' arguments. Shared options come from `bigalign.options`."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import bigalign
from bigalign.options import GROUPS, RunOptions, flag


@dataclass(frozen=True)
class Command:
    verb: str
    options: dict[str, Any]  # Only what was typed: the defaults are Python's.
    as_json: bool


def _pair(verb: argparse.ArgumentParser) -> None:
    verb.add_argument("source", metavar="SOURCE", help="the embedding that moves")
    verb.add_argument("target", metavar="TARGET", help="the embedding whose space it moves into")


def _input(verb: argparse.ArgumentParser) -> None:
    verb.add_argument(
        "input", metavar="INPUT", help="a store, a vector file, a URL, or - for stdin"
    )


def _output(verb: argparse.ArgumentParser) -> None:
    help = "where to write; the name picks the format, as in .zarr, .vec, .bin or .vec.gz"
    verb.add_argument("-o", "--output", metavar="OUT", required=True, help=help)


def _save_map(verb: argparse.ArgumentParser) -> None:
    verb.add_argument("--save-map", metavar="MAP", help="also keep the map, as .npz")


def align(verb: argparse.ArgumentParser) -> None:
    """move every word of SOURCE into the space of TARGET"""
    _pair(verb)
    _output(verb)
    _save_map(verb)
    verb.add_argument("--target-output", metavar="OUT2", help="where a two-sided map puts TARGET")


def fit(verb: argparse.ArgumentParser) -> None:
    """fit and save the map from SOURCE to TARGET"""
    _pair(verb)
    verb.add_argument("-o", "--output", metavar="MAP", required=True, help="the map, as .npz")
    verb.add_argument("--extend", metavar="OLD_MAP", help="add the pairs to this map's")


def apply(verb: argparse.ArgumentParser) -> None:
    """put every row of INPUT through a saved map"""
    verb.add_argument("map", metavar="MAP", help="a map from fit or --save-map")
    _input(verb)
    _output(verb)
    verb.add_argument("--side", choices=("source", "target"), help="which side INPUT is (source)")
    verb.add_argument("--inverse", action="store_true", help="take mapped rows back")


def convert(verb: argparse.ArgumentParser) -> None:
    """write an embedding in another format"""
    _input(verb)
    _output(verb)
    verb.add_argument("--only", metavar="WORDS", help="keep the words of this list or embedding")


def info(verb: argparse.ArgumentParser) -> None:
    """describe a store, a map or a vector file"""
    verb.add_argument("path", metavar="PATH")
    verb.add_argument("--verify", action="store_true", help="check every chunk of a store")


def _numbers(kind: type) -> Callable[[str], list]:
    def numbers(text: str) -> list:
        return [kind(item) for item in text.split(",")]

    return numbers


def _no_align(verb: argparse.ArgumentParser) -> None:
    verb.add_argument("--no-align", action="store_true", help="the inputs are in one space already")


def average(verb: argparse.ArgumentParser) -> None:
    """align embeddings onto the first, and average each word"""
    verb.add_argument("inputs", metavar="INPUT", nargs="+", help="two or more embeddings")
    _output(verb)
    verb.add_argument("--weights", type=_numbers(float), metavar="2,1", help="one for each input")
    verb.add_argument(
        "--vocabulary", choices=("union", "shared", "first"), help="the words to write (union)"
    )
    _no_align(verb)
    verb.add_argument("--consensus", action="store_true", help="align all to their common mean")


def update(verb: argparse.ArgumentParser) -> None:
    """fold NEW into BASE without moving BASE's space"""
    verb.add_argument("base", metavar="BASE", help="the embedding in use; it is never changed")
    verb.add_argument("new", metavar="NEW", help="fresh vectors, in a space of their own")
    _output(verb)
    verb.add_argument(
        "--existing",
        choices=("blend", "keep", "replace"),
        required=True,
        help="what happens to words that both have",
    )
    verb.add_argument(
        "--new-weight", type=float, metavar="W", help="the weight of a row of NEW (1)"
    )
    _no_align(verb)
    _save_map(verb)


def pool(verb: argparse.ArgumentParser) -> None:
    """average the rows of each repeated word"""
    _input(verb)
    _output(verb)


def _sides(verb: argparse.ArgumentParser) -> None:
    verb.add_argument("source", metavar="SOURCE", help="the embedding that queries come from")
    verb.add_argument("target", metavar="TARGET", nargs="?", help="the one to search (SOURCE)")


def neighbors(verb: argparse.ArgumentParser) -> None:
    """list the nearest words, over the whole vocabulary"""
    _sides(verb)
    verb.add_argument(
        "--word", metavar="W", action="append", help="a word of SOURCE; may be repeated"
    )
    verb.add_argument("--words", metavar="FILE", help="words of SOURCE, one to a line")
    verb.add_argument("--all", action="store_true", help="every word of SOURCE")
    verb.add_argument("-k", type=int, help="neighbors for each word (10)")
    verb.add_argument("--both", action="store_true", help="search both vocabularies together")
    verb.add_argument("-o", "--output", metavar="TSV", help="write the lines here")


def evaluate(verb: argparse.ArgumentParser) -> None:
    """score on similarity, analogy or translation tests"""
    verb.add_argument("kind", choices=("similarity", "analogy", "translation"))
    _sides(verb)
    verb.add_argument(
        "--test", metavar="FILE", nargs="+", action="extend", required=True, help="test files"
    )
    # In argparse's own order, --test would take the inputs for test files.
    verb.usage = "%(prog)s {similarity,analogy,translation} SOURCE [TARGET] --test FILE [FILE ...]"


def compare(verb: argparse.ArgumentParser) -> None:
    """measure how two embeddings differ, and which words moved"""
    _pair(verb)
    verb.add_argument("--map", metavar="MAP", help="use this map instead of fitting one")
    _no_align(verb)
    verb.add_argument("--report", metavar="HTML", help="write a page with plots")
    verb.add_argument("--drift", metavar="TSV", help="write a line for every pair, farthest first")


def joint(verb: argparse.ArgumentParser) -> None:
    """embed A and B together in few dimensions, by low-rank alignment"""
    verb.add_argument("source", metavar="A", help="the first embedding")
    verb.add_argument("target", metavar="B", help="the second")
    _output(verb)
    verb.add_argument("--target-output", metavar="OUT_B", required=True, help="where B goes")
    verb.add_argument("--dim", type=int, metavar="N", help="dimensions of the joint space (50)")
    verb.add_argument("--mu", type=float, help="the weight of pairs against structure (0.8)")
    verb.add_argument("--around", metavar="WORD", help="align only this word's neighbourhoods")
    verb.add_argument("--radius", type=float, metavar="R", help="their radius, a cosine distance")
    verb.add_argument("--size", type=int, metavar="N", help="or their number of words (200)")
    verb.add_argument("--latent", type=int, metavar="N", help="latent words to add as anchors")
    _save_map(verb)
    verb.add_argument("--report", metavar="HTML", help="plot trustworthiness and continuity")


VERBS = (
    align,
    fit,
    apply,
    convert,
    info,
    average,
    update,
    pool,
    neighbors,
    evaluate,
    compare,
    joint,
)


def _add_shared_options(verb: argparse.ArgumentParser, name: str) -> None:
    for options in GROUPS[name]:
        group = verb.add_argument_group((options.__doc__ or "").lower())
        if options is RunOptions:
            group.add_argument("--json", action="store_true", help="print the result as one object")
        for declared in fields(options):
            rules = {k: v for k, v in declared.metadata.items() if k not in ("least", "most")}
            if declared.default is False:
                rules["action"] = "store_true"
            elif declared.default is not None:
                rules["help"] += f" ({declared.default})"
            if rules.get("type") is int:
                rules.setdefault("metavar", "N")
            group.add_argument(flag(declared.name), **rules)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bigalign", description=bigalign.__doc__, allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"bigalign {bigalign.__version__}")
    verbs = parser.add_subparsers(dest="verb", metavar="COMMAND", required=True)
    for declare in VERBS:
        summary = declare.__doc__ or ""
        verb = verbs.add_parser(
            declare.__name__,
            help=summary,
            description=f"{summary[:1].upper()}{summary[1:]}.",
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,  # A later option must not make today's command ambiguous.
        )
        declare(verb)
        own = " ".join(verb.format_usage().split()[1:]).replace(" [-h]", "")
        verb.usage = f"{own} [options]"
        _add_shared_options(verb, declare.__name__)
    return parser


def _suggestion(verb: str, unknown: list[str]) -> str:
    from difflib import get_close_matches

    flags = [flag(declared.name) for options in GROUPS[verb] for declared in fields(options)]
    close = get_close_matches(unknown[0].partition("=")[0], flags, 1, 0.65)
    return f" (did you mean {close[0]}?)" if close else ""


def parse(arguments: Sequence[str] | None) -> Command:
    parser = build_parser()
    known, unknown = parser.parse_known_args(arguments)
    if unknown:
        parser.error(
            f"unrecognized arguments: {' '.join(unknown)}{_suggestion(known.verb, unknown)}"
        )
    options = vars(known)
    command = Command(options.pop("verb"), options, options.pop("json", False))
    if command.verb == "neighbors" and not command.as_json:
        options.setdefault("output", "-")  # Lines are streamed as they are found.
    return command
