"""One side of a map as ONNX or safetensors, for a service that doesn't have bigalign."""

from __future__ import annotations

import json

import numpy as np

from bigalign.geometry.affine import Affine
from bigalign.messages.extras import optional_library
from bigalign.version import __version__

_OPSET, _IR_VERSION = 13, 7  # Of 2020, so that old runtimes load it too.


def _tensors(transform: Affine) -> dict[str, np.ndarray]:
    assert transform.matrix is not None
    found = {"matrix": transform.matrix, "offset": transform.dense_offset(transform.output_dim(0))}
    return {name: np.ascontiguousarray(values, np.float32) for name, values in found.items()}


def as_safetensors(transform: Affine) -> bytes:
    """Serialise `matrix` and `offset`, with metadata that says where rows are normalised."""
    metadata = {
        "normalize_input": json.dumps(bool(transform.normalize_input)),
        "normalize_output": json.dumps(bool(transform.normalize_output)),
    }
    safetensors = optional_library("safetensors.numpy", "export", "This format")
    return safetensors.save(_tensors(transform), metadata)


def as_onnx(transform: Affine) -> bytes:
    """Serialise a graph from a float32 matrix `vectors` to `mapped`, which equals `apply`."""
    onnx, tensors = optional_library("onnx", "export", "This format"), _tensors(transform)
    helper, nodes = onnx.helper, list[object]()

    def node(operator: str, *inputs: str, **attributes: object) -> str:
        output = f"{operator.lower()}_{len(nodes)}"
        nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def unit(rows: str) -> str:
        return node("LpNormalization", rows, axis=1, p=2)

    rows = unit("vectors") if transform.normalize_input else "vectors"
    rows = node("Add", node("MatMul", rows, "matrix"), "offset")
    rows = unit(rows) if transform.normalize_output else rows
    # A row of zeros is a missing word, to which no offset may give a vector.
    is_present = node("Sign", node("ReduceMax", node("Abs", "vectors"), axes=[1]))
    nodes.append(helper.make_node("Mul", [rows, is_present], ["mapped"]))

    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["rows", dim])]
        for name, dim in zip(("vectors", "mapped"), tensors["matrix"].shape, strict=True)
    ]
    weights = [onnx.numpy_helper.from_array(values, name) for name, values in tensors.items()]
    model = helper.make_model(
        helper.make_graph(nodes, "map", *ends, weights),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="bigalign",
        producer_version=__version__,
    )
    return model.SerializeToString()
