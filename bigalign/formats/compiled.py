"""The Numba decorators that the kernels share."""

from collections.abc import Callable
from typing import Any

import numba

inlined = numba.njit(inline="always")


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, keep the result on disk, and release the GIL while it runs."""
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # Neither the install folder nor the user's cache can be written.
        return numba.njit(function, **options)
