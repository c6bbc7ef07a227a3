"""The keyword arguments for task metrics."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nnparity
from support import make_noise
from task_cases import compute_sigmoid, make_blobs, make_classifier, make_passthrough

MODEL, compute_logits = make_classifier()
INPUTS = make_noise(40, 24)
LOGITS = compute_logits(INPUTS)
LABELS = np.where(np.arange(40) < 10, LOGITS.argmin(1), LOGITS.argmax(1))


class Accuracy:
    def __init__(self):
        self.hits = []

    def update(self, outputs, index):
        self.hits.append(outputs["y"].argmax() == LABELS[index])

    def compute(self):
        return sum(self.hits) / len(LABELS)


def test_custom_metrics_are_computed_for_both_sides_of_each_stage():
    metrics = {"accuracy": Accuracy(), "top": lambda outputs, _: outputs["y"].max()}
    stages = {"parsed": {"y": LOGITS}, "device": {"y": -LOGITS}}
    report = nnparity.compare(MODEL, INPUTS, stages, metrics=metrics, labels=LABELS, budget=0)
    assert [stage.custom_metrics[0].target for stage in report.stages] == [0.75, 0.25]
    accuracy, top = report.custom_metrics
    assert (accuracy.reference, accuracy.target) == (0.75, report.outputs[0].target_accuracy)
    assert top.target == pytest.approx(-LOGITS.min(1).mean())


def test_exception_in_a_metric_is_raised():
    with pytest.raises(ZeroDivisionError):
        nnparity.compare(MODEL, INPUTS, {"y": LOGITS}, metrics={"m": lambda *_: 1 / 0})


def test_ok_follows_the_baseline():
    classes = LOGITS.argmax(1)
    classes[:4] = LOGITS.argmin(1)[:4]
    accepted = nnparity.compare(MODEL, INPUTS, {"y": classes})
    assert not accepted.ok
    nnparity.assert_parity(MODEL, INPUTS, {"y": classes}, baseline=accepted)
    assert not nnparity.compare(MODEL, INPUTS, {"y": LOGITS.argmin(1)}, baseline=accepted).ok


def test_dataset_is_read_once_for_each_sample_with_progress():
    class Dataset:
        def __len__(self):
            return len(INPUTS)

        def __getitem__(self, index):
            indices.append(index)
            return INPUTS[index : index + 1]

    indices, steps = [], []
    report = nnparity.compare(MODEL, Dataset(), {"y": LOGITS}, progress=lambda *s: steps.append(s))
    assert (report.verdict, indices) == ("match", list(range(40)))
    assert steps == [("comparing samples", done, 40) for done in range(41)]


def test_executor_gives_the_same_metrics_and_gate():
    logits = make_blobs(6, 16, 16)
    model, inputs = make_passthrough(1, 16, 16, op="Sigmoid"), list(-logits[:, None])
    dumps = [{"y": mask[None]} for mask in compute_sigmoid(logits) > 0.3]
    options = {"task": "mask:0.4", "labels": np.uint8(logits > 1), "min_agreement": 0.99}
    serial = nnparity.compare(model, inputs, dumps, **options)
    with ThreadPoolExecutor(2) as executor:
        spread = nnparity.compare(
            model, inputs, dumps, executor=executor, baseline=serial, **options
        )
    assert spread.outputs == serial.outputs
    assert (serial.outputs[0].best_threshold, serial.ok, spread.ok) == (0.3, False, True)
