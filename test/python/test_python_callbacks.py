"""Tests Python backends, runners, operators and data sets, their exceptions, and signals."""

import gc
import os
import signal
import subprocess
import sys
import time
import traceback
import weakref

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import nnparity
import support
from nnparity import Backend, Grid
from small_net import X, assert_resize_fault_proven, make_correct_dump, make_network, make_samples
from support import BUILD, ROOT, make_model, make_node, make_single_node_model, run_ort


class Symmetric(Backend):
    def choose_grid(self, activation):
        return Grid(max(-activation.lowest, activation.highest) / 127, lowest=-127)


def run_faulty_engine(model, inputs):
    model = onnx.load_from_string(model)
    for resize in (n for n in model.graph.node if n.op_type == "Resize"):
        for attribute in resize.attribute:
            if attribute.name == "coordinate_transformation_mode":
                attribute.s = b"align_corners"
    return list(run_ort(model, inputs).values())


def test_quantization_parameters_round_as_expected():
    class PerChannel(Backend):
        def quantize_weights(self, weights):
            assert (weights.axis, weights.node.constant_shapes) == (0, {"w": (4, 3, 1, 1)})
            weights.values[0] *= 1.5
            return Grid(np.array([0.1, 0.2, 0.3, 0.4]), 1, lowest=-3, highest=4)

    w = support.make_noise(4, 3, 1, 1)
    scales = np.float32([0.1, 0.2, 0.3, 0.4]).reshape(4, 1, 1, 1)
    changed = np.concatenate([w[:1] * 1.5, w[1:]])
    rounded = (np.clip(np.rint(changed / scales) + 1, -3, 4) - 1) * scales
    expected, actual = (
        run_ort(make_single_node_model("Conv", {"x": X}, {"w": v}), {"x": X})["y"]
        for v in (w, rounded)
    )
    result = nnparity.quantize(
        make_single_node_model("Conv", {"x": X}, {"w": w}), X, backend=PerChannel()
    )
    assert result.backend == "PerChannel"
    error = support.get_relative_error(actual, expected)
    assert result.outputs[0].sqnr_db == pytest.approx(-20 * np.log10(error), abs=1e-3)


def test_backend_decides_where_tensors_are_rounded():
    rounded = {}

    class Fusing(Symmetric):
        def accepts(self, node):
            return node.outputs != ("y",)

        def fuses(self, producer, consumer):
            return (producer.op_type, consumer.op_type) == ("Conv", "Relu")

        def shares_scale(self, node, index):
            return node.op_type == "Resize"

        def round_trip(self, name, grid, x):
            rounded[name] = grid.scale
            return np.rint(x / grid.scale) * grid.scale

    assert nnparity.compare(make_network(), X, backend=Fusing(), calib=X).verdict == "noise"
    assert rounded.keys() == {"x", "relu", "up"}
    assert (
        rounded["relu"] == rounded["up"] == pytest.approx(make_correct_dump()["relu"].max() / 127)
    )


def test_wrong_kernel_is_found_and_kernels_are_released():
    kernels = weakref.WeakSet()

    class Kernels(Symmetric):
        def __init__(self, bound):
            self.bound = bound

        def prepare(self, setup):
            if setup.node.op_type != "Relu":
                return None
            assert setup.constants == [None]
            assert setup.output_grid.lowest == setup.input_grids[0].lowest == -127

            def kernel(x):
                return np.clip(x, 0, self.bound)

            kernels.add(kernel)
            return kernel

    assert nnparity.compare(make_network(), X, backend=Kernels(np.inf), calib=X).verdict == "noise"
    report = nnparity.compare(make_network(), X, backend=Kernels(6), calib=X)
    assert (report.verdict, report.culprit.op) == ("diverged", "Relu")
    assert not kernels


@pytest.mark.parametrize(
    ("method", "return_value", "error_type", "expected_text"),
    [
        ("choose_grid", 0.5, TypeError, "must be a Grid"),
        ("choose_grid", Grid(np.ones(99)), nnparity.CallbackError, "99 scales"),
        ("choose_grid", Grid(1, 0.5), nnparity.CallbackError, "32-bit integers"),
        ("choose_grid", Grid(1, highest=2**31), nnparity.CallbackError, "32-bit integers"),
        ("choose_grid", Grid(0), nnparity.CallbackError, "scale"),
        ("round_trip", np.zeros(2), nnparity.CallbackError, "shape"),
        ("round_trip", None, TypeError, "NoneType"),
        ("prepare", lambda *_: (X, X), nnparity.CallbackError, "2 arrays, expected 1"),
        ("prepare", lambda *_: X, nnparity.CallbackError, "conv"),
    ],
)
def test_invalid_callback_result_is_rejected(method, return_value, error_type, expected_text):
    backend = type("Wrong", (Symmetric,), {method: lambda *_: return_value})()
    with pytest.raises(error_type, match=expected_text):
        nnparity.compare(make_network(), X, backend=backend, calib=X)


def test_backend_in_a_shared_object():
    path = BUILD / "examples" / "backends" / "xnnpack.so"
    np.save("calib.npy", np.concatenate(make_samples(8)))
    model = support.save_model(make_network())
    expected = support.run_json_report("quantize", model, "--calib", "calib.npy", "--backend", path)
    result = nnparity.quantize(model, "calib.npy", backend=path)
    assert result.outputs[0].sqnr_db == pytest.approx(expected["outputs"][0]["sqnr_db"], abs=0.05)
    with pytest.raises(nnparity.FileError, match=r"absent\.so"):
        nnparity.quantize(model, "calib.npy", backend="absent.so")


def test_runner():
    assert nnparity.compare(make_network(), runner=nnparity.onnxruntime_runner()).verdict == "match"
    report = nnparity.compare(make_network(), make_samples(2), runner=run_faulty_engine)
    assert_resize_fault_proven(report)
    assert report.runner.name == "run_faulty_engine"
    assert nnparity.reduce(make_network(), runner=run_faulty_engine).confirmed_by == "runner"


def test_runner_may_reject_model():
    def run_single_output_engine(model, inputs):
        if len(nnparity.Model(model).outputs) > 1:
            raise nnparity.ModelRefusedError("one output only")
        return run_faulty_engine(model, inputs)

    report = nnparity.compare(make_network(), X, runner=run_single_output_engine)
    assert_resize_fault_proven(report)
    assert report.runner.method == "cutting"
    assert "one output only" in report.runner.refusal
    unknown = make_single_node_model("Mystery", {"x": X}, domain="mine")
    with pytest.raises(nnparity.CallbackError, match=r"rejected.*Mystery"):
        nnparity.compare(
            unknown,
            runner=nnparity.onnxruntime_runner(),
            operators={"mine::Mystery": lambda node, x: x},
        )


def test_dump_onnxruntime():
    support.assert_all_close(nnparity.dump_onnxruntime(make_network(), X), make_correct_dump())


def test_custom_operator():
    attributes = {"f": 0.5, "i": 3, "s": "a\0b", "fs": [1.0], "ns": [1, 2], "ss": ["p", "q"]}
    table = numpy_helper.from_array(X)
    pair_node = make_node("Pair", ["x", "", "w"], "a b", domain="mine", t=table, **attributes)
    model = make_model([pair_node], {"x": X}, {"w": X + 1})

    def run_pair(node, x, absent, w):
        np.testing.assert_array_equal(node.attributes.pop("t"), X)
        assert (node.attributes, node.inputs, absent) == (attributes, ("x", "", "w"), None)
        return x * node.attributes["f"], w.T

    result = nnparity.run(model, X, operators={"mine::Pair": run_pair})
    support.assert_all_close(dict(result), {"a": X * 0.5, "b": (X + 1).T})
    with pytest.raises(nnparity.UnsupportedError, match="Pair"):
        nnparity.run(model, X)


def test_data_set_is_read_a_sample_at_a_time():
    loaded = []

    class Lazy:
        def __len__(self):
            return 5

        def __getitem__(self, index):
            assert all(earlier() is None for earlier in loaded)
            x = np.sign(X) * (index + 1)
            loaded.append(weakref.ref(x))
            return x

    tensor_statistics = nnparity.calibrate(make_network(), Lazy()).describe("x")
    assert (
        tensor_statistics.sample_count,
        tensor_statistics.lowest,
        tensor_statistics.highest,
    ) == (5, -5, 5)


def make_backend_caller(method):
    def call(fail):
        backend = type("Failing", (Symmetric,), {method: fail})()
        nnparity.quantize(make_network(), make_samples(2), backend=backend)

    return call


def call_failing_kernel(fail):
    make_backend_caller("prepare")(lambda *_: fail)


def call_failing_data_set(fail):
    load = {"__len__": lambda _: 3, "__getitem__": lambda _, index: fail() if index else X}
    nnparity.quantize(make_network(), type("Failing", (), load)(), backend="int8")


def call_failing_later_run(fail):
    engines = iter([run_faulty_engine, run_faulty_engine, fail])
    nnparity.reduce(make_network(), X, runner=lambda *arguments: next(engines)(*arguments))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [LookupError, KeyboardInterrupt])
@pytest.mark.parametrize(
    "call",
    [
        *map(make_backend_caller, nnparity._backend_bridge._METHODS),
        call_failing_kernel,
        call_failing_data_set,
        call_failing_later_run,
        lambda fail: nnparity.compare(make_network(), X, runner=fail),
        lambda fail: nnparity.compare(make_network(), X, make_correct_dump(), progress=fail),
        lambda fail: nnparity.convert(
            make_single_node_model("Own", {"x": X}, domain="d"), operators={"d::Own": fail}
        ),
    ],
)
def test_callback_exception_propagates_unchanged(call, kind):
    error, calls = kind("mine"), []

    def fail(*_):
        calls.append(1)
        raise error

    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(kind) as caught:
        call(fail)
    assert caught.value is error
    assert traceback.extract_tb(error.__traceback__)[-1].name == "fail"
    assert calls == [1]
    assert signal.getsignal(signal.SIGINT) is handler


def test_call_leaves_no_reference_to_its_arguments():
    x, backend = X.copy(), Symmetric()
    references = [weakref.ref(x), weakref.ref(backend)]
    report = nnparity.compare(make_network(), x, backend=backend, calib=x)
    del x, backend
    gc.collect()
    assert (report.verdict, [reference() for reference in references]) == ("noise", [None, None])


def make_long_running_model():
    """The first node signals that the job has started. The loop would run for days."""

    def make_value_info(name, kind):
        return helper.make_tensor_value_info(name, kind, None)

    body = helper.make_graph(
        [make_node("Identity", "go", "go_on"), make_node("Sin", "before", "after")],
        "body",
        [
            make_value_info("i", TensorProto.INT64),
            make_value_info("go", TensorProto.BOOL),
            make_value_info("before", 1),
        ],
        [make_value_info("go_on", TensorProto.BOOL), make_value_info("after", 1)],
    )
    nodes = [
        make_node("Own", "x", "a", domain="d"),
        make_node("Loop", "trips yes a", "y", body=body),
    ]
    return make_model(nodes, {"x": X}, {"trips": np.int64(2**40), "yes": np.bool_(True)})


CHILD_SCRIPT = """
import signal, sys, time, nnparity

def signal_start(node, x):
    print("working", flush=True)
    time.sleep(float(sys.argv[1]))
    return x

signal.alarm(60)  # so that a failure doesn't hang the test
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
for _ in range(5):
    try:
        nnparity.run("model.onnx", operators={"d::Own": signal_start}, limits={"loop_trips": 2**41})
    except BaseException as error:
        print(type(error).__name__, flush=True)
"""


@pytest.mark.parametrize(
    ("signal_number", "sleep_seconds", "exception_name"),
    [
        (signal.SIGINT, 0, "KeyboardInterrupt"),
        (signal.SIGINT, 1e6, "KeyboardInterrupt"),
        (signal.SIGTERM, 0, "SystemExit"),
    ],
)
def test_signal_interrupts_job(signal_number, sleep_seconds, exception_name):
    support.save_model(make_long_running_model())
    with subprocess.Popen(
        [sys.executable, "-c", CHILD_SCRIPT, str(sleep_seconds)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | {"PYTHONPATH": str(ROOT / "python")},
    ) as child:
        for _ in range(5):
            assert child.stdout.readline() == "working\n"
            time.sleep(0.02)  # the signal may arrive in the callback or in the loop
            child.send_signal(signal_number)
            assert child.stdout.readline() == f"{exception_name}\n"
        assert child.wait() == 0
