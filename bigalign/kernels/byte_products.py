"""Matrix products of bytes, by onnxruntime, which picks the processor's best instructions."""

import os
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

ZERO = 128  # Of the queries' codes, which are unsigned.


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


def byte_products(queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the int32 product of each uint8 query, less ZERO, with each int8 row."""
    return _session().run(["products"], {"queries": queries, "rows": rows})[0]


@cache
def largest_row_code() -> int:
    """Return 127, or 63 on a processor that adds two products in 16 bits, which would saturate."""
    queries, rows = np.full((32, 64), 255, np.uint8), np.full((32, 64), 127, np.int8)
    return 127 if (byte_products(queries, rows) == 64 * 127 * 127).all() else 63
