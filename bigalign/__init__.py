"""Align embeddings that are too big for memory."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bigalign.errors import DataWarning, Error, PoorFit

if TYPE_CHECKING:
    from bigalign.embeddings import Embeddings as Embeddings
    from bigalign.embeddings import from_arrays as from_arrays
    from bigalign.jobs.align import align as align
    from bigalign.jobs.apply import apply as apply
    from bigalign.jobs.average import average as average
    from bigalign.jobs.compare import compare as compare
    from bigalign.jobs.convert import convert as convert
    from bigalign.jobs.evaluate import evaluate as evaluate
    from bigalign.jobs.fit import fit as fit
    from bigalign.jobs.info import info as info
    from bigalign.jobs.joint import joint as joint
    from bigalign.jobs.neighbors import neighbors as neighbors
    from bigalign.jobs.open import open as open
    from bigalign.jobs.pool import pool as pool
    from bigalign.jobs.update import update as update
    from bigalign.mapping import Map as Map

__version__ = "0.1.0"

# Imported on first use, so that `bigalign --help` doesn't wait for NumPy and Dask.
_HOMES = {
    "Embeddings": "embeddings",
    "Map": "mapping",
    "align": "jobs.align",
    "apply": "jobs.apply",
    "average": "jobs.average",
    "compare": "jobs.compare",
    "convert": "jobs.convert",
    "evaluate": "jobs.evaluate",
    "fit": "jobs.fit",
    "from_arrays": "embeddings",
    "info": "jobs.info",
    "joint": "jobs.joint",
    "neighbors": "jobs.neighbors",
    "open": "jobs.open",
    "pool": "jobs.pool",
    "update": "jobs.update",
}

__all__ = ["DataWarning", "Error", "PoorFit"]
__all__ += [name for name in _HOMES if name != "open"]  # `import *` must not shadow the builtin.


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'bigalign' has no attribute {name!r}")
    return getattr(import_module(f"bigalign.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*__all__, "open"])
