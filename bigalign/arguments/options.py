"""How options are declared, once for Python and the command line, and those that verbs share."""

import inspect
import math
import numbers
import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import KW_ONLY, MISSING, Field, dataclass, field, fields
from typing import TYPE_CHECKING, Any, ClassVar, Literal, dataclass_transform, get_args, get_origin

from bigalign.messages.errors import KEYWORDS, UsageError

PathName = str | os.PathLike[str]
CheckName = Literal[
    "weak-fit",
    "slipped-keys",
    "mixed-up-keys",
    "swapped-columns",
    "not-converged",
    "dead-map",
    "other-language",
    "arbitrary-rows",
    "exploded-rows",
    "filler-rows",
    "conflicting-rows",
    "reused-batch",
    "cut-base",
    "no-weights",
    "two-spaces",
    "unaligned-column",
    "mapped-twice",
    "other-model",
    "row-length",
    "dual-offset",
    "quiet-control",
    "missing-counts",
]
_CENTRING_METHODS = ("whitened", "rcsls", "contrastive")
_SWITCH_WORDS = ("", "1", "true", "yes")  # Python's truth would make "no" and "0" true.


def flag(name: str) -> str:
    return "--" + name.rstrip("_").replace("_", "-")  # Python can't name a keyword `from`.


def option(default: Any, help: str, **rules: Any) -> Any:
    """Declare an option, with its default and its line of help.

    Its annotation gives its type and choices. `rules` are `least` and `most` for a number, `reads`
    for a file that no output may replace, `hashed=False` for what a store's recipe covers in
    another way, and argparse's own keywords.
    """
    return field(default=default, metadata={"help": help, **rules})


def required(help: str, **rules: Any) -> Any:
    """Declare an option that has no default."""
    return field(metadata={"help": help, **rules})


def choices_of(declared: Field) -> tuple[str, ...]:
    literals = [t for t in (declared.type, *get_args(declared.type)) if get_origin(t) is Literal]
    return get_args(literals[0]) if literals else ()


def names_file(declared: Field) -> bool:
    return os.PathLike[str] in get_args(declared.type)


def number_type(declared: Field) -> type | None:
    return next((t for t in (int, float) if declared.type in (t, t | None)), None)


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise UsageError(f"{flag(name)} is {value!r}; choose from {', '.join(choices)}.")


def positive(name: str, value: Any) -> float:
    if not (isinstance(value, numbers.Real) and 0 < float(value) < math.inf):
        raise UsageError(f"{flag(name)} has {value!r}; give a number above 0.")
    return float(value)


def _checked(declared: Field, value: Any) -> Any:
    name, rules = declared.name, declared.metadata
    if (choices := choices_of(declared)) and rules.get("action") == "append":
        values = [value] if isinstance(value, str) or not isinstance(value, Iterable) else [*value]
        for each in values:
            check_choice(name, each, choices)
        return tuple(sorted(set(values))) or None
    if choices:
        value = getattr(value, "__name__", str(value))  # As for a NumPy type.
        check_choice(name, value, choices)
    elif declared.type is bool:
        if isinstance(value, str) and value.lower() not in _SWITCH_WORDS:
            raise UsageError(f"`{name}` is {value!r}; give True or False.")
        return bool(value)
    elif kind := number_type(declared):
        least, most = rules.get("least", -math.inf), rules.get("most", math.inf)
        is_number = isinstance(value, numbers.Integral if kind is int else numbers.Real)
        if not (is_number and least <= value <= most and math.isfinite(value)):
            noun = "a whole number" if kind is int else "a number"
            span = f" of at least {least:g}" if most == math.inf else f" from {least:g} to {most:g}"
            raise UsageError(f"{flag(name)} is {value!r}; give {noun}{span * ('least' in rules)}.")
        return kind(value)
    return value


@dataclass_transform(field_specifiers=(required,))
class Options:
    """Each subclass is a frozen dataclass, whose values are checked when it is made."""

    if TYPE_CHECKING:
        __dataclass_fields__: ClassVar[dict[str, Field]]

    def __init_subclass__(cls) -> None:
        for declared in fields(dataclass(frozen=True, eq=False, repr=False)(cls)):
            KEYWORDS[declared.name] = (True,) if declared.type is bool else choices_of(declared)

    def __post_init__(self) -> None:
        for declared in fields(self):
            if (value := getattr(self, declared.name)) is not declared.default:
                object.__setattr__(self, declared.name, _checked(declared, value))
        for group in reversed(type(self).__mro__):
            if "_conflict" in vars(group) and (conflict := vars(group)["_conflict"](self)):
                raise UsageError(conflict)

    def _conflict(self) -> str | None:
        """Return a message if this class's own options contradict each other."""
        return None

    def allows(self, check: str) -> bool:
        """Return whether a failed check only warns, as it does where nothing can lift it."""
        return True

    def changed(self, group: type["Options"]) -> dict[str, Any]:
        """Those of a group's options that differ from their defaults."""
        values = ((each, getattr(self, each.name, each.default)) for each in fields(group))
        return {
            each.name: value
            for each, value in values
            if value is not each.default
            and (each.default in (None, MISSING) or value != each.default)
        }


def grouped_fields(options: Any) -> dict[type, list[Field]]:
    """Return a class's fields by the class that declares them, its own first."""
    groups: dict[type, list[Field]] = {group: [] for group in options.__mro__}
    for each in fields(options):
        groups[next(g for g in groups if each.name in inspect.get_annotations(g))].append(each)
    return {group: declared for group, declared in groups.items() if declared}


class PairOptions(Options):
    """Pairing options"""

    _: KW_ONLY
    dictionary: Any = option(
        None, "word pairs to fit on, instead of the shared words", metavar="FILE", reads=True
    )
    ignore_case: bool = option(False, "of rows that differ in case only, the first pairs")


class FitOptions(PairOptions):
    """Fit options"""

    _: KW_ONLY
    method: Literal["orthogonal", "ridge", "whitened", "rcsls", "contrastive", "auto"] = option(
        "orthogonal", "the kind of map; auto keeps the best on held-out pairs"
    )
    scale: Literal["match", "fit", "none"] = option(
        "match", "give rows the target's RMS length, the least-squares length, or their own"
    )
    shift: bool = option(False, "add the best offset, even where it removes little of the error")
    no_shift: bool = option(False, "never add an offset")
    center: bool = option(False, "leave both sides centred; this moves the target too")
    pair_weighting: Literal["uniform", "norm", "cosine"] = option(
        "uniform", "weigh a pair by 1, by the product of its lengths, or by that product's inverse"
    )
    fit_top: int | None = option(None, "use only pairs among the source's first N rows", least=1)
    min_precision: float | None = option(
        None, "fail before writing (status 3) if held-out P@1 is below this", least=0, most=1
    )
    no_reflection: bool = option(False, "rotate without mirroring")
    fixed_target: bool = option(False, "move only the source, whatever the method")
    refine: int = option(0, "rounds of inducing pairs among frequent words", least=0)
    unsupervised: bool = option(False, "find pairs from the shapes of the two spaces alone")
    robust: bool = option(False, "seek pairs that disagree in a sample of ten to a dimension")
    no_robust: bool = option(False, "keep every pair, even one that disagrees with the rest")
    outliers: PathName | None = option(None, "list the pairs that don't agree", metavar="FILE")
    max_outliers: float | None = option(
        None, "fail before writing (status 3) if a larger share disagrees", least=0, most=1
    )
    can_move_target = False  # Whether the verb has any use for a two-sided map.
    is_update = False  # Then rows go into a live table, and some checks are stricter.

    def _conflict(self) -> str | None:
        if self.center and (self.shift or self.fixed_target):
            other = "--shift" if self.shift else "--fixed-target"
            return f"--center moves the target, and {other} keeps it in place. Choose one of them."
        if (self.shift or self.no_shift) and self.method in _CENTRING_METHODS:
            given = "--shift" if self.shift else "--no-shift"
            return f"--method {self.method} sets its own offsets. Drop {given}."
        if self.no_shift and (self.shift or self.center):
            other = "--shift" if self.shift else "--center"
            return f"{other} adds an offset, and --no-shift forbids one. Choose one of them."
        if self.robust and self.no_robust:
            return "--robust and --no-robust contradict each other. Choose one of them."
        if self.method == "rcsls" and self.fixed_target:
            return "--method rcsls centres the target. Use --method whitened with --fixed-target."
        if self.method == "rcsls" and (self.pair_weighting, self.scale) != ("uniform", "match"):
            return "--method rcsls sets its own weights and scale. Drop those options."
        if self.no_reflection and self.method not in (None, "orthogonal"):
            return "Only --method orthogonal is a rotation. Drop --no-reflection."
        if self.unsupervised and self.dictionary is not None:
            return "--unsupervised uses no pairs. Use --refine to grow a --dictionary."
        return None

    @property
    def method_moves_target(self) -> bool:
        return self.method in _CENTRING_METHODS and not self.fixed_target

    @property
    def two_sided(self) -> bool:
        return self.center or self.method_moves_target

    @property
    def auto_moves_target(self) -> bool:
        return self.can_move_target

    def variants(self, changes: Iterable[dict[str, Any]]) -> list["FitOptions"]:
        """These fit options after each set of changes that they allow."""
        found = []
        for each in changes:
            with suppress(UsageError):
                found.append(FitOptions(**self.changed(FitOptions) | each))
        return found

    @property
    def induces_pairs(self) -> bool:
        return self.unsupervised or self.refine > 0

    @property
    def pairs_all_over(self) -> bool:
        """Whether the pairs are all shared words, and not a few that may lie in a few chunks."""
        return self.dictionary is None and self.fit_top is None and not self.unsupervised

    @property
    def one_sided_advice(self) -> str:
        if self.method in _CENTRING_METHODS:
            return f"{self.method} moves the target too; --method whitened --fixed-target doesn't."
        return "--center moves the target too; --shift leaves it where it is."


class CheckOptions(Options):
    """Check options"""

    _: KW_ONLY
    allow: CheckName | Collection[CheckName] | None = option(
        None, "go on although this check fails; may be repeated", metavar="CHECK", action="append"
    )
    force: bool = option(False, "allow every check; the gates that you set still hold")

    def allows(self, check: str) -> bool:
        return self.force or check in (self.allow or ())


class CheckedFit(FitOptions, CheckOptions):
    """The options of one fit among a verb's many."""


class ReadOptions(Options):
    """Input options"""

    _: KW_ONLY
    limit: int | None = option(None, "read only the first N rows of each input", least=1)
    skip_bad_rows: bool = option(False, "drop and count rows with a wrong length, NaN or infinity")
    allow_truncated: bool = option(False, "go on when a file has fewer rows than its header says")


class OutputOptions(Options):
    """Output options"""

    _: KW_ONLY
    format: (
        Literal[
            "zarr",
            "vec",
            "glove",
            "bin",
            "parquet",
            "npy",
            "safetensors",
            "csv",
            "tsv",
            "pgvector",
            "jsonl",
            "lance",
        ]
        | None
    ) = option(None, "the output's format, where its name doesn't say")
    dtype: Literal["float16", "float32", "float64"] | type | None = option(
        None, "the type of the numbers written (float32)"
    )
    digits: int | None = option(
        None, "significant digits in text (as many as the values have)", least=1, most=17
    )
    normalize: bool = option(False, "scale every row written to unit length")
    replace_spaces: str | None = option(
        None, "write this in place of each space, tab or line break in a word", metavar="TEXT"
    )


class RunOptions(Options):
    """Run options"""

    _: KW_ONLY
    quiet: bool = option(False, "show no progress")
    overwrite: bool = option(False, "compute afresh and replace existing outputs")
    seed: int = option(0, "seed of every random choice", least=0, most=2**32 - 1)
    workers: int | None = option(
        None, "threads to use; with a scheduler, workers to wait for", least=1
    )
    memory: str | int | None = option(
        None, "a limit for the whole local run (1GB, or more with more cores)", metavar="SIZE"
    )
    dry_run: bool = option(False, "say what the job would take, and write nothing")
    scheduler: str | None = option(None, "a Dask scheduler to run on", metavar="ADDRESS")
    scratch: PathName | None = option(
        None, "folder for temporary data (beside a local output, or the system's)", metavar="DIR"
    )
