"""Libraries that come with one of bigalign's extras."""

import importlib
from typing import Any

from bigalign.messages.errors import Error


def optional_library(module: str, extra: str, purpose: str) -> Any:
    """Import a module, or raise an error that names the extra to install for `purpose`."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise Error(
            f"{purpose} needs {module.partition('.')[0]}. Install it with "
            f"`pip install '.[{extra}]'` in bigalign's folder."
        ) from None
