"""The hash by which a run recognises the work of an earlier run of the same command."""

from __future__ import annotations

import hashlib
import json
from dataclasses import MISSING, fields
from typing import Any

from bigalign.arguments.options import CheckOptions, FitOptions, OutputOptions, ReadOptions
from bigalign.arguments.signatures import SearchOptions, SideOptions, Verb
from bigalign.version import __version__

_SHAPE_RESULTS = FitOptions, ReadOptions, OutputOptions, CheckOptions, SearchOptions, SideOptions


def options_used(args: Verb, digests: dict[str, str]) -> dict[str, Any]:
    """Return the changed options that shape the result, with `digests` in place of files."""
    used = {name: value for group in _SHAPE_RESULTS for name, value in args.changed(group).items()}
    used.pop("outliers", None)
    return used | args.own_settings() | {"seed": args.seed} | digests


def recipe_of(args: Verb, used: dict[str, Any], fingerprints: list[str | None]) -> str | None:
    """Hash the release, the verb, its options and its inputs. None if an input has no identity."""
    if None in fingerprints:
        return None
    # A changed default makes another run too.
    defaults = {each.name: each.default for each in fields(args) if each.default is not MISSING}
    parts = [__version__, args.verb(), defaults | used, fingerprints]
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()
