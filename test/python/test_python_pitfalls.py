"""Tests that common usage errors are reported, and that calls preserve process state."""

import ctypes
import gc
import resource
import signal
import subprocess
import sys
import weakref
from functools import partial

import numpy as np
import onnx
import pytest

import nnparity
from nnparity import _abi
from nnparity._job import Job
from small_net import X, make_correct_dump, make_faulty_dump, make_network, make_samples
from support import make_model, make_node, make_noise, run_ort


@pytest.mark.parametrize("pack", [lambda x: x, lambda x: (x,), lambda x: {"x": x}])
def test_iterator_may_reuse_its_array(pack):
    def generate_samples():
        buffer = np.empty_like(X)
        for scale in (9, 1, 2):
            buffer[:] = X * scale
            yield pack(buffer)

    tensor_statistics = nnparity.calibrate(make_network(), generate_samples()).describe("x")
    assert (tensor_statistics.lowest, tensor_statistics.highest) == ((X * 9).min(), (X * 9).max())


def test_results_hold_no_reference_to_samples():
    data = make_samples(2)
    first = weakref.ref(data[0])
    statistics = nnparity.calibrate(make_network(), data)
    quantization = nnparity.quantize(make_network(), data, backend="int8", repair=True, qdq=True)
    del data
    gc.collect()
    assert first() is None
    assert statistics.describe("x").sample_count == 2
    assert quantization.model.outputs == quantization.qdq.outputs == ["y"]


def test_report_has_no_truth_value():
    for report in (
        nnparity.compare(make_network(), X, make_faulty_dump()),
        nnparity.check(make_network(), "tidl"),
        nnparity.convert(make_network(), fold=True),
    ):
        with pytest.raises(TypeError, match="`ok`"):
            bool(report)
    assert nnparity.run(make_network(), X)


def test_path_is_rejected_for_boolean_option():
    with pytest.raises(TypeError, match="qdq= expects True or False"):
        nnparity.quantize(make_network(), X, backend="int8", qdq="quantized.onnx")
    with pytest.raises(TypeError, match="remainder= expects True or False"):
        nnparity.convert(make_network(), end="relu", remainder="rest.onnx")
    with pytest.raises(TypeError, match="layers= expects True or False"):
        nnparity.run(make_network(), X, layers="dump.npz")
    with pytest.raises(TypeError, match="keep_data= expects True or False"):
        nnparity.reduce(make_network(), X, make_faulty_dump(), keep_data="no")
    with pytest.raises(nnparity.InvalidArgumentError, match="layout="):
        nnparity.run(make_network(), X, layout="")


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.parametrize(
    "providers",
    [
        "CUDAExecutionProvider",
        ["CUDAExecutionProvider", "CPUExecutionProvider"],
        [("CUDAExecutionProvider", {"device_id": 0})],
    ],
)
def test_missing_provider_does_not_fall_back_to_cpu(providers):
    with pytest.raises(nnparity.InvalidArgumentError, match="CUDAExecutionProvider"):
        nnparity.compare(make_network(), X, runner=nnparity.onnxruntime_runner(providers))
    with pytest.raises(nnparity.InvalidArgumentError, match="CUDAExecutionProvider"):
        nnparity.dump_onnxruntime(make_network(), X, providers=providers)


def test_one_provider_needs_no_list():
    layers = nnparity.dump_onnxruntime(make_network(), X, providers="CPUExecutionProvider")
    np.testing.assert_allclose(layers["y"], make_correct_dump()["y"], atol=1e-5)


def test_dump_onnxruntime_rejects_python_operators():
    with pytest.raises(nnparity.InvalidArgumentError, match="operators="):
        nnparity.dump_onnxruntime(make_network(), X, operators={"Mine": lambda node, x: x})


def test_scales_for_wrong_axis_are_rejected():
    class PerAxis(nnparity.Backend):
        def __init__(self, axis):
            self.axis = axis

        def quantize_weights(self, weights):
            return nnparity.Grid(np.full(4, 0.05), axis=self.axis)

    model = make_model([make_node("MatMul", "x w", "y")], {"x": [1, 4]}, {"w": make_noise(4, 4)})
    assert nnparity.compare(model, make_noise(1, 4), backend=PerAxis(1)).layers
    with pytest.raises(nnparity.CallbackError, match=r"axis 0.*axis 1"):
        nnparity.compare(model, make_noise(1, 4), backend=PerAxis(0))


def test_backend_that_quantizes_nothing_warns():
    class Misspelt(nnparity.Backend):
        def choose_grids(self, activation):
            return nnparity.Grid(100.0)

    with pytest.warns(nnparity.ParityWarning, match="did you mean choose_grid"):
        report = nnparity.compare(make_network(), X, backend=Misspelt())
    assert any("'Misspelt' quantizes no tensor" in line for line in report.warnings)


@pytest.mark.parametrize(
    ("method", "advice"),
    [
        ("run", "from prepare"),
        ("quantise_weights", "mean quantize_weights"),
        ("fuse", "mean fuses"),
    ],
)
def test_unused_backend_method_warns(method, advice):
    class Rounds(nnparity.Backend):
        def round_trip(self, name, grid, x):
            return self.round_tensor(x)

        def round_tensor(self, x):
            return x.astype(np.float16)

    backend_class = type("Stray", (Rounds,), {method: lambda *_: None})
    with pytest.warns(nnparity.ParityWarning, match=f"Stray.{method}; .*{advice}") as warned:
        nnparity.compare(make_network(), X, backend=backend_class())
    assert len(warned) == 1


def test_runner_that_ignores_model_is_rejected():
    with pytest.raises(nnparity.InvalidArgumentError, match="must run the model that it receives"):
        nnparity.compare(make_network(), X, runner=lambda model, inputs: [make_faulty_dump()["y"]])


def test_functions_may_reuse_their_arrays():
    inputs = make_samples(3)
    x, y = np.empty_like(X), np.empty_like(make_correct_dump()["y"])

    def load_sample(index):
        x[:] = inputs[index]
        return x

    def produce_dump(index):
        y[:] = (make_correct_dump if index else make_faulty_dump)(inputs[index])["y"]
        return y

    loaders = [
        [partial(function, index) for index in range(3)] for function in (load_sample, produce_dump)
    ]
    verdicts = [entry.verdict for entry in nnparity.compare(make_network(), *loaders).samples]
    assert verdicts == ["diverged", "match", "match"]


def test_functions_may_not_write_their_dumps_to_one_path():
    def produce_dump(tensors, path="dump.npz"):
        nnparity.save_tensors(tensors, path)
        return path

    correct, faulty = (
        partial(produce_dump, make_correct_dump()),
        partial(produce_dump, make_faulty_dump()),
    )
    for inputs, against in ([X, X], [faulty, correct]), (X, {"first": faulty, "last": correct}):
        with pytest.raises(nnparity.InvalidArgumentError, match="a distinct path"):
            nnparity.compare(make_network(), inputs, against)
    assert not nnparity.compare(make_network(), [X, X], [faulty, partial(correct, "other.npz")]).ok


def test_iterator_of_dumps_is_rejected():
    with pytest.raises(TypeError, match="pass a list"):
        nnparity.compare(make_network(), make_samples(2), map(make_correct_dump, make_samples(2)))


def test_stages_may_be_tuples_of_outputs():
    stages = {"parsed": (make_correct_dump()["y"],), "device": (make_faulty_dump()["y"],)}
    assert nnparity.compare(make_network(), X, stages).broken_stage == "device"


def test_name_map_applies_to_dumps_with_different_tensors():
    stages = {"parsed": make_correct_dump(), "device": {"vendor": make_faulty_dump()["up"]}}
    report = nnparity.compare(make_network(), X, stages, names={"vendor": "up"})
    assert "lacks 1 of the keys of names=, such as 'vendor'" in str(report)
    assert (report.broken_stage, report.culprit.output) == ("device", "up")


@pytest.mark.filterwarnings("error::nnparity.ParityWarning")
def test_names_may_be_of_tensors_that_an_engine_gives_only_on_request():
    def run_engine(data, _inputs):
        requested_names = [output.name for output in onnx.load_from_string(data).graph.output]
        return {name.upper(): make_faulty_dump()[name] for name in requested_names}

    names = {name.upper(): name for name in make_correct_dump()}
    assert (
        nnparity.compare(make_network(), X, runner=run_engine, names=names).culprit.output == "up"
    )


def test_assert_parity_fails_on_unchecked_nodes():
    partial_dump = {"conv": make_faulty_dump()["conv"]}
    with pytest.raises(nnparity.ParityError, match=r"(?s)INCONCLUSIVE.*can't verify relu"):
        nnparity.assert_parity(make_network(), X, partial_dump)
    assert nnparity.assert_parity(make_network(), X, partial_dump, allow_unchecked=True).ok
    with pytest.raises(nnparity.ParityError, match="DIVERGED"):
        nnparity.assert_parity(
            make_network(), X, {"up": make_faulty_dump()["up"]}, allow_unchecked=True
        )


def test_fusion_fault_is_found_after_fault_with_large_output_error():
    nodes = [
        make_node("LeakyRelu", "x", "a", alpha=0.1),
        make_node("Conv", "a w", "conv"),
        make_node("LeakyRelu", "conv", "y", alpha=0.2),
    ]

    def run_engine(data, inputs):
        model = onnx.load_from_string(data)
        first, _, last = model.graph.node
        first.attribute[0].f = 0.9
        if "conv" not in [output.name for output in model.graph.output]:
            last.attribute[0].f = 0
        return run_ort(model, inputs)

    model = make_model(nodes, {"x": X}, {"w": make_noise(4, 3, 3, 3)})
    report = nnparity.compare(model, X, runner=run_engine)
    assert report.layers[-1].accumulated.sqnr_db < 10
    assert [(entry.culprit.output, entry.cause.proven) for entry in report.findings] == [
        ("a", True),
        ("y", True),
    ]
    assert report.runner.cured_by == "conv"


def test_report_that_cannot_be_saved_does_not_hide_the_diagnosis():
    with pytest.raises(nnparity.ParityError, match=r"(?s)resize\.coordinates.*not be saved"):
        nnparity.assert_parity(make_network(), X, make_faulty_dump(), save="report.pdf")


def test_stop_iteration_propagates_unchanged():
    model = make_model([make_node("Mine", "x", "y")], {"x": list(X.shape)})
    with pytest.raises(StopIteration):
        nnparity.run(model, X, operators={"Mine": lambda node, x: next(iter(()))})


def test_signal_handler_in_c_survives():
    """Vendor SDKs install handlers in C, which Python's signal module cannot query."""
    libc = ctypes.CDLL(None)
    libc.signal.restype = ctypes.c_void_p
    caught = []
    handler = ctypes.CFUNCTYPE(None, ctypes.c_int)(caught.append)
    before = signal.signal(signal.SIGUSR1, lambda *_: None)
    try:
        libc.signal(signal.SIGUSR1, handler)
        nnparity.run(make_network(), X)
        libc["raise"](signal.SIGUSR1)
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert caught == [signal.SIGUSR1]


def test_cancelling_raises_cancelled_error():
    model = nnparity.Model(make_network())
    with Job() as job:
        callbacks = _abi.Callbacks()
        job.attach_unguarded_callback(callbacks, "cancel", lambda _: True)
        job.call("context_set_callbacks", ctypes.byref(callbacks))
        feed = job.create_object("feed", "feed_new", model._graph)
        job.call("feed_synthesize", feed, 0)
        session = job.create_object("session", "session_new", model._graph, None)
        with pytest.raises(nnparity.CancelledError):
            job.call("session_run", session, feed)


def test_failed_allocation_raises_out_of_memory_error():
    """Limit the address space, so that the result does not depend on physical memory."""
    model = make_model(
        [make_node("Expand", "x size", "y")], {"x": [1]}, {"size": np.int64([2**39])}
    )
    limits = {"memory": 2**62, "elements": 2**40}
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (2**40, before[1]))
    try:
        with pytest.raises(nnparity.OutOfMemoryError):
            nnparity.run(model, np.ones(1), limits=limits, threads=1)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


FORK_AND_EXIT = """
import os, sys, threading
sys.path[:] = {path!r}
import nnparity, numpy

X = numpy.load({input_path!r})
model = nnparity.Model({model_path!r})
statistics = nnparity.calibrate(model, X, threads=2)
expected = nnparity.run(model, X, threads=2)["y"]
if os.fork() == 0:
    sys.exit(int((nnparity.run(model, X, threads=2)["y"] != expected).any()))
assert os.wait()[1] == 0

working = threading.Event()
def work():
    while True:
        nnparity.compare(model, X, backend="int8", calib=X, progress=lambda *_: working.set())
threading.Thread(target=work, daemon=True).start()
assert working.wait(60)
"""


def test_handles_survive_fork_and_exit_during_job(tmp_path):
    """The script avoids ONNX Runtime 1.32, which aborts or hangs when a forked child exits."""
    model_path, input_path = tmp_path / "net.onnx", tmp_path / "x.npy"
    model_path.write_bytes(make_network().SerializeToString())
    np.save(input_path, X)
    script = FORK_AND_EXIT.format(
        path=sys.path, model_path=str(model_path), input_path=str(input_path)
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, b"")
