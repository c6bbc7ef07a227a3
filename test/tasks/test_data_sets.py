"""Task metrics over data sets: tasks, the default rule, --min-agreement, labels and streaming."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support import (
    get_error_message,
    make_model,
    make_node,
    make_noise,
    run_cli,
    run_compare,
    run_ort,
    save_model,
)
from task_cases import (
    compute_sigmoid,
    evaluate_output,
    make_blobs,
    make_classifier,
    make_encoder,
    make_passthrough,
    run_data_set,
)


def make_logits(count, margin):
    """Class i % 10 leads the next class by `margin`, and the others by far more."""
    logits = make_noise(count, 10) / 10 - 1
    rows = np.arange(count)
    logits[rows, rows % 10], logits[rows, (rows + 1) % 10] = 4 + margin, 4
    return logits


def save_samples(arrays, directory, names=None):
    for index, array in enumerate(arrays):
        path = Path(directory, f"{names[index] if names else index}.npy")
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, array[None])
    return directory


def save_masks(masks, directory, mode="L"):
    os.mkdir(directory)
    for index, mask in enumerate(masks):
        image = Image.fromarray(np.uint8(mask)).convert(mode)
        if mode == "P":  # white is index 0
            image = Image.frombytes("P", image.size, np.uint8(mask == 0).tobytes())
            image.putpalette([255, 255, 255, 0, 0, 0])
        image.save(f"{directory}/{index}.png")
    return directory


@pytest.mark.parametrize("count", [20, 100])
@pytest.mark.parametrize(("margin", "step", "status"), [(0.1, 1, 0), (0.1, 5, 1), (4, 1, 1)])
def test_only_a_near_tie_may_change(count, margin, step, status):
    logits = make_logits(count, margin)
    classes = logits.argmax(1)
    classes[count - 3] = (classes[count - 3] + step) % 10
    report, actual_status = run_data_set(make_passthrough(10), -logits, classes)
    (output,) = report["outputs"]
    assert (actual_status, output["agreement"]) == (status, 1 - 1 / count)
    assert output["agreement_low"] < output["agreement"] < output["agreement_high"]
    worst = output["worst_samples"][0]
    assert (worst["index"], worst["target_class"]) == (count - 3, classes[count - 3])
    assert [sample["verdict"] == "diverged" for sample in report["samples"]].count(True) == status


@pytest.mark.parametrize(("bound", "status"), [("95%", 0), ("0.95", 0), ("95.1%", 1)])
@pytest.mark.parametrize("margin", [0.1, 4])
def test_min_agreement_replaces_the_default_rule(bound, status, margin):
    logits = make_logits(20, margin)
    classes = logits.argmax(1)
    classes[4] = 5
    run_data_set(make_passthrough(10), -logits, classes, "--min-agreement", bound, status=status)


def test_near_ties_alone_verify_nothing():
    logits = make_noise(12, 10) / 100
    report, status = run_data_set(make_passthrough(10), -logits, logits.argmin(1))
    assert status == 3
    assert "near ties" in report["inconclusive_reason"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--task", "ranking"], "invalid task 'ranking'"),
        (["--task", "detection:2"], "invalid task"),
        (["--task", "z=mask"], "no output 'z'"),
        (["--task", "detection"], "fits no output"),
        (["--task", "y=mask", "y=values"], "1 task for each output"),
        (["--task", "values", "--min-agreement", "90%"], "requires an output with a task"),
        (["--min-agreement", "95"], "expects a percentage"),
        (["--labels", "short.npy"], "labels for 3 samples, expected 4"),
        (["--labels", "large.npy"], "the label 10 is out of range"),
        (["--labels", "names.txt"], "the labels name 2 classes, but the output 'y' has 10"),
        (["--baseline", "names.txt"], "names.txt"),
    ],
)
def test_invalid_task_options(options, message):
    np.save("x.npy", -make_logits(4, 1))
    np.save("y.npy", make_logits(4, 1))
    np.save("short.npy", [1, 2, 3])
    np.save("large.npy", [7, 8, 9, 10])
    Path("names.txt").write_text("cat\ndog\ncat\ndog\n")
    command = ["compare", save_model(make_passthrough(10)), "--input=x.npy", "--against=y.npy"]
    assert message in get_error_message(*command, *options)


@pytest.mark.parametrize(
    "text",
    [
        "0\n1\n7\n3\n",
        "0.000e+00\n1.000e+00\n7.000e+00\n3.000e+00\n",
        "[0, 1, 7, 3]",
        "0,1,7,3",
        ",0\n0,0\n1,1\n2,7\n3,3\n",
        "id,label\n4,3\n1,0\n3,7\n2,1\n,\n",
        "sep=;\nfile;prediction;label\nd.tif;0;3\nc.tif;0;7\nb b.tif;0;1\na.tif;0;0\n",
        "d.jpg 3\nb b.jpg 1\nother.jpg 9\nc.jpg 7\na.jpg 0",
        '\ufefffile,label\r\n"val/d.npy",3\r\nc.npy,7\r\nb b.npy,1\r\na.npy,0\r\n',
        "# comment\n3;d.png\n7;c.png\n1;b b.png\n0;a.png\n",
        ",image,class_name,class_id\n0,d,x,3\n1,c,y,7\n2,b b,z,1\n3,a,w,0\n",
    ],
)
def test_label_lists(text):
    logits = make_logits(4, 3)
    inputs = save_samples(-logits, "inputs", ["a", "b b", "c", "d"])
    Path("labels.csv").write_text(text, encoding="utf-8")
    report, _ = run_data_set(make_passthrough(10), inputs, logits, "--labels", "labels.csv")
    assert report["outputs"][0]["reference_accuracy"] == 0.75


def test_class_directories_are_inputs_and_labels():
    logits = np.float32([[5, 0, 0], [5, 0, 0], [0, 5, 0], [5, 0, 0], [0, 0, 5], [0, 0, 5]])
    names = ["Zebra/1", "Zebra/2", "ant/1", "ant/2", "bee/1", "bee/2"]
    inputs = save_samples(-logits, "val", names)
    for against in (logits, save_samples(logits, "dumps", names)):
        options = ["--labels", "val", "--task", "classification"]
        report, status = run_data_set(make_passthrough(3), inputs, against, *options)
        assert (status, report["outputs"][0]["target_accuracy"]) == (0, pytest.approx(5 / 6))


@pytest.mark.parametrize("form", ["L", "1", "RGB", "P", "large", "float32", "bool", "uint8"])
@pytest.mark.parametrize(("shift", "status"), [(0, 0), (1, 1)])
def test_thresholded_masks_are_dumps(form, shift, status):
    logits = make_blobs(5, 32, 48)
    masks = np.roll(compute_sigmoid(logits) > 0.4, shift, 0)
    if form in ("float32", "bool", "uint8"):
        against = masks.astype(form)
    else:
        images = masks[:, 0].repeat(3, 1).repeat(2, 2) if form == "large" else masks[:, 0]
        against = save_masks(255 * images, "masks", "L" if form == "large" else form)
    model = make_passthrough(1, 32, 48, op="Sigmoid")
    report, _ = run_data_set(model, -logits, against, status=status)
    (output,) = report["outputs"]
    assert output["agreement"] == pytest.approx(
        (masks & (logits > 0)).sum() / (masks | (logits > 0)).sum()
    )
    assert shift or (output["best_threshold"], output["best_iou"]) == (0.4, 1)


def test_palette_label_maps_as_dump_and_as_labels():
    logits = np.concatenate([make_blobs(3, 16, 24, seed) for seed in range(4)], 1)
    os.mkdir("maps")
    for index, classes in enumerate(logits.argmax(1)):
        image = Image.frombytes("P", (24, 16), np.uint8(classes).tobytes())
        image.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0])
        image.save(f"maps/{index}.png")
    inputs = save_samples(-logits, "inputs")
    report, status = run_data_set(make_passthrough(4, 16, 24), inputs, "maps", "--labels", "maps")
    (output,) = report["outputs"]
    assert (status, output["task"], output["agreement"]) == (0, "segmentation", 1)
    assert output["target_iou"] == 1


def test_empty_masks_verify_nothing_and_a_dead_output_diverges():
    logits = make_noise(1, 1, 16, 16) - 6
    model = make_passthrough(1, 16, 16, op="Sigmoid")
    run_data_set(model, -logits, np.zeros(logits.shape, np.uint8), status=3)
    run_data_set(model, -logits, np.zeros(logits.shape, np.float32), status=1)


def test_predicted_classes_as_text():
    logits = make_logits(3, 4)
    Path("predictions.csv").write_text("image,label,pred\nc.jpg,5,2\na.jpg,5,0\nb.jpg,5,1\n")
    inputs = save_samples(-logits, "inputs", "abc")
    assert run_data_set(make_passthrough(10), inputs, "predictions.csv")[0]["verdict"] == "match"


def test_decisions_do_not_hide_a_faulty_layer_or_a_missing_output():
    logits = make_logits(1, 4)
    nodes = [make_node("Neg", "x", "n"), make_node("Softmax", "n", "y"), make_node("Abs", "x", "z")]
    feed = {"x": -logits}
    model, dump = make_model(nodes, feed), {"y": logits.argmax(1), "z": abs(logits)}
    assert run_compare(model, feed, dump)["verdict"] == "match"
    assert run_compare(model, feed, dump | {"n": logits * 1.5})["culprit"]["output"] == "n"
    assert run_compare(model, feed, {"y": dump["y"]})["verdict"] == "inconclusive"


@pytest.mark.parametrize(("broken_token", "state"), [(6, "passes"), (1, "fails")])
def test_padding_tokens_do_not_count(broken_token, state):
    feed = {"x": make_noise(1, 8, 64), "attention_mask": np.int64([[1] * 3 + [0] * 5])}
    model = make_encoder(8, 64)
    dump = run_ort(model, feed)
    dump["y"][0, broken_token] *= -1
    (output,) = run_compare(model, feed, dump, "--budget", "0")["outputs"]
    assert (output["task"], output["state"]) == ("embedding", state)
    assert output["agreement"] == pytest.approx(1 if state == "passes" else 1 / 3)


def test_final_detections_are_matched_in_any_order():
    rows = np.float32([[[10, 10, 50, 50, 0.9, 1], [60, 60, 90, 99, 0.5, 2], [0, 0, 9, 9, 0.4, 0]]])
    actual = rows[:, [1, 0, 2]]
    actual[0, 2, 5] = 3
    output = evaluate_output(rows, actual)
    assert output["task"] == "detection"
    assert [output[f"{name}_box_count"] for name in ("matched", "missed", "added")] == [2, 1, 1]


def test_scores_and_boxes_in_separate_outputs():
    corners = np.float32(np.arange(40)[None, :, None] * 10 + [0, 0, 9, 9])
    feed = {
        "s": np.float32(np.where(np.arange(40)[None, :, None] < 5, [0, 3], [3, 0])),
        "b": corners,
    }
    model = make_model([make_node("Softmax", "s", "scores"), make_node("Abs", "b", "boxes")], feed)
    dump = run_ort(model, feed)
    dump["boxes"][0, 0] += 1000
    scores, boxes = run_compare(model, feed, dump, "--task", "detection:0.7")["outputs"]
    assert (scores["matched_box_count"], scores["missed_box_count"], boxes["task"]) == (
        4,
        1,
        "values",
    )


@pytest.mark.parametrize("has_layer", [False, True])
@pytest.mark.parametrize("gain", [1, 1.01])
def test_a_long_stream_finds_a_small_fault_in_one_late_sample(has_layer, gain):
    model, compute_logits = make_classifier()
    inputs = make_noise(120, 24)
    logits = compute_logits(inputs)
    logits[97] *= gain
    np.savez("dump.npz", y=logits, **({"h": logits} if has_layer else {}))
    report, status = run_data_set(model, inputs, "dump.npz")
    diverged = [i for i, sample in enumerate(report["samples"]) if sample["verdict"] == "diverged"]
    assert (status, diverged) == ((0, []) if gain == 1 else (1, [97]))
    assert report["outputs"][0]["sample_count"] == len(report["samples"]) == 120
    analyzed_count = sum(sample["is_analyzed"] for sample in report["samples"])
    assert analyzed_count == 120 if has_layer else analyzed_count < 10


@pytest.mark.parametrize("gain", [1, 1.05])
def test_a_short_stream_is_screened_only_in_low_precision(gain):
    model, compute_logits = make_classifier(class_count=300)
    inputs = make_noise(12, 24)
    logits = compute_logits(inputs)
    logits[9] *= gain
    for dtype in (np.float32, np.float16):
        np.savez("dump.npz", y=logits.astype(dtype))
        report, status = run_data_set(model, inputs, "dump.npz")
        diverged = [i for i, s in enumerate(report["samples"]) if s["verdict"] == "diverged"]
        assert (status, diverged) == ((0, []) if gain == 1 else (1, [9]))
        analyzed_count = sum(sample["is_analyzed"] for sample in report["samples"])
        assert analyzed_count == 12 if dtype == np.float32 else analyzed_count < 4


def test_a_long_stream_proves_a_shift():
    model, compute_logits = make_classifier()
    inputs = make_noise(60, 24)
    np.save("x.npy", inputs)
    np.save("y.npy", np.roll(compute_logits(inputs), 1, 0))
    process = run_cli("compare", save_model(model), "--input=x.npy", "--against=y.npy", status=1)
    assert "input.other_sample" in process.stdout


def test_memory_does_not_grow_with_the_samples():
    """The inputs alone take 26 MB."""
    inputs = make_noise(400, 4, 64, 64)
    run_data_set(make_passthrough(4, 64, 64), inputs, -inputs, "--limit", "memory=6M", status=0)


@pytest.mark.parametrize("option", ["--min-sqnr=20", "--min-agreement=90%"])
def test_a_bound_without_an_output_is_inconclusive(option):
    model, compute_logits = make_classifier()
    feed = {"x": make_noise(1, 24)}
    dump = {"h": compute_logits(feed["x"])}
    report = run_compare(model, feed, dump, option, "--allow-missing-outputs")
    assert report["verdict"] == "inconclusive"


def test_logits_of_a_sigmoid_loss_are_classes():
    logits = make_logits(1, 1) - 12
    assert evaluate_output(logits, logits)["task"] == "classification"


def test_class_axis_may_be_dynamic():
    logits = [make_logits(4, 4)[index, :length] for index, length in enumerate([6, 8, 10, 5])]
    model = make_model([make_node("Neg", "x", "y")], {"x": [1, "tokens"]})
    inputs = save_samples([-row for row in logits], "inputs")
    for against in (np.arange(4), save_samples(logits, "dumps")):
        report, _ = run_data_set(model, inputs, against, "--task=classification", status=0)
        assert report["outputs"][0]["decision_count"] == 4


def test_true_negatives_do_not_satisfy_min_agreement():
    logits = np.float32(np.where(np.arange(200) < 3, 5, -5))[None].repeat(4, 0)
    model, dump = make_passthrough(200, op="Sigmoid"), np.zeros(logits.shape, bool)
    report, _ = run_data_set(model, -logits, dump, "--min-agreement=95%", status=1)
    assert report["outputs"][0]["agreement"] == 0


def test_inverted_binary_decisions_diverge():
    logits = np.float32([[-9], [9], [-8]])
    run_data_set(make_passthrough(1, op="Sigmoid"), -logits, np.int64(logits < 0), status=1)


def test_a_step_function_among_layers_is_a_faulty_layer():
    logits = make_blobs(1, 16, 16)
    model, dump = (
        make_passthrough(1, 16, 16, op="Sigmoid"),
        {"n": logits, "y": np.float32(logits > 0)},
    )
    assert run_compare(model, {"x": -logits}, dump, "--budget=0")["culprit"]["op"] == "Sigmoid"


def test_255_is_void_if_any_sample_has_class_1():
    logits = make_blobs(2, 16, 16)
    logits[0] = -5
    labels = np.uint8(logits > 0)
    labels[0, :, :8] = 255
    np.save("labels.npy", labels)
    assert evaluate_output(logits, logits, "--task=mask", "--labels=labels.npy")["target_iou"] == 1


def test_out_of_range_classes_are_named():
    np.save("x.npy", -make_logits(10, 4))
    np.save("classes.npy", np.arange(10) + 1)
    command = [
        "compare",
        save_model(make_passthrough(10)),
        "--input=x.npy",
        "--against=classes.npy",
    ]
    assert "one class from 0 to 9" in get_error_message(*command)


def test_stack_of_fixed_batches():
    model, logits = make_model([make_node("Neg", "x", "y")], {"x": [4, 10]}), make_logits(12, 4)
    (output,) = run_data_set(model, -logits, logits, status=0)[0]["outputs"]
    assert (output["sample_count"], output["decision_count"]) == (3, 12)
