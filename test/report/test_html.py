"""Tests the data in an HTML report. test_html_browser.py tests its rendering."""

import re

import numpy as np
import pytest

from lane_network import FEED, MODEL, OUT, UP, make_target_dump
from pages import (
    SCENARIOS,
    decode_raster,
    prepare_compare,
    prepare_multiple_samples,
    read_page_data,
    write_page,
)
from scripted_engine import start_scripted_engine
from support import (
    get_error_message,
    get_relative_error,
    make_noise,
    make_single_node_model,
    run_json_report,
    save_model,
)


def get_heatmap(data, tensor):
    return next(heatmap for heatmap in data["pictures"] if heatmap["tensor"] == tensor)


@pytest.mark.parametrize("name", SCENARIOS)
def test_page_embeds_json_report_unchanged_by_heatmaps(name):
    scenario, verdict, tensor = SCENARIOS[name]
    arguments = scenario()
    data = read_page_data(write_page(arguments, "--include-input-data"))
    json_report = run_json_report(*arguments)
    assert {key: data[key] for key in json_report} == json_report
    assert data["verdict"] == verdict
    assert tensor in (None, *(heatmap["tensor"] for heatmap in data["pictures"]))


def test_runner_output_has_heatmap():
    with start_scripted_engine("resize") as runner:
        data = read_page_data(write_page([*prepare_compare({})[:-2], "--runner", runner]))
    assert get_heatmap(data, UP)["role"] == "culprit"


def test_page_is_self_contained_and_blocks_network():
    text = write_page(prepare_compare(make_target_dump(UP))).read_text()
    assert text.index("default-src 'none'") < text.index("<style>")
    assert re.findall(r"https?://[^\"]*", text) == ["http://www.w3.org/2000/svg"]
    assert not re.search(r"\bsrc=|<link|@import|url\(|innerHTML", text)
    assert "DIVERGED at up/Resize" in text.partition("<script")[0]


def test_heatmaps_contain_worst_channels():
    correct, faulty = make_target_dump()[UP], make_target_dump(UP)[UP]
    heatmap = get_heatmap(read_page_data(write_page(prepare_compare(make_target_dump(UP)))), UP)
    errors = [get_relative_error(faulty[0, c], correct[0, c]) for c in range(8)]
    ranking = np.argsort(errors)[::-1]
    assert [plane["index"] for plane in heatmap["planes"]] == [*ranking[:5], ranking[-1]]
    assert heatmap["bars"] == pytest.approx(errors, rel=1e-4)
    for plane in heatmap["planes"]:
        reference, target = (
            decode_raster(plane, side, heatmap[side]) for side in ("reference", "target")
        )
        np.testing.assert_allclose(reference, correct[0, plane["index"]], atol=1e-5)
        np.testing.assert_array_equal(target, faulty[0, plane["index"]])


def test_single_wrong_element_survives_downsampling_in_small_page():
    feed = {"x": make_noise(2, 4, 500, 700)}
    y = -feed["x"]
    y[1, 2, 333, 444] = 1000
    path = write_page(
        prepare_compare({"y": y}, make_single_node_model("Neg", feed), feed), "--include-input-data"
    )
    heatmap = get_heatmap(read_page_data(path), "y")
    raster, worst = heatmap["target"], heatmap["planes"][0]
    assert worst["index"] == 1 * 4 + 2
    position = 333 // raster["block_rows"], 444 // raster["block_columns"]
    assert decode_raster(worst, "target", raster)[position] == 1000
    assert path.stat().st_size < 500_000


def test_class_maps_are_the_argmax_of_both_sides():
    correct, faulty = (
        dump[OUT][0].argmax(0) for dump in (make_target_dump(), make_target_dump(UP))
    )
    classes = get_heatmap(read_page_data(write_page(prepare_compare(make_target_dump(UP)))), OUT)[
        "classes"
    ]
    np.testing.assert_array_equal(decode_raster(classes, "reference", classes, "<u2"), correct)
    np.testing.assert_array_equal(decode_raster(classes, "target", classes, "<u2"), faulty)
    assert classes["changed"] == np.sum(correct != faulty) > 0


def get_class_map(op, x, y, **attributes):
    arguments = prepare_compare(
        {"y": y}, make_single_node_model(op, {"x": x}, **attributes), {"x": x}
    )
    return get_heatmap(read_page_data(write_page(arguments, "--include-input-data")), "y")[
        "classes"
    ]


def test_class_maps_count_full_batch_and_draw_most_changed_sample():
    x = make_noise(2, 3, 16, 16)
    y = np.stack([x[0] * 5, x[1, ::-1]])  # the larger error changes no class
    classes = get_class_map("Identity", x, y)
    assert (classes["changed"], classes["positions"]) == (np.sum(x.argmax(1) != y.argmax(1)), 512)
    np.testing.assert_array_equal(decode_raster(classes, "target", classes, "<u2"), y[1].argmax(0))


def test_nan_or_negative_label_has_no_class():
    x = make_noise(1, 3, 16, 16)
    labels = x.argmax(1)
    scores = x.copy()
    scores[:, 2][labels == 0] = np.nan
    for classes in (
        get_class_map("Identity", x, scores),
        get_class_map("ArgMax", x, np.where(labels == 0, -1, labels), axis=1, keepdims=0),
    ):
        assert classes["changed"] == np.sum(labels == 0) > 0
        drawn = decode_raster(classes, "target", classes, "<u2")
        np.testing.assert_array_equal(drawn, np.where(labels == 0, 0xFFFF, labels)[0])


def test_heatmap_shows_faulty_sample():
    heatmap = get_heatmap(read_page_data(write_page(prepare_multiple_samples())), UP)
    faulty = make_target_dump(UP, feed={"image": make_noise(1, 3, 12, 20, seed=1)})[UP]
    plane = heatmap["planes"][0]
    assert heatmap["sample"] == 1
    np.testing.assert_array_equal(
        decode_raster(plane, "target", heatmap["target"]), faulty[0, plane["index"]]
    )


def test_histogram_counts_every_value_and_includes_scale():
    x = make_noise(1, 4, 16, 16)
    np.save("x.npy", x)
    model = save_model(make_single_node_model("Neg", {"x": x}))
    arguments = ["quantize", model, "--calib", "x.npy", "--target", "int8"]
    data = read_page_data(write_page(arguments, "--include-input-data"))
    histogram = get_heatmap(data, "y")["histogram"]
    bounds = histogram["lowest"], histogram["highest"]
    counts = np.histogram(-x.astype(float).clip(-bounds[1], -bounds[0]), 96, bounds)[0]
    assert histogram["reference"]["counts"] == list(counts)
    assert sum(histogram["target"]["counts"]) == x.size
    assert histogram["grid"]["step"] == pytest.approx(np.abs(x).max() / 127)


def prepare_constant_dump():
    return prepare_compare(
        {"y": np.full((1, 3, 12, 20), 7351.25, np.float32)}, make_single_node_model("Relu", FEED)
    )


def prepare_outlier_calibration():
    x = make_noise(4, 3, 12, 20)
    x[0, 0, 0, 0] = 7351.25
    np.save("x.npy", x)
    options = ["--calib", "x.npy", "--input", "input0.npy", "--target", "int8"]
    return ["quantize", prepare_compare({}, MODEL)[1], *options]


@pytest.mark.parametrize("scenario", [prepare_constant_dump, prepare_outlier_calibration])
def test_no_tensor_data_redacts_heatmaps_metrics_and_text(scenario):
    """The value can appear rounded, as the max difference, or as a scale (value / 127)."""
    secret = re.compile(r"(?<![\d.])(735\d|7\.35\d*e\+03|57\.[89])")
    arguments = scenario()
    full_page = write_page(arguments, "--include-input-data")
    assert secret.search(read_page_data(full_page)["cause"]["detail"])
    culprit = read_page_data(full_page)["culprit"]
    redacted_page = write_page(arguments, "--no-tensor-data")
    assert not secret.findall(redacted_page.read_text())
    assert "pictures" not in read_page_data(redacted_page)
    assert not re.search(r"[A-Za-z0-9+/]{80}", redacted_page.read_text())
    assert read_page_data(redacted_page)["culprit"] == culprit


def test_no_tensor_data_redacts_output_classes():
    x = make_noise(1, 10)
    np.save("x.npy", x)
    model = save_model(make_single_node_model("Softmax", {"x": x}))
    arguments = ["quantize", model, "--calib", "x.npy", "--target", "int8"]
    (output,) = read_page_data(write_page(arguments, "--include-input-data"))["outputs"]
    assert [entry["class"] for entry in output["classes"]] == [x.argmax()]
    assert read_page_data(write_page(arguments, "--no-tensor-data"))["outputs"][0]["classes"] == []


def test_invalid_html_options_are_rejected_early():
    arguments = prepare_compare(make_target_dump())
    assert "requires --html" in get_error_message(
        *arguments, "--no-tensor-data", "--json", "r.json"
    )
    assert "missing" in get_error_message(*arguments, "--html", "nowhere/r.html")
    assert "model.onnx" in get_error_message(*arguments, "--html", "model.onnx")
    assert "no option --html" in get_error_message("check", "model.onnx", "--html", "r.html")
