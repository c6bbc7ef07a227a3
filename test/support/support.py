"""Builds small models, runs them in nnparity and in ONNX Runtime, and compares the results.

Files are written to the current directory, which conftest.py creates for each test.

    x = {"x": make_noise(1, 3, 8, 8)}
    model = make_single_node_model("Conv", x, {"w": make_noise(4, 3, 3, 3)})
    assert_matches_ort(model, x)
    assert run_compare(model, x, run_ort(model, x, all_tensors=True))["verdict"] == "match"
"""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("NNPARITY_BUILD", "build")
CLI = BUILD / "bin" / "nnparity"
CASES = ROOT / "test" / "data" / "cases"


def run_command(*command, status=0, **options):
    """Runs a program and checks its exit status, unless `status` is None."""
    argv = [str(token) for token in command]
    process = subprocess.run(
        argv, capture_output=True, text=True, errors="replace", timeout=600, **options
    )
    assert status in (None, process.returncode), (
        f"{' '.join(argv)} exited with {process.returncode}\n{process.stdout}{process.stderr}"
    )
    return process


def run_cli(*arguments, status=0, **options):
    return run_command(CLI, *arguments, status=status, **options)


def run_next_command(output, status):
    """Runs the command that ends `output`, in a shell."""
    label, command = output.splitlines()[-1].split(" ", 1)
    assert label == "Next:", output
    environment = os.environ | {"PATH": f"{CLI.parent}:{os.environ['PATH']}"}
    run_command("sh", "-c", command, status=status, env=environment)


def parse_json(text):
    """Rejects NaN and Infinity, which json.loads accepts by default."""

    def reject_constant(token):
        raise AssertionError(f"{token} is not JSON")

    return json.loads(text, parse_constant=reject_constant)


def get_exit_status(report):
    """Returns the exit status that belongs to a JSON report's verdict."""
    return {"diverged": 1, "inconclusive": 3}.get(report.get("verdict"), 0)


def run_json_report(*arguments):
    """Returns the JSON report, and asserts that the exit status matches its verdict."""
    process = run_cli(*arguments, "--json", "-", status=None)
    assert process.returncode in (0, 1, 3), process.stderr
    report = parse_json(process.stdout)
    assert report["schema"] == 1
    assert process.returncode == get_exit_status(report)
    return report


def get_error_message(*arguments, **options):
    """Returns stderr, and asserts exit status 2."""
    return run_cli(*arguments, status=2, **options).stderr


def make_noise(*shape, seed=0):
    """Returns standard normal float32 values, deterministic for a shape and seed."""
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def make_node(op, inputs, outputs, **attributes):
    """Names are a list or a space-separated string. The default node name is OUTPUT_node."""
    inputs, outputs = (v.split() if isinstance(v, str) else v for v in (inputs, outputs))
    attributes.setdefault("name", f"{outputs[0]}_node")
    return helper.make_node(op, inputs, outputs, **attributes)


def make_model(nodes, inputs, weights=None, *, outputs=None, opset=17):
    """`inputs` maps names to example arrays, or to float32 shapes such as ["batch", 3].

    By default the outputs are the tensors that no node reads.
    """

    def make_value_info(name, example):
        if isinstance(example, list | tuple):
            return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, example)
        dtype = helper.np_dtype_to_tensor_dtype(example.dtype)
        return helper.make_tensor_value_info(name, dtype, example.shape)

    consumed = {name for n in nodes for name in n.input}
    outputs = outputs or [name for n in nodes for name in n.output if name and name not in consumed]
    graph = helper.make_graph(
        nodes,
        "test",
        [make_value_info(name, example) for name, example in inputs.items()],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(np.asarray(w), name) for name, w in (weights or {}).items()],
    )
    opsets = [helper.make_opsetid("", opset)]
    # The onnx package's table of IR versions lacks its newest opset.
    known = ("ai.onnx", opset) in helper.OP_SET_ID_VERSION_MAP
    ir_version = max(4, helper.find_min_ir_version_for(opsets)) if known else onnx.IR_VERSION
    opsets += [
        helper.make_opsetid(domain, 1) for domain in sorted({n.domain for n in nodes} - {""})
    ]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)
    return onnx.shape_inference.infer_shapes(model)


def make_single_node_model(op, inputs, weights=None, *, outputs="y", opset=17, **attributes):
    """The node's operands are `inputs` followed by `weights`."""
    node = make_node(op, [*inputs, *(weights or {})], outputs, **attributes)
    return make_model([node], inputs, weights, opset=opset)


def save_model(model, path="model.onnx"):
    """Returns the saved path. If `model` is already a path, returns it unchanged."""
    if not isinstance(model, onnx.ModelProto):
        return model
    onnx.save(model, path)
    return path


def sanitize_file_name(name):
    return re.sub(r"[^\w.-]", "_", name)


def save_tensors(tensors, path):
    """Writes an .npz or, for any other suffix, a directory of .npy files with sanitized names."""
    if Path(path).suffix == ".npz":
        np.savez(path, **tensors)
        return path
    Path(path).mkdir(exist_ok=True)
    for name, array in tensors.items():
        np.save(Path(path) / f"{sanitize_file_name(name)}.npy", np.array(array, order="C"))
    return path


def load_tensors(path):
    if Path(path).is_dir():
        return {file.stem: np.load(file) for file in Path(path).iterdir()}
    with np.load(path) as archive:
        return dict(archive)


def save_inputs(feed):
    """Saves each input and returns the corresponding --input options."""
    options = []
    for index, (name, array) in enumerate(feed.items()):
        np.save(f"input{index}.npy", array)
        options += ["--input", f"{name}=input{index}.npy"]
    return options


def run_ort(model, feed, *, all_tensors=False):
    """Runs ONNX Runtime without optimization. `all_tensors` adds every node's outputs."""
    is_loaded = isinstance(model, onnx.ModelProto)
    model = onnx.load_from_string(model.SerializeToString()) if is_loaded else onnx.load(model)
    if all_tensors:
        known = {output.name for output in model.graph.output} | {""}
        names = [name for n in model.graph.node for name in n.output if name not in known]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = ort.InferenceSession(model.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, feed), strict=True))


def run_nnparity(model, feed, *options):
    """Returns the outputs of `nnparity run`."""
    run_cli("run", save_model(model), *save_inputs(feed), "-o", "outputs.npz", *options)
    return load_tensors("outputs.npz")


def run_compare(model, feed, dump, *options):
    """Returns the report of `nnparity compare`. `dump` is a path or a dict of tensors."""
    against = save_tensors(dump, "dump.npz") if isinstance(dump, dict) else dump
    input_options = save_inputs(feed)
    return run_json_report(
        "compare", save_model(model), *input_options, "--against", against, *options
    )


def get_relative_error(actual, expected):
    """Returns the L2 norm of the difference divided by that of `expected`."""
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    return float(np.linalg.norm(actual - expected) / max(np.linalg.norm(expected), 1e-300))


def get_pairs(report):
    return {layer["dump_name"]: layer["output"] for layer in report["layers"]}


def index_layers(report):
    return {layer["output"]: layer for layer in report["layers"]}


def list_causes(report):
    return [(f["culprit"]["output"], f["cause"]["kind"]) for f in report["findings"]]


def round_to_float16(x):
    return np.float32(np.float16(x))


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def save_text_dump(layers, number_format):
    Path("dump").mkdir(exist_ok=True)
    for name, array in layers.items():
        np.savetxt(f"dump/{name}.txt", array.ravel(), number_format)
    return "dump"


def assert_close(actual, expected, name="the tensor", *, relative=1e-4, absolute=1e-6):
    """Dtype, shape, integers and non-finite values must be equal; floats within tolerance."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    is_finite = (
        np.isfinite(expected) if expected.dtype.kind == "f" else np.zeros(expected.shape, bool)
    )
    np.testing.assert_array_equal(actual[~is_finite], expected[~is_finite], err_msg=name)
    actual, expected = actual[is_finite].astype(np.float64), expected[is_finite].astype(np.float64)
    error, max_difference = (
        get_relative_error(actual, expected),
        np.abs(actual - expected).max(initial=0),
    )
    assert error <= relative or max_difference <= absolute, (
        f"{name}: relative error {error:.3g}, largest difference {max_difference:.3g}"
    )


def assert_all_close(actual, expected, **tolerances):
    assert actual.keys() == expected.keys()
    for name in expected:
        assert_close(actual[name], expected[name], name, **tolerances)


def assert_matches_ort(model, feed, **tolerances):
    """Checks the fast and the exact tier."""
    expected = run_ort(model, feed)
    assert_all_close(run_nnparity(model, feed), expected, **tolerances)
    assert_all_close(run_nnparity(model, feed, "--exact"), expected, **tolerances)
