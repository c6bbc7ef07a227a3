"""Tests pairing of dumps with uninformative or misleading names, from ONNX Runtime."""

import random
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from support import (
    get_error_message,
    get_pairs,
    make_model,
    make_node,
    make_noise,
    run_cli,
    run_compare,
    run_json_report,
    run_ort,
    save_inputs,
    save_model,
    save_tensors,
)

X = {"x": make_noise(1, 3, 12, 10)}
FUSED = ["c1", "c2", "c3", "c4"]


def make_network(seed=0, **changes):
    """`changes` maps an output name to the node that replaces its producer."""
    padding = {"pads": [1] * 4}
    nodes = [
        make_node("Conv", "x w1", "c1", **padding),
        make_node("Relu", "c1", "r1"),
        make_node("Conv", "r1 w2", "c2", **padding),
        make_node("Relu", "c2", "r2"),
        make_node("Conv", "r2 w3", "c3", **padding),
        make_node("Relu", "c3", "r3"),
        make_node("Add", "r3 r1", "sum"),
        make_node("MaxPool", "sum", "pool", kernel_shape=[3, 3], strides=[2, 2]),
        make_node("Conv", "pool w4", "c4", **padding),
        make_node("Relu", "c4", "y"),
    ]
    weights = {
        f"w{i}": make_noise(8, 3 if i == 1 else 8, 3, 3, seed=10 * seed + i) / 6 for i in range(6)
    }
    return make_model([changes.get(n.output[0], n) for n in nodes], X, weights, outputs=["y"])


MODEL = make_network()
SHIFTED = {"c2": make_node("Conv", "r1 w2", "c2", pads=[0, 0, 2, 2])}


def dump_layers(model=MODEL, feed=X, excluded=FUSED):
    return {k: v for k, v in run_ort(model, feed, all_tensors=True).items() if k not in excluded}


def anonymize_tensors(tensors, transform=lambda t: t, seed=0):
    """Return the shuffled, renamed tensors, and the map from new to original names."""
    order = random.Random(seed).sample(list(tensors), len(tensors))
    expected_pairs = {f"blob{i}": name for i, name in enumerate(order)}
    return {
        label: transform(tensors[name]) for label, name in expected_pairs.items()
    }, expected_pairs


def get_compare_error(dump, *options, model=MODEL):
    dump_path = save_tensors(dump, "dump.npz")
    return get_error_message(
        "compare", save_model(model), *save_inputs(X), "--against", dump_path, *options
    )


def to_nhwc(tensor):
    return tensor.transpose(0, 2, 3, 1)


TRANSFORMS = {
    "nchw": lambda t: t,
    "nhwc": to_nhwc,
    "flat": np.ravel,
    "flat nhwc": lambda t: to_nhwc(t).ravel(),
    "half": lambda t: to_nhwc(t).astype(np.float16),
}


@pytest.mark.parametrize("excluded", [[], FUSED, [*FUSED, "r1", "r3", "sum"]])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_correct_dump_is_paired_correctly(transform, excluded):
    dump, expected_pairs = anonymize_tensors(dump_layers(excluded=excluded), TRANSFORMS[transform])
    report = run_compare(MODEL, X, dump)
    assert report["verdict"] == ("noise" if transform == "half" else "match")
    assert get_pairs(report) == expected_pairs
    assert report["warnings"] == []
    assert all("paired by value" in layer["note"] for layer in report["layers"])


@pytest.mark.parametrize("excluded", [[], FUSED])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_faulty_tensor_is_paired_without_similar_reference(transform, excluded):
    dump, expected_pairs = anonymize_tensors(
        dump_layers(make_network(**SHIFTED), excluded=excluded), TRANSFORMS[transform]
    )
    report = run_compare(MODEL, X, dump)
    assert get_pairs(report) == expected_pairs
    assert [f["culprit"]["output"] for f in report["findings"]] == ["c2"]
    assert (report["cause"]["kind"], report["cause"]["proven"]) == ("conv.padding", True)


def test_two_faults():
    faulty = make_network(**SHIFTED, c4=make_node("Conv", "pool w4", "c4", pads=[2, 2, 0, 0]))
    report = run_compare(MODEL, X, anonymize_tensors(dump_layers(faulty), to_nhwc)[0])
    assert [f["culprit"]["output"] for f in report["findings"]] == ["c2", "c4"]


def test_fault_that_changes_downstream_shapes():
    pool = make_node("MaxPool", "sum", "pool", kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1)
    dump, expected_pairs = anonymize_tensors(dump_layers(make_network(pool=pool)), to_nhwc)
    report = run_compare(MODEL, X, dump)
    assert get_pairs(report) == expected_pairs
    assert report["culprit"]["output"] == "pool"


def test_missing_fused_activation():
    dump, expected_pairs = anonymize_tensors(
        dump_layers(make_network(r1=make_node("Identity", "c1", "r1"))), to_nhwc
    )
    report = run_compare(MODEL, X, dump)
    assert get_pairs(report) == expected_pairs
    assert (report["culprit"]["output"], report["cause"]["kind"]) == ("r1", "activation.missing")


def test_missing_final_activation():
    report = run_compare(
        MODEL,
        X,
        anonymize_tensors(dump_layers(make_network(y=make_node("Identity", "c4", "y"))))[0],
    )
    assert (report["culprit"]["output"], report["cause"]["kind"]) == ("y", "activation.missing")


@pytest.mark.parametrize("with_input", [False, True])
def test_swapped_input_channels(with_input):
    swapped = {"x": X["x"][:, ::-1].copy()}
    dump, expected_pairs = anonymize_tensors(
        dump_layers(feed=swapped) | (swapped if with_input else {}), to_nhwc
    )
    report = run_compare(MODEL, X, dump)
    assert get_pairs(report) == expected_pairs
    assert report["cause"]["kind"] == "input.channel_order"


def test_stale_and_unrelated_tensors_stay_unpaired():
    dump, expected_pairs = anonymize_tensors(dump_layers())
    stale_tensors = dump_layers(
        feed={"x": X["x"] + make_noise(1, 3, 12, 10, seed=1) / 5}, excluded=[]
    )
    extra = {
        "old": stale_tensors["c2"],
        "older": stale_tensors["r2"],
        "junk": make_noise(1, 8, 12, 10, seed=7),
    }
    report = run_compare(MODEL, X, dump | extra)
    assert report["verdict"] == "match"
    assert get_pairs(report) == expected_pairs
    assert sorted(report["unpaired"]) == sorted(extra)


def test_identical_tensors_are_noted_as_ambiguous():
    nodes = [
        make_node("Tanh", "x", "a"),
        make_node("Identity", "a", "b"),
        make_node("Exp", "b", "y"),
    ]
    model = make_model(nodes, X)
    report = run_compare(model, X, anonymize_tensors(dump_layers(model, excluded=["b"]))[0])
    assert report["verdict"] == "match"
    assert report["layers"][0]["note"].endswith("but also matches 'b'")
    assert report["warnings"] == []


@pytest.mark.parametrize("excluded", [[], FUSED])
def test_dump_with_different_weights_is_rejected(excluded):
    assert "nothing to compare" in get_compare_error(
        anonymize_tensors(dump_layers(make_network(seed=1), excluded=excluded))[0]
    )


@pytest.mark.parametrize("name", ["blob", "output_0", "Output_1"])
def test_outputs_only_dump(name):
    assert run_compare(MODEL, X, {name: run_ort(MODEL, X)["y"]})["verdict"] == "match"
    report = run_compare(MODEL, X, {name: to_nhwc(run_ort(make_network(**SHIFTED), X)["y"])})
    assert (report["culprit"]["output"], report["cause"]["proven"]) == ("c2", True)


def test_swapped_outputs():
    model = make_model([make_node("Tanh", "x", "a"), make_node("Exp", "x", "b")], X)
    outputs = run_ort(model, X)
    report = run_compare(model, X, {"output_0": outputs["b"], "output_1": outputs["a"]})
    assert report["cause"]["kind"] == "output.order"


def test_file_indices_are_not_paired_with_numeric_tensor_names():
    model = make_model(
        [make_node("Tanh", "x", "1"), make_node("Exp", "1", "2"), make_node("Sin", "2", "3")], X
    )
    tensors = dump_layers(model)
    report = run_compare(model, X, {str(i): tensors[str(i + 1)] for i in range(3)})
    assert report["verdict"] == "match"
    assert get_pairs(report) == {"0": "1", "1": "2", "2": "3"}


def test_layers_downstream_of_unknown_operator():
    unknown = make_network()
    unknown.graph.node[3].CopyFrom(make_node("Secret", "c2", "r2", domain="vendor"))
    unknown.opset_import.append(helper.make_opsetid("vendor", 1))
    dump, expected_pairs = anonymize_tensors(dump_layers(), to_nhwc)
    assert get_pairs(run_compare(unknown, X, dump)) == expected_pairs


def test_reordered_concat_inputs_are_paired_correctly():
    def make_concat_split_model(order):
        nodes = [
            make_node("Tanh", "x", "a"),
            make_node("Sin", "x", "b"),
            make_node("Concat", order, "both", axis=1),
            make_node("Split", "both", "first second", axis=1),
            make_node("Exp", "first", "raised"),
            make_node("Sub", "raised second", "y"),
        ]
        return make_model(nodes, X)

    report = run_compare(
        make_concat_split_model("a b"),
        X,
        anonymize_tensors(dump_layers(make_concat_split_model("b a")))[0],
    )
    assert [f["culprit"]["output"] for f in report["findings"]] == ["both"]


def make_rotation_chain(length, faulty=()):
    """Use rotation matrices, so that activations neither vanish nor repeat."""
    rotations = {f"w{i}": np.linalg.qr(make_noise(24, 24, seed=i))[0] for i in range(length)}
    nodes = [
        make_node("Gemm", f"t{i} w{i}", f"t{i + 1}", transB=int(i in faulty)) for i in range(length)
    ]
    feed = {"t0": make_noise(16, 24)}
    return make_model(nodes, feed, rotations), feed


def test_two_thousand_tensors_of_one_shape():
    model, feed = make_rotation_chain(2000)
    dump, expected_pairs = anonymize_tensors(
        dump_layers(make_rotation_chain(2000, faulty=(700, 1500))[0], feed)
    )
    report = run_compare(model, feed, dump)
    assert get_pairs(report) == expected_pairs
    assert [f["culprit"]["output"] for f in report["findings"]] == ["t701", "t1501"]


@pytest.mark.parametrize(
    "pattern",
    [
        "{name}:0",
        "Result_0/{name}:0",
        "Result_0/_{name}_native",
        "{name}_netFormat",
        "{name}_int8",
        "{name}-rs",
        "{name}_{op}",
        "{name}_node",
        "#17_Convolution_{name}_node_out0",
        "#17_Convolution_{name}_node_iter3_out0",
    ],
)
def test_decorated_names(pattern):
    ops = {n.output[0]: n.op_type for n in MODEL.graph.node}
    tensors = dump_layers()
    expected_pairs = {pattern.format(name=name, op=ops[name]): name for name in tensors}
    report = run_compare(MODEL, X, {label: tensors[name] for label, name in expected_pairs.items()})
    assert get_pairs(report) == expected_pairs
    assert report["warnings"] == []


def test_rewritten_tensor_in_another_layout_is_not_a_fault():
    tensors = dump_layers()
    tensors["r2_rs"] = tensors.pop("r2").transpose(0, 3, 1, 2)
    report = run_compare(MODEL, X, tensors)
    assert (report["verdict"], get_pairs(report)["r2_rs"]) == ("match", "r2")


def test_name_map_overrides_names_and_values():
    Path("names.csv").write_text("dump;model\nr1;r2\nr2;r1_node\nr3;r3\nlost;c4\n", "utf-16")
    report = run_compare(MODEL, X, dump_layers(), "--names", "names.csv")
    assert get_pairs(report).items() >= {"r1": "r2", "r2": "r1"}.items()
    assert any("line 5: the dump has no 'lost'" in warning for warning in report["warnings"])


def fake_quantize(tensor):
    scale = np.abs(tensor).max() / 127
    return np.round(tensor / scale) * scale


@pytest.mark.parametrize(
    "transform", [fake_quantize, lambda t: np.round(t / t.max() * 255 - 128).astype(np.int8)]
)
@pytest.mark.parametrize("changes", [{}, SHIFTED])
def test_eight_bit_tensors(transform, changes):
    tensors = dump_layers(make_network(**changes))
    dump, expected_pairs = anonymize_tensors(tensors, lambda t: to_nhwc(transform(t)))
    assert get_pairs(run_compare(MODEL, X, dump)) == expected_pairs


def test_swapped_name_map_entries_produce_warning():
    tensors = dump_layers()
    dump = {"a": tensors["r1"], "b": tensors["r2"], "y": tensors["y"]}
    for rows, is_swapped in [("a,r1\nb,r2\n", False), ("a,r2\nb,r1\n", True)]:
        Path("names.csv").write_text(rows)
        report = run_compare(MODEL, X, dump, "--names", "names.csv")
        assert report["verdict"] == ("inconclusive" if is_swapped else "match")
        assert any("error in the name map" in line for line in report["warnings"]) == is_swapped


def get_text_report(*options):
    return run_cli("compare", save_model(MODEL), *options, status=1).stdout


def test_output_error_is_that_of_worst_sample():
    """The last layer is correct in each sample, so its isolated error is uninformative."""
    feeds = [{"x": make_noise(1, 3, 12, 10, seed=seed)} for seed in range(3)]
    np.save("xs.npy", np.concatenate([feed["x"] for feed in feeds]))
    for faulty in range(3):
        dumps = [dump_layers(feed=feed) for feed in feeds]
        reference = dumps[faulty]["y"]
        dumps[faulty] = dump_layers(make_network(**SHIFTED), feeds[faulty])
        stacked = {name: np.concatenate([dump[name] for dump in dumps]) for name in dumps[0]}
        text = get_text_report("--input", "xs.npy", "--against", save_tensors(stacked, "d.npz"))
        error = np.linalg.norm(dumps[faulty]["y"] - reference) / np.linalg.norm(reference)
        assert f"SQNR {-20 * np.log10(error):.1f} dB" in text


def test_text_report_omits_distant_near_misses():
    other_input = save_tensors(
        dump_layers(feed={"x": make_noise(1, 3, 12, 10, seed=9)}, excluded=[]), "d.npz"
    )
    options = [*save_inputs(X), "--against", other_input]
    assert run_json_report("compare", save_model(MODEL), *options)["cause"]["near_misses"]
    assert "The closest hypotheses" not in get_text_report(*options)
    assert "no time for a search" in get_text_report(*options, "--budget", "0")


def make_model_with_final_op(op):
    weights = {"w": make_noise(8, 3, 3, 3) / 5, "v": make_noise(8, 8, 3, 3) / 8}
    nodes = [
        make_node("Conv", "x w", "c"),
        make_node("Relu", "c", "r"),
        make_node("Conv", "r v", "d"),
    ]
    return make_model([*nodes, make_node(op, "d", "y")], X, weights)


@pytest.mark.parametrize("op", ["Softmax", "Sigmoid", "Relu"])
def test_skipped_final_layer_is_never_a_match(op):
    model = make_model_with_final_op(op)
    tensors = dump_layers(model, excluded=["y"])
    report = run_compare(model, X, {"blob": tensors["d"]})
    assert (report["culprit"]["output"], report["cause"]["kind"]) == ("y", "activation.missing")
    assert any("depends on 'blob'" in warning for warning in report["warnings"])
    assert "omitted the last layer, or the dump is truncated" in get_compare_error(
        anonymize_tensors(tensors)[0], model=model
    )
    last = tensors.pop("d")
    for dump in (anonymize_tensors(tensors)[0], anonymize_tensors(tensors)[0] | {"d": last}):
        assert run_compare(model, X, dump)["verdict"] == "inconclusive"
    assert (
        run_compare(model, X, anonymize_tensors(tensors)[0] | {"y": last})["verdict"] == "diverged"
    )


def test_wrong_output_with_unrelated_tensor_is_not_a_match():
    tensors = dump_layers()
    shape = tensors["y"].shape
    tensors |= {"y": make_noise(*shape), "junk": make_noise(*shape, seed=1)}
    assert "no dumped tensor matches the output 'y'" in get_compare_error(
        anonymize_tensors(tensors)[0]
    )


def make_repeated_rotations(copies, faulty=()):
    """Apply one rotation seven times, with a different one at the `faulty` indices."""
    names = ["odd" if i in faulty else f"w{i * copies}" for i in range(7)]
    rotations = {
        name: np.linalg.qr(make_noise(24, 24, seed=int(name == "odd")))[0] for name in names
    }
    feed = {"t0": make_noise(16, 24)}
    nodes = [make_node("MatMul", f"t{i} {name}", f"t{i + 1}") for i, name in enumerate(names)]
    return make_model(nodes, feed, rotations), feed


@pytest.mark.parametrize("copies", [False, True])
@pytest.mark.parametrize("faulty", [0, 1, 2, 4, 5])
def test_fault_among_layers_that_share_weights(copies, faulty):
    dump, expected_pairs = anonymize_tensors(
        dump_layers(*make_repeated_rotations(copies, [faulty])), seed=faulty
    )
    report = run_compare(*make_repeated_rotations(copies), dump)
    assert get_pairs(report) == expected_pairs
    assert [f["culprit"]["output"] for f in report["findings"]] == [f"t{faulty + 1}"]


def test_ambiguous_repeated_layers_produce_warning():
    report = run_compare(
        *make_repeated_rotations(False),
        anonymize_tensors(dump_layers(*make_repeated_rotations(False, [1, 4])))[0],
    )
    assert any("another instance" in warning for warning in report["warnings"])
