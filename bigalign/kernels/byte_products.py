"""Matrix products of bytes, by onnxruntime, which picks the processor's best instructions.

onnxruntime is optional. Without it, NumPy computes the same products in float32.
"""

import os
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

ZERO = 128  # Of the queries' codes, which are unsigned.
_EXACT_DIM = 1024  # Float32 holds every sum of so many products of bytes exactly.


@cache
def _session() -> Any:
    """Load the graph `(queries − ZERO) @ rows.T`. tests/kernels/test_screening.py has its text."""
    # onnxruntime reports to its makers unless this is set before it loads.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Callers have threads of their own.
    options.enable_mem_pattern = False  # It would keep a plan for every shape.
    options.log_severity_level = 3
    graph = files(__package__).joinpath("byte_products.onnx").read_bytes()
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


@cache
def has_onnxruntime() -> bool:
    """Return whether any build of onnxruntime is installed, and loads."""
    try:
        _session()
    # Removing one of two builds leaves an empty package, and a GPU build may lack its libraries.
    except (ImportError, AttributeError, OSError):
        return False
    return True


def byte_products(queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the int32 product of each uint8 query, less ZERO, with each int8 row."""
    if has_onnxruntime():
        return _session().run(["products"], {"queries": queries, "rows": rows})[0]
    products = np.zeros((len(queries), len(rows)), np.int32)
    for part in (slice(n, n + _EXACT_DIM) for n in range(0, rows.shape[1], _EXACT_DIM)):
        centred = np.subtract(queries[:, part], ZERO, dtype=np.float32)
        products += (centred @ rows[:, part].T.astype(np.float32)).astype(np.int32)
    return products


@cache
def largest_row_code() -> int:
    """Return 127, or 63 on a processor that adds two products in 16 bits, which would saturate."""
    queries, rows = np.full((32, 64), 255, np.uint8), np.full((32, 64), 127, np.int8)
    return 127 if (byte_products(queries, rows) == 64 * 127 * 127).all() else 63
