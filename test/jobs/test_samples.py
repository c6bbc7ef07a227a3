"""Tests `nnparity compare` on several samples and stages, and its unverified nodes."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from lane_network import BODY, BODY_RELU, FEED, LAYERS, MODEL, OUT, POOL, UP, make_target_dump
from support import (
    get_error_message,
    list_causes,
    make_model,
    make_node,
    make_noise,
    make_single_node_model,
    run_cli,
    run_compare,
    run_json_report,
    save_inputs,
    save_model,
    save_tensors,
)

IMAGES = [make_noise(1, 3, 12, 20, seed=seed) for seed in range(3)]


def make_dumps(*faulty):
    return [make_target_dump(*faulty, feed={"image": image}) for image in IMAGES]


def save_samples(inputs, dumps, input_name="{}.npy", dump_name="{}.npz", model=MODEL):
    Path("in").mkdir()
    Path("out").mkdir()
    for index, x in enumerate(inputs):
        np.save(Path("in") / input_name.format(index), x)
    for index, dump in enumerate(dumps):
        save_tensors(dump, Path("out") / dump_name.format(index))
    return ["compare", save_model(model), "--input", "in", "--against", "out"]


@pytest.mark.parametrize(
    ("input_name", "dump_name"),
    [("cat{}.npy", "cat{}.npz"), ("image_{}.npy", "image_{}"), ("x{}.npy", "Result_{}")],
)
def test_sample_directories(input_name, dump_name):
    report = run_json_report(*save_samples(IMAGES, make_dumps(UP), input_name, dump_name))
    assert list_causes(report) == [(UP, "resize.coordinates")]
    assert [sample["verdict"] for sample in report["samples"]] == ["diverged"] * 3
    assert [layer["output"] for layer in report["layers"]] == LAYERS


def test_onnx_test_data_needs_no_input():
    for index, dump in enumerate(make_dumps()):
        directory = Path(f"data/test_data_set_{index}")
        directory.mkdir(parents=True)
        onnx.save_tensor(numpy_helper.from_array(IMAGES[index], "image"), directory / "input_0.pb")
        onnx.save_tensor(numpy_helper.from_array(dump[OUT], OUT), directory / "output_0.pb")
    for input_options in ([], ["--input", "data"]):
        report = run_json_report("compare", save_model(MODEL), *input_options, "--against", "data")
        assert (report["verdict"], len(report["samples"])) == ("match", 3)


@pytest.mark.parametrize("join", [np.concatenate, np.stack])
def test_stacked_samples(join):
    dumps = make_dumps()
    dumps[2] = make_dumps(POOL)[2]
    np.save("x.npy", join(IMAGES))
    save_tensors({name: join([dump[name] for dump in dumps]) for name in LAYERS}, "all.npz")
    report = run_json_report(
        "compare", save_model(MODEL), "--input", "x.npy", "--against", "all.npz"
    )
    assert [sample["verdict"] for sample in report["samples"]] == ["match", "match", "diverged"]
    # That padding would have changed the other samples too.
    assert list_causes(report) == [(POOL, "unexplained")]
    assert "reproduces sample 2 but not sample 0" in report["findings"][0]["remark"]


def test_fault_triggered_by_one_sample_is_proven():
    inputs = [make_noise(1, 4, 8, 8), 8 * make_noise(1, 4, 8, 8, seed=1)]
    model = make_single_node_model("Relu", {"x": inputs[0]})
    report = run_json_report(
        *save_samples(inputs, [{"y": x.clip(0, 6)} for x in inputs], model=model)
    )
    assert [sample["verdict"] for sample in report["samples"]] == ["match", "diverged"]
    assert report["cause"]["proven"]
    assert report["layers"][0]["state"] == "diverges"


def test_tie_resolves_to_cause_that_matches_all_samples():
    x = make_noise(1, 6, 6, 6)
    symmetric = sum(x.transpose(0, *order) for order in [(1, 2, 3), (2, 1, 3)])
    model = make_single_node_model("Transpose", {"x": x}, perm=[0, 3, 2, 1])
    details = []
    for order in [(0, 1, 3, 2), (0, 2, 3, 1)]:
        inputs = [symmetric, x]
        np.save("x.npy", np.concatenate(inputs))
        np.savez("y.npz", y=np.concatenate(inputs).transpose(order))
        report = run_json_report(
            "compare", save_model(model), "--input", "x.npy", "--against", "y.npz"
        )
        if report["verdict"] == "diverged":
            assert report["cause"]["detail"] == report["samples"][1]["cause"]["detail"]
            assert report["cause"]["proven"]
            details.append(report["cause"]["detail"] != report["samples"][0]["cause"]["detail"])
    assert any(details)


def test_fitted_parameters_must_match_across_samples():
    inputs = [make_noise(1, 4, 8, 8, seed=seed) for seed in range(2)]
    model = save_model(make_single_node_model("LeakyRelu", {"x": inputs[0]}, alpha=0.1))
    np.save("x.npy", np.concatenate(inputs))
    for slopes, proven in [((0.37, 0.37), True), ((0.37, 0.43), False)]:
        ys = [np.where(x > 0, x, slope * x) for x, slope in zip(inputs, slopes, strict=True)]
        np.savez("y.npz", y=np.concatenate(ys))
        report = run_json_report("compare", model, "--input", "x.npy", "--against", "y.npz")
        assert [sample["cause"]["proven"] for sample in report["samples"]] == [True, True]
        assert report["cause"]["proven"] == proven


def test_fitted_cause_with_large_output_error_matches_all_samples():
    inputs = [make_noise(1, 4, 8, 8, seed=seed) for seed in range(2)]
    model = make_single_node_model("LeakyRelu", {"x": inputs[0]}, alpha=0.1)
    dumps = [{"y": np.where(x > 0, x, 0.87 * x)} for x in inputs]
    report = run_json_report(*save_samples(inputs, dumps, model=model))
    assert report["layers"][0]["accumulated"]["sqnr_db"] < 10
    assert list_causes(report) == [("y", "activation.parameter")]


def test_unpairable_samples_are_rejected():
    arguments = save_samples(IMAGES, make_dumps()[:2], dump_name="Result_{}")
    assert "cannot be paired with the 3 samples" in get_error_message(*arguments)
    assert "dumps of 2 samples" in get_error_message(*arguments[:3], "in/0.npy", *arguments[4:])
    assert "on their first axis" in get_error_message(
        *arguments[:5], save_tensors(make_target_dump(), "one.npz")
    )


def make_stage_command(**dumps):
    arguments = [f"{label}={save_tensors(dump, f'{label}.npz')}" for label, dump in dumps.items()]
    return ["compare", save_model(MODEL), *save_inputs(FEED), "--against", *arguments]


@pytest.mark.parametrize("labels", ["parsed fp_optimized quantized device", "a b c d"])
@pytest.mark.parametrize("faulty_index", range(4))
def test_first_diverging_stage_is_reported(labels, faulty_index):
    labels = labels.split()
    dumps = (
        [make_target_dump()] * faulty_index
        + [make_target_dump(UP)]
        + [make_target_dump(POOL, UP)] * (3 - faulty_index)
    )
    report = run_json_report(*make_stage_command(**dict(zip(labels, dumps, strict=True))))
    assert list_causes(report) == [(UP, "resize.coordinates")]
    assert report["broken_stage"] == labels[faulty_index]
    assert report["suspect_steps"] == [
        ["parsing", "optimization", "quantization", "device"][faulty_index]
    ]
    assert [stage["verdict"] for stage in report["stages"]].count("match") == faulty_index


@pytest.mark.parametrize("label", ["optimized_hwc", "optimized_pre_quant", "opt-not-compiled"])
def test_layout_and_negation_in_label_select_no_step(label):
    arguments = make_stage_command(**{"parsed": make_target_dump(), label: make_target_dump(UP)})
    assert run_json_report(*arguments)["suspect_steps"] == ["optimization"]


def test_stage_verifies_only_its_dumped_layers():
    partial_dump = {name: make_target_dump()[name] for name in LAYERS[:3]}
    arguments = make_stage_command(
        parsed=make_target_dump(), optimized=partial_dump, quantized=make_target_dump(UP)
    )
    assert run_json_report(*arguments)["suspect_steps"] == ["optimization", "quantization"]
    text = run_cli(*arguments, status=1).stdout
    assert "fault is in the model script or the optimizer, or in quantization" in text


def test_all_stages_match():
    half = {name: array.astype(np.float16) for name, array in make_target_dump().items()}
    report = run_json_report(*make_stage_command(parsed=make_target_dump(), device=half))
    assert (report["verdict"], report["broken_stage"]) == ("noise", None)


def test_unverified_nodes_are_listed():
    dump = make_target_dump()
    assert run_compare(MODEL, FEED, {OUT: dump[OUT]})["unvouched"] == []
    report = run_compare(MODEL, FEED, {POOL: dump[POOL]})
    assert [entry["output"] for entry in report["unvouched"]] == [BODY, BODY_RELU, UP, OUT]
    text = run_cli(
        "compare", "model.onnx", *save_inputs(FEED), "--against", "dump.npz", status=3
    ).stdout
    assert "can't verify /body/Conv (Conv), /body/Relu (LeakyRelu), up/Resize" in text


def test_unknown_node_is_not_verified_by_downstream_layers():
    x = {"x": make_noise(1, 3, 4, 4)}
    nodes = [
        make_node("Abs", "x", "a"),
        make_node("Odd", "a", "b", domain="acme"),
        make_node("Neg", "b", "y"),
    ]
    dump = {"a": abs(x["x"]), "b": x["x"], "y": -x["x"]}
    report = run_compare(make_model(nodes, x), x, dump)
    assert [entry["output"] for entry in report["unvouched"]] == ["b"]


def test_nodes_without_data_path_to_output_need_no_verification():
    x = {"x": make_noise(1, 3, 4, 4)}
    nodes = [
        make_node("Neg", "x", "unused"),
        make_node("Abs", "x", "measured"),
        make_node("Shape", "measured", "shape"),
        make_node("Reshape", "x shape", "y"),
        make_node("Relu", "x", "z"),
    ]
    report = run_compare(make_model(nodes, x, outputs=["y", "z"]), x, {"y": x["x"]})
    assert [entry["output"] for entry in report["unvouched"]] == ["z"]


def test_zero_budget_locates_fault_without_search():
    report = run_compare(MODEL, FEED, make_target_dump(UP), "--budget", "0")
    assert (list_causes(report), report["cause"]["replays"]) == ([(UP, "unexplained")], 0)
    assert "seconds" in get_error_message(
        "compare", "model.onnx", "--against", "x", "--budget", "soon"
    )
