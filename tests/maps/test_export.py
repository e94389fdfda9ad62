"""Exported maps, run by onnxruntime in a process that can't import bigalign."""

import json
import re
import subprocess
import sys
from pathlib import Path

import dask.array
import numpy as np
import pytest
from safetensors import safe_open

import bigalign
from tests.support import ROOT, cli, rotation

SERVICE = """
import sys
sys.modules["bigalign"] = None
import numpy as np, onnxruntime
onnxruntime.disable_telemetry_events()
for name in sys.argv[1:]:
    session = onnxruntime.InferenceSession(name + ".onnx", providers=["CPUExecutionProvider"])
    np.save(name + ".out.npy", session.run(None, {"vectors": np.load(name + ".npy")})[0])
"""


@pytest.fixture
def pair(rng):
    source = rng.normal(size=(600, 12)).astype("f4")
    target = source @ rotation(rng, 12, 12) + rng.normal(size=(600, 12)) / 20 + 2
    return source, target.astype("f4")


def test_onnxruntime_equals_apply_for_every_method_and_side(pair):
    methods = ("orthogonal", "ridge", "whitened", "rcsls", "contrastive")
    maps = {method: bigalign.fit(*pair, method=method) for method in methods}
    maps["centred"] = bigalign.fit(*pair, center=True)
    maps["unit"] = bigalign.align(*pair, normalize=True).map
    cases = [(name, {"side": "source"}) for name in maps]
    cases += [(name, {"side": "target"}) for name in maps if maps[name].two_sided]
    cases += [("orthogonal", {"inverse": True}), ("ridge", {"dual": True})]
    expected = []
    for number, (name, options) in enumerate(cases):
        rows = pair[options in ({"side": "target"}, {"inverse": True})][:50].copy()
        rows[3] = 0
        np.save(f"{number}.npy", rows)
        bigalign.export(maps[name], f"{number}.onnx", allow="dual-offset", **options)
        expected.append(bigalign.apply(maps[name], rows, force=True, **options).to_numpy())
    assert len(cases) >= 13
    subprocess.run([sys.executable, "-c", SERVICE, *map(str, range(len(cases)))], check=True)
    for number, rows in enumerate(expected):
        np.testing.assert_allclose(np.load(f"{number}.out.npy"), rows, rtol=0, atol=1e-5)


def test_safetensors_and_npz_hold_the_side_that_was_asked_for(pair):
    source, target = pair
    bigalign.align(source, target, "a.zarr", target_output="b.zarr", method="whitened")
    expected = bigalign.open("b.zarr").to_numpy()
    assert cli("export a.zarr -o m.safetensors --side target").status == 0
    assert json.loads(cli("export a.zarr -o m.npz --side target --json").out)["dim"] == 12
    with safe_open("m.safetensors", "np") as file:
        stored = {name: json.loads(value) for name, value in file.metadata().items()}
        stored |= {name: file.get_tensor(name) for name in ("matrix", "offset")}
    for parts in (stored, np.load("m.npz")):
        assert parts["normalize_input"] and not parts["normalize_output"]
        rows = target / np.linalg.norm(target, axis=1, keepdims=True)
        np.testing.assert_allclose(rows @ parts["matrix"] + parts["offset"], expected, atol=1e-5)
    assert "--overwrite" in cli("export a.zarr -o m.npz").err


@pytest.mark.parametrize(
    "line",
    [
        "fit a.npy a.npy -o m.onnx",
        "align a.npy a.npy -o b.zarr --save-map m.safetensors",
        "export a.npy -o m.pt",
    ],
)
def test_a_name_that_promises_another_format_gets_no_npz(pair, line):
    np.save("a.npy", pair[0])
    outcome = cli(line)
    assert (outcome.status, ".npz" in outcome.err) == (2, True)
    with pytest.raises(bigalign.UsageError, match="bigalign export"):
        bigalign.fit(*pair).save("m.onnx")
    assert [path.name for path in Path().iterdir()] == ["a.npy"]


@pytest.mark.parametrize("options", [{"shift": True}, {"method": "whitened"}])
def test_a_row_of_zeros_stays_zeros_however_the_map_is_served(pair, options):
    mapping, rows = bigalign.fit(*pair, **options), pair[0][:6].copy()
    rows[3], rows[4, :-1] = 0, 0
    expected = bigalign.apply(mapping, rows, force=True).to_numpy()
    assert mapping.offset.any() and expected.any(axis=1).tolist() == [1, 1, 1, 0, 1, 1]

    bigalign.export(mapping, "m.safetensors")
    with safe_open("m.safetensors", "np") as file:
        stored = {name: json.loads(value) for name, value in file.metadata().items()}
        stored |= {name: file.get_tensor(name) for name in ("matrix", "offset")}
    manual = {"np": np}
    exec(re.search(r"(?s)def unit.*?(?=```)", (ROOT / "docs/serving.md").read_text())[0], manual)
    for served in (
        mapping.transform(rows),
        [mapping.transform(row) for row in rows],
        mapping.transform(rows.reshape(2, 3, -1)).reshape(6, -1),
        mapping.transform(dask.array.from_array(rows, chunks=(4, 5))).compute(),
        [mapping.transform(dask.array.from_array(row)).compute() for row in rows],
        manual["transform"](rows, **stored),
    ):
        np.testing.assert_allclose(served, expected, rtol=0, atol=1e-5)
