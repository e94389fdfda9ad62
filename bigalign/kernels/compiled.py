"""What the Numba kernels share. Indices are unsigned, which spares a check for negative ones."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import uint64
from numba.core.caching import FunctionCache

inlined = numba.njit(inline="always")
MAX_POWER = 80
_POWERS = np.array([float(f"1e{power}") for power in range(-MAX_POWER, MAX_POWER + 1)])


@cache
def _digest_of_kernels() -> bytes:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(each.read_bytes() for each in sources)).digest()


class _ForgivingCache(FunctionCache):
    """Numba's cache on disk, except that a damaged file or a full disk only costs a compilation."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Numba watches only the kernel's own file, but compiles in helpers from the others.
        self._cache_file._source_stamp = self._cache_file._source_stamp, _digest_of_kernels()

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # A damaged pickle can raise anything.
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, code: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, code)


def compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile on first use, keep the result on disk, and release the GIL while it runs."""
    kernel = numba.njit(function, nogil=True, error_model="numpy", **options)
    with suppress(RuntimeError):  # Neither the install folder nor the user's cache can be written.
        kernel._cache = _ForgivingCache(function)  # What `cache=True` does, with Numba's own class.
    return kernel


def reordered(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function whose sums may be taken in any order, as vector instructions need."""
    return compiled(function, fastmath={"reassoc", "contract"})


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
