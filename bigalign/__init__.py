"""Align embeddings that are too big for memory."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bigalign.errors import DataWarning, Error, PoorFit

if TYPE_CHECKING:
    from bigalign.embeddings import Embeddings as Embeddings
    from bigalign.embeddings import from_arrays as from_arrays
    from bigalign.mapping import Map as Map
    from bigalign.verbs.align import align as align
    from bigalign.verbs.apply import apply as apply
    from bigalign.verbs.average import average as average
    from bigalign.verbs.compare import compare as compare
    from bigalign.verbs.convert import convert as convert
    from bigalign.verbs.evaluate import evaluate as evaluate
    from bigalign.verbs.fit import fit as fit
    from bigalign.verbs.info import info as info
    from bigalign.verbs.joint import joint as joint
    from bigalign.verbs.neighbors import neighbors as neighbors
    from bigalign.verbs.open import open as open
    from bigalign.verbs.pool import pool as pool
    from bigalign.verbs.update import update as update

__version__ = "0.1.0"

# Imported on first use, so that `bigalign --help` doesn't wait for NumPy and Dask.
_HOMES = {
    "Embeddings": "embeddings",
    "Map": "mapping",
    "align": "verbs.align",
    "apply": "verbs.apply",
    "average": "verbs.average",
    "compare": "verbs.compare",
    "convert": "verbs.convert",
    "evaluate": "verbs.evaluate",
    "fit": "verbs.fit",
    "from_arrays": "embeddings",
    "info": "verbs.info",
    "joint": "verbs.joint",
    "neighbors": "verbs.neighbors",
    "open": "verbs.open",
    "pool": "verbs.pool",
    "update": "verbs.update",
}

__all__ = ["DataWarning", "Error", "PoorFit"]
__all__ += [name for name in _HOMES if name != "open"]  # `import *` must not shadow the builtin.


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bigalign' has no attribute {name!r}")
    return getattr(import_module(f"bigalign.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*__all__, "open"])
