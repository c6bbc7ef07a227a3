"""Tests KeyboardInterrupt within a long-running layer, and jobs in forked processes."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nnparity
from support import make_model, make_node, make_noise

TIMEOUT_SECONDS = 60
X = make_noise(1, 1, 1500, 1500)


def make_long_model(started):
    """The operator sets `started`, and then one Conv takes minutes."""

    def signal_start(_node, x):
        started.set()
        return x

    nodes = [make_node("Announce", "x", "copy", domain="test"), make_node("Conv", "copy w", "y")]
    model = make_model(nodes, {"x": X}, {"w": make_noise(32, 1, 300, 300)})
    model.graph.value_info.add(name="copy", type=model.graph.input[0].type)
    return model, {"operators": {"test::Announce": signal_start}, "exact": True}


def interrupt_when(started):
    def send_sigint():
        if started.wait(TIMEOUT_SECONDS):
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()

    threading.Thread(target=send_sigint).start()


def run_in_child(function):
    """Kill the child after TIMEOUT_SECONDS, so that a hang fails the test."""
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(TIMEOUT_SECONDS)
    child.kill()
    child.join()
    assert child.exitcode == 0


pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@pytest.mark.parametrize("uses_executor", [False, True])
def test_sigint_interrupts_long_layer(uses_executor):
    def interrupt_job():
        started = threading.Event()
        model, options = make_long_model(started)
        dump = {"y": np.zeros((1, 32, 1201, 1201), np.uint8)}
        interrupt_when(started)
        with ThreadPoolExecutor(1) as executor, pytest.raises(KeyboardInterrupt):
            nnparity.compare(
                model, [X], [dump], executor=executor if uses_executor else None, **options
            )

    run_in_child(interrupt_job)


def test_forked_children_run_during_threaded_job_in_parent():
    x, weights = make_noise(512, 512), make_noise(512, 512, seed=1)
    model = nnparity.Model(make_model([make_node("MatMul", "x w", "y")], {"x": x}, {"w": weights}))
    expected = x.astype("f8") @ weights
    stopping = threading.Event()

    def verify_product():
        assert np.abs(nnparity.run(model, x, threads=3)["y"] - expected).max() < 1e-3

    def repeat_product():
        while not stopping.is_set():
            verify_product()

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(repeat_product)
        try:
            for _ in range(5):
                run_in_child(verify_product)
        finally:
            stopping.set()
        future.result()
