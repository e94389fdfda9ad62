"""One module for each verb."""

import inspect
from collections.abc import Callable
from dataclasses import MISSING
from difflib import get_close_matches
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast, get_type_hints

from bigalign.arguments.options import grouped_fields
from bigalign.messages.dry_run import Planned
from bigalign.messages.errors import UsageError, with_keywords

P = ParamSpec("P")
Arguments = TypeVar("Arguments")
Result = TypeVar("Result")


def verb(
    arguments: Callable[P, Arguments],
) -> Callable[[Callable[[Arguments], Result]], Callable[P, Result]]:
    """Turn a function of one arguments object into one with that class's own signature."""
    declared = {each.name: each for group in grouped_fields(arguments).values() for each in group}
    types = get_type_hints(arguments)

    def decorate(function: Callable[[Arguments], Result]) -> Callable[P, Result]:
        @wraps(function)
        def call(*positional: P.args, **keywords: P.kwargs) -> Result:
            for name in keywords.keys() - declared.keys():
                close = get_close_matches(name, declared, n=1)
                hint = (
                    f"Did you mean {close[0]!r}?" if close else f"It takes {', '.join(declared)}."
                )
                raise UsageError(f"{function.__name__}() has no option {name!r}. {hint}")
            signature.bind(*positional, **keywords)  # So that a TypeError names no class of ours.
            try:
                return function(arguments(*positional, **keywords))
            except Planned as planned:
                return cast(Result, planned.result)

        parameters = [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY
                if each.kw_only
                else inspect.Parameter.POSITIONAL_OR_KEYWORD,
                default=inspect.Parameter.empty if each.default is MISSING else each.default,
                annotation=types[name],
            )
            for name, each in sorted(declared.items(), key=lambda item: bool(item[1].kw_only))
        ]
        result: Any = get_type_hints(function)["return"]
        lines = [f"    {name}: {each.metadata['help']}" for name, each in declared.items()]
        call.__doc__ = with_keywords(
            "\n".join([inspect.getdoc(function) or "", "", "Args:", *lines])
        )
        call.__annotations__ = {name: types[name] for name in declared} | {"return": result}
        signature = inspect.Signature(parameters, return_annotation=result)
        call.__signature__ = signature  # type: ignore[attr-defined]
        return call

    return decorate
