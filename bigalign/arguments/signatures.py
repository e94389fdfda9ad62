"""The arguments of each verb. The Python functions and the command line are both made from these.

A class's docstring is its verb's line in `bigalign --help`. Nothing heavy is imported here, so that
help and usage errors come at once.
"""

import os
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import KW_ONLY, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, ForwardRef, Literal

from bigalign.arguments.options import (
    CheckOptions,
    FitOptions,
    Options,
    OutputOptions,
    PairOptions,
    PathName,
    ReadOptions,
    RunOptions,
    flag,
    grouped_fields,
    names_file,
    option,
    positive,
    required,
)

if TYPE_CHECKING:
    from bigalign.results.mapping import Map
else:
    Map = ForwardRef("Map", module="bigalign.results.mapping")

MAX_K = 1000
MAX_NEIGHBOURHOOD = 5000
_MOVES = "the embedding that moves"
_STAYS = "the embedding whose space it moves into"
_INPUT = "a store, a vector file, a URL, or - for standard input"
_QUERIES = "the embedding that queries come from"
_NO_ALIGN = "the inputs are in one space already"
_FORM_OPTIONS = "limit", "format", "dtype", "digits", "replace_spaces"
_NO_ROWS = "This command reads no rows, so there is nothing to plan. Drop --dry-run."
_NOTHING_FITTED = "With --no-align nothing is fitted. Drop the fit options."


def _output() -> Any:
    help = "where to write; the name picks the format, as in .zarr, .vec, .bin or .vec.gz"
    return option(None, help, metavar="OUT", required=True)


def _save_map() -> Any:
    return option(None, "also keep the map, as .npz", metavar="MAP")


def _words_to_show() -> Any:
    help = "show this word's neighbours and trajectory; may be repeated"
    return option(None, help, metavar="W", action="append")


def _words_to_ask() -> Any:
    return option(None, "a word of the source; may be repeated", metavar="W", action="append")


def _list_to_ask() -> Any:
    return option(None, "words of the source, one to a line", metavar="FILE", reads=True)


def _map_on_the_fly() -> Any:
    return option(None, "a map to apply on the fly, to both sides if it has two", reads=True)


def _recall() -> Any:
    help = "the share of the exact neighbours to find; less is quicker"
    return option(1, help, least=0.01, most=1, metavar="R")


class SearchOptions(Options):
    """Search options"""

    _: KW_ONLY
    map: Map | PathName | None = _map_on_the_fly()
    retrieval: Literal["cosine", "dot", "euclidean", "csls", "inverted-softmax"] = option(
        "cosine", "how nearness is scored"
    )
    recall: float = _recall()
    density_rows: int = option(
        200_000, "take CSLS and softmax penalties over the source's first N rows", least=1
    )
    ignore_case: bool = option(False, "of rows that differ in case only, look up the first")


class SideOptions(Options):
    """Map options"""

    _: KW_ONLY
    side: Literal["source", "target"] = option("source", "which of the map's sides the input is")
    inverse: bool = option(False, "take mapped rows back")
    dual: bool = option(False, "the input is the other tower: keep its inner products' ranking")


class Verb(ReadOptions, RunOptions):
    """The options that every verb takes.

    Fields before KW_ONLY are positional, on the command line too, where `output` is -o.
    """

    outputs_share_maps = True  # Whether all the stores that it writes hold the same maps.
    copies_files = False  # Whether it reads every row of a file first, even on a cluster.

    @classmethod
    def verb(cls) -> str:
        return cls.__name__.removesuffix("Args").lower()

    @property
    def files_read(self) -> dict[str, Any]:
        """The values of the options that name a file to read, such as a dictionary or a map."""
        return {f.name: vars(self)[f.name] for f in fields(self) if f.metadata.get("reads")}

    @property
    def folders_made(self) -> list[PathName]:
        """The folders that the verb makes for its outputs."""
        return []

    @property
    def frame_columns(self) -> dict[str, str]:
        """The key and vector columns chosen for an input that is a frame."""
        return {}

    def own_settings(self) -> dict[str, Any]:
        """Return the verb's own options that were changed, apart from the names of files."""
        changed = self.changed(type(self))
        return {
            each.name: changed[each.name]
            for each in grouped_fields(type(self))[type(self)]
            if each.kw_only and each.name in changed and each.metadata.get("hashed", True)
            if not names_file(each)
        }


class AlignArgs(FitOptions, CheckOptions, OutputOptions, Verb):
    """move every word of SOURCE into the space of TARGET"""

    source: Any = required(_MOVES)
    target: Any = required(_STAYS)
    output: PathName | None = _output()
    _: KW_ONLY
    target_output: PathName | None = option(
        None, "where a two-sided map puts the target", metavar="OUT2"
    )
    save_map: PathName | None = _save_map()
    can_move_target = True

    @property
    def auto_moves_target(self) -> bool:
        return self.target_output is not None

    def _conflict(self) -> str | None:
        if self.two_sided and self.output is not None and self.target_output is None:
            return f"Pass --target-output, or fit a one-sided map. {self.one_sided_advice}"
        return None


class FitArgs(FitOptions, CheckOptions, Verb):
    """fit and save the map from SOURCE to TARGET"""

    source: Any = required(_MOVES)
    target: Any = required(_STAYS)
    output: PathName | None = option(None, "the map, as .npz", metavar="MAP", required=True)
    _: KW_ONLY
    extend: Map | PathName | None = option(
        None, "add the pairs to this map's", metavar="OLD_MAP", reads=True
    )
    can_move_target = True


class ApplyArgs(SideOptions, CheckOptions, OutputOptions, Verb):
    """put every row of INPUT through a saved map"""

    map: Map | PathName = required("a map from fit or --save-map", reads=True)
    input: Any = required(_INPUT)
    output: PathName | None = _output()


class ExportArgs(SideOptions, CheckOptions, Verb):
    """write a map as ONNX, safetensors or npz, for a service"""

    map: Map | PathName = required("a map file, a store or TABLE#version=N", reads=True)
    output: PathName | None = option(
        None, "a name that ends in .onnx, .safetensors or .npz", metavar="FILE", required=True
    )

    @property
    def suffix(self) -> str:
        return os.path.splitext(self.output or "")[1].lower()

    def _conflict(self) -> str | None:
        if self.dry_run:
            return _NO_ROWS
        if self.suffix not in (".onnx", ".safetensors", ".npz"):
            return "Give an output whose name ends in .onnx, .safetensors or .npz."
        return None


class ConvertArgs(OutputOptions, Verb):
    """write an embedding in another format"""

    input: Any = required(_INPUT)
    output: PathName | None = _output()
    _: KW_ONLY
    only: Any = option(
        None, "keep the words of this list or embedding", metavar="WORDS", hashed=False
    )


class InfoArgs(Verb):
    """describe a store, a map or a vector file"""

    path: Any = required("what to describe")
    _: KW_ONLY
    verify: bool = option(False, "check a store's chunks, or a table's rows, maps and indexes")
    copies_files = True


class OpenArgs(Verb):
    input: Any = required(_INPUT)
    _: KW_ONLY
    key: str | None = option(None, "a frame's column of keys; an empty name pairs by position")
    vector: str | None = option(None, "a frame's column of vectors, or numbered ones such as d*")
    copies_files = True

    @property
    def frame_columns(self) -> dict[str, str]:
        named = {"key": self.key, "vector": self.vector}
        return {setting: str(name) for setting, name in named.items() if name is not None}


def numbers(text: str) -> list[float]:
    return [float(item) for item in text.split(",")]


class AverageArgs(FitOptions, CheckOptions, OutputOptions, Verb):
    """align embeddings onto the first, and average each word"""

    inputs: Sequence[Any] = required("two or more embeddings", metavar="INPUT", nargs="+")
    output: PathName | None = _output()
    _: KW_ONLY
    weights: Sequence[float] | None = option(
        None, "one for each input", metavar="2,1", type=numbers
    )
    vocabulary: Literal["union", "shared", "first"] = option("union", "the words to write")
    no_align: bool = option(False, _NO_ALIGN)
    consensus: bool = option(False, "align all to their common mean")

    def _conflict(self) -> str | None:
        if not isinstance(self.inputs, list | tuple) or len(self.inputs) < 2:
            return "average takes a list of two or more embeddings."
        if (count := len(self.input_weights)) != len(self.inputs):
            return f"--weights has {count} for {len(self.inputs)} inputs. Give one for each."
        if self.method_moves_target:
            return f"An average needs one space for all inputs. {self.one_sided_advice}"
        if self.no_align and self.changed(FitOptions):
            return _NOTHING_FITTED
        others = {"dictionary", "method", "refine", "unsupervised"}
        if self.consensus and (self.no_align or others & self.changed(FitOptions).keys()):
            return (
                "--consensus rotates inputs by their shared words. Drop --no-align, --dictionary, "
                "--method, --refine and --unsupervised."
            )
        return None

    @cached_property
    def input_weights(self) -> list[float]:
        given = [1] * len(self.inputs) if self.weights is None else self.weights
        return [positive("weights", weight) for weight in given]


def _is_series(inputs: Any, least: int) -> bool:
    return isinstance(inputs, list | tuple | Mapping) and len(inputs) >= least


class UnifyArgs(FitOptions, CheckOptions, OutputOptions, Verb):
    """put any number of embeddings into one space"""

    inputs: Sequence[Any] | Mapping[str, Any] = required(
        "the hub and the others, each perhaps with #name=NAME, #dictionary=FILE and #to=NAME",
        metavar="INPUT",
        nargs="+",
    )
    output: PathName | None = option(
        None, "the folder for a store of each input", metavar="FOLDER", required=True
    )
    _: KW_ONLY
    add: bool = option(False, "the inputs join FOLDER's space, where nothing moves")
    method: Literal["orthogonal", "whitened", "contrastive", "auto"] | None = option(  # type: ignore[assignment]
        None, "the kind of map (orthogonal, and with --add the folder's own)"
    )
    outputs_share_maps = False

    @property
    def folders_made(self) -> list[PathName]:
        return [] if self.output is None else [self.output]

    def _conflict(self) -> str | None:
        if not _is_series(self.inputs, 1 if self.add else 2):
            return (
                "unify takes a list of two or more embeddings. To join a folder's hub, pass --add."
            )
        if self.add and self.output is None:
            return "--add needs the folder to add to. Give it as the output."
        if self.dictionary is not None:
            return "Give each input its own pairs with the hub, as in es.vec#dictionary=es-en.txt."
        if self.center:
            return "unify keeps the hub's origin. Drop --center, or pass --shift."
        if self.format not in (None, "zarr"):
            return "unify writes stores, which keep their maps. Drop --format, and convert them."
        return None


class TrackArgs(CheckOptions, Verb):
    """rank the words of a series of embeddings by how much they changed, and when"""

    inputs: Sequence[Any] | Mapping[str, Any] = required(
        "the eras in time order, each perhaps with #counts=FILE and #name=NAME",
        metavar="INPUT",
        nargs="+",
    )
    output: PathName | None = option(
        None, "write a line for every word, most changed first", metavar="TABLE"
    )
    _: KW_ONLY
    control: Sequence[Any] | None = option(
        None,
        "a series in which nothing changed; once for each era",
        metavar="INPUT",
        action="extend",
        nargs="+",
        hashed=False,
    )
    word: str | list[str] | None = _words_to_show()
    words: PathName | list[str] | None = option(
        None, "more words to show, one to a line", metavar="FILE", reads=True
    )
    report: PathName | None = option(None, "write a page with figures", metavar="HTML")
    no_align: bool = option(False, _NO_ALIGN)
    ignore_case: bool = option(False, "of rows that differ in case only, follow the first")
    max_outliers: float | None = option(
        None, "fail (status 3) if a larger share of two eras' words disagrees", least=0, most=1
    )

    def _conflict(self) -> str | None:
        if not _is_series(self.inputs, 2):
            return "track takes a list of two or more embeddings, in time order."
        eras = len(self.inputs)
        if self.control is not None and not (
            _is_series(self.control, 0) and len(self.control) == eras
        ):
            return f"There are {eras} eras. Give --control one embedding for each, or none."
        return None


class UpdateArgs(FitOptions, CheckOptions, OutputOptions, Verb):
    """fold NEW into BASE without moving BASE's space"""

    base: Any = required("the embedding in use; with -o it is never changed")
    new: Any = option(
        None, "fresh vectors, in a space of their own; with --remove there may be none"
    )
    output: PathName | None = option(
        None, "where to write; without it, a Lance BASE gets a new version", metavar="OUT"
    )
    _: KW_ONLY
    in_place: bool = option(False, "commit a version to a Lance BASE")
    existing: Literal["blend", "keep", "replace"] | None = option(
        None, "what happens to words that both have; needed with NEW"
    )
    anchor: Any = option(
        None, "fit NEW onto this, such as BASE#version=N", metavar="INPUT", hashed=False
    )
    new_weight: float = option(1, "the weight of a new row", metavar="W")
    no_align: bool = option(False, _NO_ALIGN)
    save_map: PathName | None = _save_map()
    remove: Any = option(
        None,
        "keys to remove: a list, or a table with the key column",
        metavar="KEYS",
        reads=True,
        hashed=False,
    )
    min_change: float | None = option(
        None, "leave a row alone if it would move by at most this share of its length", least=0
    )
    changes: PathName | None = option(
        None, "write the added, changed and removed rows as a table", metavar="FILE"
    )
    batch: str | None = option(
        None, "a name for this update, which is applied only once", metavar="ID"
    )

    is_update = True

    def _conflict(self) -> str | None:
        positive("new_weight", self.new_weight)
        if self.new is None and self.remove is None:
            return "Name NEW, or keys to --remove."
        if self.new is not None and self.existing is None:
            return (
                "Say what happens to words that both have, with --existing blend, keep or replace."
            )
        if self.anchor is not None and (self.no_align or self.new is None):
            return "--anchor is what NEW is fitted onto, and nothing is fitted here. Drop it."
        kept = [*self.changed(OutputOptions), *self.changed(ReadOptions)] if self.in_place else []
        if name := next((each for each in kept if each in _FORM_OPTIONS), None):
            return f"An update in place keeps the table's form. Drop {flag(name)}."
        if self.in_place and self.output is not None:
            return "--in-place changes BASE itself. Drop it, or the output."
        if self.batch == "":
            return "--batch is empty. Give a name, such as the date."
        if self.two_sided:
            return f"An update never moves BASE. {self.one_sided_advice}"
        if self.no_align and self.changed(FitOptions):
            return _NOTHING_FITTED
        if self.no_align and self.save_map is not None:
            return "With --no-align there is no map. Drop --save-map."
        return None


class RestoreArgs(Verb):
    """commit a new version of a Lance table, equal to an old one"""

    table: PathName = required("a Lance table")
    _: KW_ONLY
    version: int | str = required("the number or tag of the version to go back to", metavar="V")
    changes: PathName | None = option(
        None, "write the rows that a copy of the table must add, change and remove", metavar="FILE"
    )

    def _conflict(self) -> str | None:
        if self.changes is not None and self.limit:
            return "--changes compares whole versions. Drop --limit."
        return _NO_ROWS if self.dry_run else None


class PoolArgs(OutputOptions, Verb):
    """average the rows of each repeated word"""

    input: Any = required(_INPUT)
    output: PathName | None = _output()


class NeighborsArgs(SearchOptions, CheckOptions, Verb):
    """list the nearest words, over the whole vocabulary"""

    source: Any = required(_QUERIES)
    target: Any = option(None, "the one to search (the source)")
    output: PathName | None = option(None, "write a table here", metavar="FILE")
    _: KW_ONLY
    word: str | list[str] | None = _words_to_ask()
    words: PathName | list[str] | None = _list_to_ask()
    all: bool = option(False, "every word of the source")
    k: int = option(10, "neighbors for each word", least=1, most=MAX_K)
    both: bool = option(False, "search both vocabularies together")
    vectors: Any = option(
        None,
        "queries as vectors in the source's space: a matrix, or any embedding",
        metavar="QUERIES",
    )
    mutual: bool = option(False, "keep a neighbor only if the word is among its own k nearest")
    min_score: float | None = option(
        None, "keep a neighbor only from this score up (for euclidean, down)"
    )

    def _conflict(self) -> str | None:
        if (
            self.all
            + (self.word is not None or self.words is not None)
            + (self.vectors is not None)
            != 1
        ):
            return "Name the words with --word or --words, or give --vectors, or ask for --all."
        if self.mutual and (self.both or self.vectors is not None):
            return (
                "--mutual pairs words of the source with the target's. Drop --both and --vectors."
            )
        if self.both and self.target is None:
            return "--both searches two vocabularies. Name a TARGET."
        return None


class TranslateArgs(CheckOptions, Verb):
    """translate words, each with the probability that it is right"""

    source: Any = required("the embedding of the words to translate, or a folder of unify")
    target: Any = option(None, "the embedding of the other language")
    output: PathName | None = option(None, "write a table here", metavar="FILE")
    _: KW_ONLY
    word: str | list[str] | None = _words_to_ask()
    words: PathName | list[str] | None = _list_to_ask()
    all: bool = option(False, "every word of the source")
    k: int = option(1, "translations for each word", least=1, most=10)
    min_confidence: float = option(
        0, "keep a pair only from this confidence up", least=0, most=1, metavar="P"
    )
    map: Map | PathName | None = _map_on_the_fly()
    dictionary: Any = option(
        None, "known pairs, to learn from beside those induced", metavar="FILE", reads=True
    )
    recall: float = _recall()
    ignore_case: bool = option(False, "of rows that differ in case only, look up the first")
    from_: str | None = option(None, "in a folder, the language of the words", metavar="NAME")
    to: str | list[str] | None = option(
        None, "in a folder, a language to translate into (all)", metavar="NAME", action="append"
    )

    def _conflict(self) -> str | None:
        if self.all == (self.word is not None or self.words is not None):
            return "Name the words with --word or --words, or ask for --all."
        if self.target is not None and (self.from_ is not None or self.to is not None):
            return "--from and --to name languages in a folder of unify. Drop them, or the TARGET."
        if self.target is None and (self.map is not None or self.dictionary is not None):
            return "--map and --dictionary are for a SOURCE and a TARGET. Name both, or drop them."
        return None


class EvaluateArgs(SearchOptions, CheckOptions, Verb):
    """score on similarity, analogy or translation tests"""

    kind: Literal["similarity", "analogy", "translation"] = required("the kind of test")
    source: Any = required(_QUERIES)
    target: Any = option(None, "the one to search (the source)")
    _: KW_ONLY
    test: Any = required(
        "test files; in Python also items or a data frame",
        metavar="FILE",
        nargs="+",
        action="extend",
        reads=True,
    )
    details: PathName | None = option(
        None, "write each item with its gold answer, prediction and rank", metavar="FILE"
    )
    retrieval: Literal["cosine", "dot", "euclidean", "csls", "inverted-softmax", "translate"] = (
        option("cosine", "how nearness is scored; translate scores that command")  # type: ignore[assignment]
    )

    def _conflict(self) -> str | None:
        if self.retrieval == "translate" and (self.kind != "translation" or self.target is None):
            return "--retrieval translate is for a translation test, with a TARGET."
        if self.kind == "similarity" and self.retrieval not in ("cosine", "dot", "euclidean"):
            return "A pair's similarity is by cosine, dot or euclidean. Drop --retrieval."
        return None

    @cached_property
    def tests(self) -> list[Any]:
        """Each a file, or a collection of items."""
        given = list(self.test) if isinstance(self.test, Iterator | Set) else self.test
        is_file = (
            [isinstance(each, str | os.PathLike) for each in given]
            if isinstance(given, list | tuple)
            else [False]
        )
        return list(given) if all(is_file) else [given]


class CompareArgs(FitOptions, Verb):
    """measure how two embeddings differ, and which words moved"""

    source: Any = required(_MOVES)
    target: Any = required(_STAYS)
    _: KW_ONLY
    map: Map | PathName | None = option(None, "use this map instead of fitting one", reads=True)
    no_align: bool = option(False, _NO_ALIGN)
    report: PathName | None = option(None, "write a page with plots", metavar="HTML")
    word: str | list[str] | None = _words_to_show()
    drift: PathName | None = option(
        None, "write a line for every pair, farthest first", metavar="TSV"
    )

    def _conflict(self) -> str | None:
        if self.map is not None and self.no_align:
            return "--map and --no-align contradict each other. Choose one."
        is_fitted = self.map is None and not self.no_align
        if not is_fitted and self.changed(FitOptions).keys() - self.changed(PairOptions).keys():
            return "With --map or --no-align nothing is fitted. Drop the fit options."
        return None


class JointArgs(PairOptions, CheckOptions, OutputOptions, Verb):
    """embed A and B together in few dimensions, by low-rank alignment"""

    source: Any = required("the first embedding", metavar="A")
    target: Any = required("the second", metavar="B")
    output: PathName | None = _output()
    _: KW_ONLY
    target_output: PathName | None = option(
        None, "where the second goes", metavar="OUT_B", required=True
    )
    dim: int = option(50, "dimensions of the joint space", least=1, most=4096)
    mu: float = option(0.8, "the weight of pairs against structure", least=0.001, most=0.999)
    around: str | None = option(None, "align only this word's neighbourhoods", metavar="WORD")
    radius: float | None = option(None, "their radius, a cosine distance", least=0, most=2)
    size: int | None = option(
        None, "or their number of words (200)", least=2, most=MAX_NEIGHBOURHOOD
    )
    latent: int = option(0, "latent words to add as anchors", least=0)
    save_map: PathName | None = _save_map()
    report: PathName | None = option(None, "plot trustworthiness and continuity", metavar="HTML")

    def _conflict(self) -> str | None:
        if self.radius is not None and self.size is not None:
            return "--radius and --size both bound the neighbourhood. Choose one of them."
        if self.around is None and (self.radius is not None or self.size or self.latent):
            return "--radius, --size and --latent describe a neighbourhood. Add --around WORD."
        if self.around is not None and self.save_map is not None:
            return "A neighbourhood is solved densely, which gives no map. Drop --save-map."
        if self.output is not None and self.target_output is None:
            return "joint moves both inputs. Pass --target-output for the second."
        return None
