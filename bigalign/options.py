"""The options that verbs share. Declared once, for Python and the command line."""

import math
import numbers
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from typing import Any

from bigalign.errors import UsageError


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def option(default: Any, help: str, **rules: Any) -> Any:
    """A field with its help and its rules: `choices`, or a `type` with `least` and `most`."""
    return field(default=default, metadata={"help": help, **rules})


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise UsageError(f"{flag(name)} is {value!r}; choose from {', '.join(choices)}.")


def check_number(name: str, value: Any, kind: type, least: float, most: float = math.inf) -> None:
    right_kind = isinstance(value, numbers.Integral if kind is int else numbers.Real)
    if not (right_kind and least <= value <= most and math.isfinite(value)):
        noun = "a whole number" if kind is int else "a number"
        span = f"of at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        raise UsageError(f"{flag(name)} is {value!r}; give {noun} {span}.")


def check_positive(name: str, value: Any) -> None:
    if not (isinstance(value, numbers.Real) and 0 < float(value) < math.inf):
        raise UsageError(f"{flag(name)} has {value!r}; give a number above 0.")


@dataclass(frozen=True)
class Options:
    def __post_init__(self) -> None:
        for declared in fields(self):
            name, rules, value = declared.name, declared.metadata, getattr(self, declared.name)
            if value is declared.default:
                continue
            if "choices" in rules:
                value = getattr(value, "__name__", str(value))  # As for a NumPy type.
                check_choice(name, value, rules["choices"])
                object.__setattr__(self, name, value)
            elif declared.default is False:
                object.__setattr__(self, name, bool(value))
            elif "least" in rules:
                kind = rules["type"]
                check_number(name, value, kind, rules["least"], rules.get("most", math.inf))
                object.__setattr__(self, name, kind(value))


@dataclass(frozen=True)
class PairOptions(Options):
    """Pairing options"""

    dictionary: Any = option(
        None, "word pairs to fit on, instead of the words that both sides have", metavar="FILE"
    )
    ignore_case: bool = option(False, "of rows that differ in case only, the first pairs")


@dataclass(frozen=True)
class FitOptions(PairOptions):
    """Fit options"""

    method: str = option(
        "orthogonal", "the kind of map", choices=("orthogonal", "ridge", "whitened", "rcsls")
    )
    scale: str = option(
        "match",
        "give rows the target's RMS length, the least-squares length, or their own",
        choices=("match", "fit", "none"),
    )
    shift: bool = option(False, "add the best offset, into the target's frame")
    center: bool = option(False, "leave both sides centred; this moves the target too")
    pair_weighting: str = option(
        "uniform",
        "weigh a pair by 1, by the product of its lengths, or by that product's inverse",
        choices=("uniform", "norm", "cosine"),
    )
    fit_top: int | None = option(
        None, "use only pairs whose source row is among the first N", type=int, least=1
    )
    min_precision: float | None = option(
        None,
        "exit with status 3, before writing, when held-out P@1 is below this fraction",
        type=float,
        least=0,
        most=1,
        metavar="P",
    )
    no_reflection: bool = option(False, "rotate without mirroring")
    fixed_target: bool = option(False, "with --method whitened, move only the source")
    refine: int = option(0, "rounds of inducing pairs among frequent words", type=int, least=0)
    unsupervised: bool = option(False, "find pairs from the shapes of the two spaces alone")

    def __post_init__(self) -> None:
        super().__post_init__()
        if conflict := self._conflict():
            raise UsageError(conflict)

    def _conflict(self) -> str | None:
        if self.center and (self.shift or self.fixed_target):
            other = "--shift" if self.shift else "--fixed-target"
            return f"--center moves the target, and {other} keeps it in place. Choose one of them."
        if self.shift and self.method in ("whitened", "rcsls"):
            return f"--method {self.method} sets its own offsets. Drop --shift."
        if self.method == "rcsls" and self.fixed_target:
            return "--method rcsls centres the target. Use --method whitened with --fixed-target."
        if self.method == "rcsls" and (self.pair_weighting, self.scale) != ("uniform", "match"):
            return "--method rcsls sets its own weights and scale. Drop those options."
        if self.no_reflection and self.method != "orthogonal":
            return "Only --method orthogonal is a rotation. Drop --no-reflection."
        if self.unsupervised and self.dictionary is not None:
            return "--unsupervised uses no pairs. Use --refine to grow a --dictionary."
        return None

    @property
    def two_sided(self) -> bool:
        return self.center or (self.method in ("whitened", "rcsls") and not self.fixed_target)

    @property
    def induces_pairs(self) -> bool:
        return self.unsupervised or self.refine > 0

    @property
    def one_sided_advice(self) -> str:
        if self.method in ("whitened", "rcsls"):
            return f"{self.method} moves the target too; --method whitened --fixed-target doesn't."
        return "--center moves the target too; --shift leaves it where it is."


@dataclass(frozen=True)
class SearchOptions(Options):
    """Search options"""

    map: Any = option(None, "a map to apply on the fly, to both sides if it has two", metavar="MAP")
    retrieval: str = option(
        "cosine",
        "how nearness is scored",
        choices=("cosine", "euclidean", "csls", "inverted-softmax"),
    )
    density_rows: int = option(
        200_000, "take CSLS and softmax penalties over the source's first N rows", type=int, least=1
    )
    ignore_case: bool = option(False, "of rows that differ in case only, look up the first")


@dataclass(frozen=True)
class ReadOptions(Options):
    """Input options"""

    limit: int | None = option(None, "read only the first N rows of each input", type=int, least=1)
    skip_bad_rows: bool = option(False, "drop and count rows with missing or non-finite values")
    allow_truncated: bool = option(False, "go on when a file has fewer rows than its header says")


@dataclass(frozen=True)
class OutputOptions(Options):
    """Output options"""

    format: str | None = option(
        None,
        "the output's format, where its name doesn't say",
        choices=("zarr", "vec", "glove", "bin", "parquet", "npy", "safetensors", "csv", "tsv"),
    )
    dtype: str | None = option(
        None, "the type of the numbers written (float32)", choices=("float16", "float32", "float64")
    )
    digits: int | None = option(
        None,
        "significant digits in text (as many as read back exactly)",
        type=int,
        least=1,
        most=17,
    )
    normalize: bool = option(False, "scale every row written to unit length")
    replace_spaces: str | None = option(
        None, "write this in place of each space, tab or line break in a word", metavar="TEXT"
    )


@dataclass(frozen=True)
class RunOptions(Options):
    """Run options"""

    quiet: bool = option(False, "show no progress")
    overwrite: bool = option(False, "compute afresh and replace existing outputs")
    seed: int = option(0, "seed of every random choice", type=int, least=0, most=2**32 - 1)
    workers: int | None = option(
        None, "threads to use; with a scheduler, workers to wait for", type=int, least=1
    )
    memory: str | int = option("1GB", "memory for the whole local run", metavar="SIZE")
    scheduler: str | None = option(None, "a Dask scheduler to run on", metavar="ADDRESS")
    scratch: Any = option(None, "folder for temporary data (beside the output)", metavar="DIR")


GROUPS: dict[str, tuple[type[Options], ...]] = {
    "align": (FitOptions, OutputOptions, ReadOptions, RunOptions),
    "fit": (FitOptions, ReadOptions, RunOptions),
    "apply": (OutputOptions, ReadOptions, RunOptions),
    "convert": (OutputOptions, ReadOptions, RunOptions),
    "average": (FitOptions, OutputOptions, ReadOptions, RunOptions),
    "update": (FitOptions, OutputOptions, ReadOptions, RunOptions),
    "pool": (OutputOptions, ReadOptions, RunOptions),
    "neighbors": (SearchOptions, ReadOptions, RunOptions),
    "evaluate": (SearchOptions, ReadOptions, RunOptions),
    "compare": (FitOptions, ReadOptions, RunOptions),
    "joint": (PairOptions, OutputOptions, ReadOptions, RunOptions),
    "info": (ReadOptions, RunOptions),
    "open": (ReadOptions, RunOptions),
}


def check_names(verb: str, given: dict[str, Any]) -> None:
    known = [declared.name for group in GROUPS[verb] for declared in fields(group)]
    for name in given.keys() - known:
        close = get_close_matches(name, known, n=1)
        hint = f"Did you mean {close[0]!r}?" if close else f"It takes {', '.join(known)}."
        raise UsageError(f"{verb}() has no option {name!r}. {hint}")


def picked(group: type[Options], given: dict[str, Any]) -> dict[str, Any]:
    return {field.name: given[field.name] for field in fields(group) if field.name in given}
