"""The inputs of `unify` and `track`, each with a name and perhaps a file of its own."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bigalign.files.input_file import here_or_beside, split_settings, with_settings
from bigalign.files.location import Location
from bigalign.messages.errors import UsageError, quote
from bigalign.results.embeddings import Embeddings

_EXTENSIONS = re.compile(
    r"(?i)(\.(vec|txt|bin|zarr|parquet|lance|(nd)?jsonl?|np[yz]|safetensors|[ct]sv|gz|bz2|xz|zst|zip))+$"
)


@dataclass(frozen=True)
class NamedInput:
    name: str
    given: Any  # Without the settings that these fields hold.
    file: str | None = None  # Its dictionary or its counts.
    to: str | None = None  # The input that its dictionary leads to, if not the hub.


def named_inputs(inputs: Sequence[Any] | Mapping[Any, Any], setting: str) -> list[NamedInput]:
    """Name each input by its key in a dict, its #name=, its file, or else its place from 1.

    `setting` is the one that gives an input's own file.
    """
    is_dict = isinstance(inputs, Mapping)
    items = inputs.items() if isinstance(inputs, Mapping) else enumerate(inputs, 1)
    found = []
    for key, given in items:
        name, file, to = str(key), None, None
        if isinstance(given, str | os.PathLike):
            path, settings = split_settings(os.fspath(given))
            own = settings.pop("name", _EXTENSIONS.sub("", Location.of(path).name))
            name, file = name if is_dict else own, settings.pop(setting, None)
            file = file and here_or_beside(file, Location.of(path))
            to = settings.pop("to", None) if setting == "dictionary" else None
            given = with_settings(path, **settings) if settings else path
        elif isinstance(given, Embeddings) and not is_dict:
            stem, count = _EXTENSIONS.subn("", Location.of(given.table.header.name).name)
            name = stem if count else name
        found.append(NamedInput(name, given, file, to))
    return found


def require_distinct_names(names: Sequence[str]) -> None:
    """Refuse two names that a disk which ignores case would take for one."""
    seen = set()
    for name in names:
        if not name or name.casefold() in seen:
            problem = f"Two inputs are named {quote(name)}" if name else "An input has no name"
            raise UsageError(f"{problem}. Give each its own, as in PATH#name=NAME.")
        seen.add(name.casefold())
