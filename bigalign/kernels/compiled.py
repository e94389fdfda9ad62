"""What the Numba kernels share. Indices are unsigned, which spares a check for negative ones."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import uint64

inlined = numba.njit(inline="always")
MAX_POWER = 80
_POWERS = np.array([float(f"1e{power}") for power in range(-MAX_POWER, MAX_POWER + 1)])


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, keep the result on disk, and release the GIL while it runs."""
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # Neither the install folder nor the user's cache can be written.
        return numba.njit(function, **options)


@inlined
def ten_to(power: int) -> float:
    return _POWERS[uint64(power + MAX_POWER)]


@inlined
def get8(text: np.ndarray, at: int) -> int:
    packed = uint64(0)
    for index in range(8):  # Compiles to one load.
        packed |= uint64(text[uint64(at) + uint64(index)]) << uint64(8 * index)
    return packed


@inlined
def put8(out: np.ndarray, at: int, packed: int) -> None:
    for index in range(8):  # Compiles to one store.
        out[uint64(at) + uint64(index)] = packed >> uint64(8 * index)
