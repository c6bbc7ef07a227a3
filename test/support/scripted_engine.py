"""A mock engine with configurable faults: ONNX Runtime on an edited lane_network.py model.

It runs in a thread of the test, because starting Python for each run would dominate the time.
The runner command only forwards its paths through a named pipe.
"""

import itertools
import os
import shlex
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from lane_network import BODY, BODY_RELU, FAULTY_ATTRIBUTES, OUT, POOL, STEM, UP
from support import run_ort

RELAY = 'printf "%s\\n" "$@" > request; error=$(cat reply); echo "$error"; test -z "$error"'


def inject_fault(node):
    attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
    del node.attribute[:]
    for pair in (attributes | FAULTY_ATTRIBUTES[node.output[0]]).items():
        node.attribute.append(helper.make_attribute(*pair))


def run_model(behaviors, run_index, model_path, input_path, output_path):
    """Returns an error message, or an empty string on success."""
    model = onnx.load(model_path)
    outputs = [output.name for output in model.graph.output]
    nodes = {n.output[0]: n for n in model.graph.node}
    if "refuses" in behaviors and len(outputs) > 1:
        return "only one output is supported"
    if "resize" in behaviors and UP in nodes:
        inject_fault(nodes[UP])
    if "pool" in behaviors and POOL in nodes:
        inject_fault(nodes[POOL])
    if "fuses" in behaviors and BODY in nodes and BODY_RELU in nodes and BODY not in outputs:
        inject_fault(nodes[BODY_RELU])
    if "fuses_stem" in behaviors and STEM not in outputs:
        inject_fault(nodes[STEM])
    if "flaky" in behaviors or ("once" in behaviors and run_index == 2):
        for weight in (w for w in model.graph.initializer if w.name == "w2"):
            values = np.random.default_rng(run_index).standard_normal(weight.dims, np.float32)
            weight.CopyFrom(numpy_helper.from_array(values, "w2"))

    results = run_ort(model, dict(np.load(input_path)))
    if "jitters" in behaviors:
        results[OUT] = results[OUT] * np.float32(1 + run_index * 2e-7)
    if "ignores" in behaviors:
        np.save(output_path, results[outputs[0]])
    else:
        np.savez(output_path, **results)
    return ""


def serve_requests(behaviors):
    for run_index in itertools.count(1):
        paths = Path("request").read_text().splitlines()
        if not paths:
            return
        error_message = "the test's engine raised an exception"
        try:
            error_message = run_model(behaviors, run_index, *paths)
        finally:
            Path("reply").write_text(error_message)


@contextmanager
def start_scripted_engine(behaviors):
    """Yields the value for --runner."""
    os.mkfifo("request")
    os.mkfifo("reply")
    server = threading.Thread(target=serve_requests, args=[set(behaviors.split(","))], daemon=True)
    server.start()
    yield shlex.join(["sh", "-c", RELAY, "sh"]) + " {model} {input} {output}"
    assert server.is_alive()
    Path("request").write_text("")
    server.join()
