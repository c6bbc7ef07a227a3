"""Each task metric against scikit-learn, SciPy, or pycocotools, which is behind torchmetrics."""

import importlib

import numpy as np
import pytest

from support import make_model, make_node, make_noise, run_ort
from task_cases import compute_sigmoid, evaluate_output

pytestmark = [pytest.mark.metrics, pytest.mark.parametrize("seed", range(4))]


def approximate(value):
    return pytest.approx(value, rel=1e-7, abs=1e-9)


@pytest.fixture
def metrics():
    return importlib.import_module("sklearn.metrics")


def test_classification_with_ties(metrics, seed):
    count, class_count = 200, 12
    expected = np.round(make_noise(count, class_count, seed=seed))
    actual = np.round(expected + make_noise(count, class_count, seed=seed + 9))
    expected[:, 5] = actual[:, 5] = -9  # an empty class
    labels = np.random.default_rng(seed).integers(0, class_count, count)
    np.save("labels.npy", labels)
    output = evaluate_output(expected, actual, "--task=classification", "--labels=labels.npy")
    top = expected.argmax(1)
    assert output["agreement"] == approximate(metrics.accuracy_score(top, actual.argmax(1)))
    top_5 = metrics.top_k_accuracy_score(top, actual, k=5, labels=range(class_count))
    assert output["top_5"] == approximate(top_5)
    assert output["reference_accuracy"] == approximate(metrics.accuracy_score(labels, top))
    assert output["target_accuracy"] == approximate(
        metrics.accuracy_score(labels, actual.argmax(1))
    )
    test = importlib.import_module("scipy.stats").binomtest(sum(top == actual.argmax(1)), count)
    interval = test.proportion_ci(method="wilson")
    assert (output["agreement_low"], output["agreement_high"]) == approximate(tuple(interval))


def test_segmentation_with_ties_and_empty_classes(metrics, seed):
    expected = np.round(make_noise(40, 6, 12, 16, seed=seed))
    actual = np.round(expected + make_noise(40, 6, 12, 16, seed=seed + 9) / 2)
    expected[:, 2] = actual[:, 2] = expected[:, 4] = actual[:, 4] = -9
    actual[3, 4, 0, 0] = 9  # a class of one pixel, on one side
    labels = np.random.default_rng(seed).choice([0, 1, 3, 4, 5, 255], (40, 12, 16))
    np.save("labels.npy", labels)
    output = evaluate_output(expected, actual, "--labels=labels.npy")
    sides = expected.argmax(1).ravel(), actual.argmax(1).ravel()
    assert output["task"] == "segmentation"
    assert output["agreement"] == approximate(metrics.jaccard_score(*sides, average="macro"))
    assert output["pixel_agreement"] == approximate(metrics.accuracy_score(*sides))
    is_labeled = labels.ravel() != 255
    for name, side in zip(("reference", "target"), sides, strict=True):
        pair = labels.ravel()[is_labeled], side[is_labeled]
        assert output[f"{name}_accuracy"] == approximate(metrics.accuracy_score(*pair))
        assert output[f"{name}_iou"] == approximate(metrics.jaccard_score(*pair, average="macro"))


@pytest.mark.parametrize("threshold", [0.25, 0.5, 0.99])
def test_mask_with_values_at_the_threshold(metrics, seed, threshold):
    expected = np.float32(np.round(compute_sigmoid(make_noise(6, 1, 20, 20, seed=seed)) * 8) / 8.5)
    expected[:, :, 0] = threshold
    actual = np.float32(np.clip(expected * 0.7 + make_noise(6, 1, 20, 20) / 20, 0, 1))
    output = evaluate_output(expected, actual, f"--task=mask:{threshold}")

    def compute_iou(value):
        sides = (expected > np.float32(threshold)).ravel(), (actual > np.float32(value)).ravel()
        return metrics.jaccard_score(*sides, zero_division=1)

    assert output["agreement"] == approximate(compute_iou(threshold))
    assert output["best_iou"] == approximate(max(compute_iou(k / 100) for k in range(1, 100)))
    assert output["best_iou"] == approximate(compute_iou(output["best_threshold"]))


def test_embedding(metrics, seed):
    expected = make_noise(10, 7, 48, seed=seed)
    actual = expected + make_noise(10, 7, 48, seed=seed + 9) / 4
    actual[2, 3] = 0
    output = evaluate_output(expected, actual, "--task=embedding")
    rows = (np.float64(side).reshape(-1, 48) for side in (expected, actual))
    cosines = metrics.pairwise.cosine_similarity(*rows).diagonal()
    assert (output["agreement"], output["min_cosine"]) == approximate((cosines.mean(), 0))
    stats = importlib.import_module("scipy.stats")
    means = cosines.reshape(10, 7).mean(1)
    low, _ = stats.t.interval(0.95, 9, means.mean(), stats.sem(means))
    assert output["agreement_low"] == pytest.approx(low, abs=1e-4)


def suppress_boxes(rows):
    """Returns COCO annotations of [rows, center and size and scores], by ONNX Runtime's NMS."""
    scores = np.where(rows[:, 4:] == rows[:, 4:].max(1, keepdims=True), rows[:, 4:], 0)
    feed = {"b": rows[None, :, :4].copy(), "s": np.float32(scores.T[None])}
    limits = {"n": np.int64([999]), "i": np.float32([0.5]), "t": np.float32([0.3])}
    node = make_node("NonMaxSuppression", "b s n i t", "y", center_point_box=1)
    return [
        {
            "category_id": int(label),
            "bbox": [*map(float, rows[row, :2] - rows[row, 2:4] / 2), *map(float, rows[row, 2:4])],
            "score": float(scores[row, label]),
            "area": 1,
            "iscrowd": 0,
        }
        for _, label, row in run_ort(make_model([node], feed, limits), feed)["y"]
    ]


def create_coco(images):
    coco = importlib.import_module("pycocotools.coco").COCO()
    items = [
        item | {"image_id": i} for i, rows in enumerate(images) for item in suppress_boxes(rows)
    ]
    coco.dataset = {
        "images": [{"id": i} for i in range(len(images))],
        "categories": [{"id": i} for i in range(4)],
        "annotations": [item | {"id": i + 1} for i, item in enumerate(items)],
    }
    coco.createIndex()
    return coco


def test_detection_with_empty_images_and_classes(seed):
    rng = np.random.default_rng(seed)
    boxes = rng.uniform([20, 20, 20, 20], [90, 90, 50, 50], (8, 60, 4))
    expected = np.float32(np.concatenate([boxes, rng.uniform(0, 1, (8, 60, 4)) ** 6], -1))
    actual = np.float32(expected + rng.normal(0, [3] * 4 + [0.1] * 4, expected.shape))
    actual[..., 4:] = np.clip(actual[..., 4:], 0, 0.999 - 1e-5 * np.arange(240).reshape(60, 4))
    expected[..., 7] = actual[..., 7] = expected[0, :, 4:] = actual[1, :, 4:] = 0
    output = evaluate_output(expected.mT.copy(), actual.mT.copy(), "--task=detection")
    reference, target = create_coco(expected), create_coco(actual)
    evaluation = importlib.import_module("pycocotools.cocoeval").COCOeval(reference, target, "bbox")
    evaluation.params.iouThrs, evaluation.params.areaRng = np.array([0.5]), [[0, 1e9]]
    evaluation.evaluate()
    matched = sum(np.count_nonzero(image["dtMatches"]) for image in evaluation.evalImgs if image)
    counts = [output[f"{name}_box_count"] for name in ("matched", "missed", "added")]
    assert counts == [matched, len(reference.anns) - matched, len(target.anns) - matched]
    assert min(counts) > 10
