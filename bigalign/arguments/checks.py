"""The one way in which a result that looks wrong is refused, unless the user forces it."""

from collections.abc import Iterable
from typing import Any

from bigalign.arguments.options import CheckOptions, Options
from bigalign.messages.errors import PoorFit
from bigalign.messages.feedback import warn

UNWRITTEN = "Nothing was written"


def refuse(faults: Iterable[str], options: Options, mapping: Any = None) -> None:
    """Raise PoorFit if there are any faults, each of which states its cause and a way out.

    They are only warned of under --force, and by a verb that only measures.
    """
    found = list(faults)
    if found and isinstance(options, CheckOptions) and not options.force:
        raise PoorFit(f"{' '.join(found)} {UNWRITTEN}; --force goes on anyway.", mapping)
    for fault in found:
        warn(fault)
