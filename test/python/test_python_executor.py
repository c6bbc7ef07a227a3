"""Tests that compare() and calibrate() give the same results on executors as serially."""

import json
import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster

import nnparity
from small_net import (
    assert_resize_fault_proven,
    make_correct_dump,
    make_faulty_dump,
    make_network,
    make_samples,
)
from support import make_noise, make_single_node_model, save_model

SAMPLES = make_samples(5)
RELU = make_single_node_model("Relu", {"x": make_noise(1, 4, 8, 8)})
SMALL, LARGE = make_noise(1, 4, 8, 8), 8 * make_noise(1, 4, 8, 8, seed=1)


@pytest.fixture(scope="module", params=["threads", "processes", "dask"])
def executor(request, tmp_path_factory):
    if request.param == "threads":
        with ThreadPoolExecutor(2) as pool:
            yield pool
    elif request.param == "processes":
        with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
            yield pool
    else:
        cluster = LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(tmp_path_factory.mktemp("dask")),
        )
        with cluster, Client(cluster) as client:
            yield client.get_executor()


def compare_serial_and_parallel(executor, *arguments, **options):
    serial = nnparity.compare(*arguments, **options)
    parallel = nnparity.compare(*arguments, executor=executor, max_pending=3, **options)
    assert json.loads(parallel.json) == json.loads(serial.json)
    assert parallel.table == serial.table
    return parallel


def test_workers_read_sample_directories(executor, tmp_path):
    for directory in ("in", "out"):
        Path(directory).mkdir()
    for index, x in enumerate(SAMPLES):
        np.save(f"in/cat{index}.npy", x)
        np.savez(f"out/cat{index}.npz", **make_faulty_dump(x))
    model = tmp_path / save_model(make_network())
    report = compare_serial_and_parallel(executor, model, tmp_path / "in", tmp_path / "out")
    assert_resize_fault_proven(report)
    assert [Path(sample.name).stem for sample in report.samples] == [f"cat{i}" for i in range(5)]


def test_stages_of_arrays(executor):
    stages = {
        "parsed": [*map(make_correct_dump, SAMPLES)],
        "device": [*map(make_faulty_dump, SAMPLES)],
    }
    assert (
        compare_serial_and_parallel(executor, make_network(), SAMPLES, stages).broken_stage
        == "device"
    )


def test_fault_triggered_by_one_sample_is_proven(executor):
    xs = [SMALL] * 7 + [LARGE, SMALL]
    loaders = [partial(np.copy, x) for x in xs]
    report = compare_serial_and_parallel(
        executor, RELU, loaders, [partial(dict, y=x.clip(0, 6)) for x in xs]
    )
    assert report.cause.proven
    assert "1 of 9 samples, first in sample 7" in report.findings[0].remark


def test_cause_that_one_sample_refutes(executor):
    dumps = [
        make_faulty_dump(x) if index != 3 else make_correct_dump(x)
        for index, x in enumerate(SAMPLES)
    ]
    report = compare_serial_and_parallel(executor, nnparity.Model(make_network()), SAMPLES, dumps)
    assert not report.cause.proven
    assert "reproduces sample 0 but not sample 3" in report.findings[0].remark


@pytest.mark.parametrize(
    "transform_input",
    [lambda x: x[:, ::-1], lambda x: 1.7 * x + 0.3, lambda x: x.transpose(0, 2, 3, 1)],
    ids=["exchanged", "fitted", "layout"],
)
def test_input_fault_parameters_survive_workers(executor, transform_input):
    target_inputs = [np.ascontiguousarray(transform_input(x)).reshape(x.shape) for x in SAMPLES[:2]]
    dumps = [{"y": make_correct_dump(x)["y"]} for x in target_inputs]
    report = compare_serial_and_parallel(executor, make_network(), SAMPLES[:2], dumps)
    assert report.cause.kind.startswith("input.")
    assert report.cause.numbers


def test_calibration(executor):
    xs = make_samples(12)
    serial = nnparity.calibrate(make_network(), xs)
    parallel = nnparity.calibrate(make_network(), xs, executor=executor, max_pending=2)
    assert parallel.names == serial.names
    assert parallel.describe("x").highest == np.max(xs)
    for name in serial.names:
        for method in ("minmax", "percentile", "mse"):
            np.testing.assert_equal(parallel.describe(name, method), serial.describe(name, method))


def test_workers_exception_names_the_sample(executor):
    with pytest.raises(FileNotFoundError) as caught:
        nnparity.calibrate(
            make_network(), [SAMPLES[0], partial(np.load, "absent.npy")], executor=executor
        )
    assert caught.value.__notes__ == ["nnparity was processing sample 1"]
    with pytest.raises(nnparity.FileError, match=r"sample 1: .*absent\.npz"):
        nnparity.compare(
            make_network(),
            SAMPLES[:2],
            [make_correct_dump(SAMPLES[0]), "absent.npz"],
            executor=executor,
        )


class RecordingExecutor(ThreadPoolExecutor):
    def __init__(self, workers):
        super().__init__(workers)
        self.futures = []

    def submit(self, *arguments):
        self.futures.append(super().submit(*arguments))
        return self.futures[-1]


def test_slow_first_sample_preserves_result_and_bounds_pending_tasks():
    dumps = [*map(make_faulty_dump, SAMPLES)]

    def load_last():
        while len(pool.futures) < 3:
            threading.Event().wait(0.001)
        for future in pool.futures[1:3]:
            future.result()
        assert len(pool.futures) == 3
        return SAMPLES[0]

    with RecordingExecutor(2) as pool:
        report = nnparity.compare(
            make_network(), [load_last, *SAMPLES[1:]], dumps, executor=pool, max_pending=3
        )
    assert report.json == nnparity.compare(make_network(), SAMPLES, dumps).json


@pytest.mark.parametrize("error_type", [KeyboardInterrupt, ZeroDivisionError])
def test_exception_cancels_pending_tasks(error_type):
    returned = threading.Event()

    def wait_for_return():
        assert returned.wait(60)
        return SAMPLES[0]

    def raise_error():
        while len(pool.futures) < 8:
            returned.wait(0.001)
        if error_type is not KeyboardInterrupt:
            raise error_type
        os.kill(os.getpid(), signal.SIGINT)
        return wait_for_return()

    loaders = [wait_for_return, raise_error] + [wait_for_return] * 10
    with RecordingExecutor(2) as pool:
        with pytest.raises(error_type):
            nnparity.calibrate(make_network(), loaders, executor=pool, max_pending=8)
        returned.set()
    assert len(pool.futures) == 8
    assert sum(future.cancelled() for future in pool.futures) >= 4


def test_workers_load_the_model_once():
    path = Path(save_model(make_network()))

    def remove_model():
        path.unlink()
        return SAMPLES[0]

    with ThreadPoolExecutor(1) as pool:
        statistics = nnparity.calibrate(path, [remove_model, *SAMPLES], executor=pool)
    assert statistics.describe("y").sample_count == 6


def test_worker_with_different_model_is_rejected():
    path = save_model(make_network())
    with (
        ThreadPoolExecutor(1, initializer=lambda: save_model(make_network("asymmetric"))) as pool,
        pytest.raises(nnparity.InvalidArgumentError, match=r"sample 0: .*has model fingerprint"),
    ):
        nnparity.compare(path, SAMPLES[0], make_correct_dump(SAMPLES[0]), executor=pool)


def test_unsupported_executor_arguments_are_rejected():
    with ThreadPoolExecutor(1) as pool:
        for expected_text, arguments in {
            "stacks are not split": {"against": make_correct_dump(), "executor": pool},
            "backend= is only": {"backend": "int8", "executor": pool},
            "max_pending= is only": {"against": make_correct_dump(), "max_pending": 2},
            "at least 1": {"against": make_correct_dump(), "executor": pool, "max_pending": 0},
        }.items():
            with pytest.raises(nnparity.InvalidArgumentError, match=expected_text):
                nnparity.compare(make_network(), SAMPLES, **arguments)
    with pytest.raises(TypeError, match="get_executor"):
        nnparity.calibrate(make_network(), SAMPLES, executor=4)
