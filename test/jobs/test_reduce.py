"""Tests that `nnparity reduce_model` writes a small, confirmed reproducer without original data."""

import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import scripted_engine
from fault_cases import FAULT_CASES, IMAGE
from lane_network import FEED, LAYERS, MODEL, POOL, STEM, UP, make_target_dump
from support import (
    CASES,
    CLI,
    assert_all_close,
    get_error_message,
    get_relative_error,
    load_tensors,
    make_model,
    make_node,
    make_noise,
    parse_json,
    run_cli,
    run_command,
    run_ort,
    save_inputs,
    save_model,
    save_tensors,
)

OUTPUT_DIRECTORY = Path("bug")


def make_command(model, feed, *target):
    return [
        "reduce",
        save_model(model, "secret.onnx"),
        *save_inputs(feed),
        *target,
        "-o",
        OUTPUT_DIRECTORY,
    ]


def reduce_model(model, feed, *target):
    """Return the report, reproducer and feed. Check expected.npz against ONNX Runtime."""
    report = parse_json(run_cli(*make_command(model, feed, *target), "--json", "-").stdout)
    reproducer, reproducer_feed = (
        onnx.load(OUTPUT_DIRECTORY / "model.onnx"),
        load_tensors(OUTPUT_DIRECTORY / "input.npz"),
    )
    onnx.checker.check_model(reproducer, full_check=True)
    assert_all_close(
        load_tensors(OUTPUT_DIRECTORY / "expected.npz"), run_ort(reproducer, reproducer_feed)
    )
    assert report["nodes"] == [n.op_type for n in reproducer.graph.node]
    return report, reproducer, reproducer_feed


def make_dump_options(dump):
    return "--against", save_tensors(dump, "secret_dump.npz")


def set_attributes(model, op_type, **attributes):
    model = onnx.load_from_string(model.SerializeToString())
    for changed in (n for n in model.graph.node if n.op_type == op_type):
        kept = [a for a in changed.attribute if a.name not in attributes]
        del changed.attribute[:]
        changed.attribute.extend(kept + [helper.make_attribute(*a) for a in attributes.items()])
    return model


@pytest.fixture
def reduce_with_engine(monkeypatch):
    """Return a function that reduces a model with `run_engine(model, feed, run)` as the engine."""

    def reduce_with_callback(run_engine, model, feed, *options):
        def run_model(_, run, model_path, input_path, output_path):
            np.savez(
                output_path, **run_engine(onnx.load(model_path), load_tensors(input_path), run)
            )
            return ""

        monkeypatch.setattr(scripted_engine, "run_model", run_model)
        with scripted_engine.start_scripted_engine("") as runner:
            return reduce_model(model, feed, "--runner", runner, *options)

    return reduce_with_callback


def run_with_faulty_nodes(model, feed, is_faulty, corrupt_output):
    """Run the model with the nodes from `corrupt_output(x, y)` appended to each faulty node."""
    nodes = []
    for node in model.graph.node:
        nodes.append(node)
        if is_faulty(node):
            result = node.output[0]
            node.output[0] += "_right"
            node.name += "_right"
            nodes += corrupt_output(node.output[0], result)
    copies = [onnx.NodeProto.FromString(n.SerializeToString()) for n in nodes]
    del model.graph.node[:]
    model.graph.node.extend(copies)
    return run_ort(model, feed)


def make_sine_corruption(x, y):
    return [make_node("Sin", [x], [y + "_sine"]), make_node("Mul", [x, y + "_sine"], [y])]


def read_reproducer_bytes():
    """Return the concatenated bytes of all reproducer files and archive members."""
    chunks = [path.read_bytes() for path in OUTPUT_DIRECTORY.iterdir()]
    for path in OUTPUT_DIRECTORY.glob("*.npz"):
        with zipfile.ZipFile(path) as archive:
            chunks += [archive.read(name) for name in archive.namelist()]
    return b"".join(chunks)


def find_leaked_tensors(tensors):
    """Return the names of tensors with two adjacent elements in the reproducer files."""
    data = read_reproducer_bytes()
    byte_windows = {data[i : i + 8] for i in range(len(data))}

    def iterate_pairs(a):
        return (a[i : i + 2].tobytes() for i in range(a.size - 1) if a[i] and a[i + 1])

    return [
        name for name, a in tensors.items() if byte_windows.intersection(iterate_pairs(a.ravel()))
    ]


@pytest.mark.parametrize(
    ("layer", "op_type", "fault"),
    [
        (STEM, "Conv", {"pads": [0, 0, 2, 2]}),
        (POOL, "AveragePool", {"count_include_pad": 1}),
        (UP, "Resize", {"coordinate_transformation_mode": "align_corners"}),
    ],
)
def test_proven_cause_gives_one_small_node_and_predicted_output(layer, op_type, fault):
    report, reproducer, reproducer_feed = reduce_model(
        MODEL, FEED, *make_dump_options(make_target_dump(layer))
    )
    assert (report["nodes"], report["confirmed_by"]) == ([op_type], "replay")
    assert sum(a.size for a in reproducer_feed.values()) <= 64
    predicted = load_tensors(OUTPUT_DIRECTORY / "predicted.npz")
    assert_all_close(
        predicted, run_ort(set_attributes(reproducer, op_type, **fault), reproducer_feed)
    )
    assert all(
        get_relative_error(predicted[n], a) > 0.01
        for n, a in run_ort(reproducer, reproducer_feed).items()
    )


@pytest.mark.parametrize("name", ["pad-edge", "sliced-roll-reversed", "softmax", "bounds"])
def test_reproducers_of_other_causes_run_in_onnx_runtime(name):
    fault, feed = FAULT_CASES[name], {"a": make_noise(*IMAGE)}
    model, target = (
        make_model(side.nodes, feed, side.weights, opset=19)
        for side in (fault.correct, fault.faulty)
    )
    report, _, _ = reduce_model(model, feed, *make_dump_options(run_ort(target, feed)))
    assert (report["cause"]["kind"], report["confirmed"]) == (fault.kind, True)


def test_input_fault_is_reduced():
    dump = make_target_dump(feed={"image": FEED["image"][:, ::-1].copy()})
    report, reproducer, reproducer_feed = reduce_model(MODEL, FEED, *make_dump_options(dump))
    assert report["confirmed"]
    swapped = {name: a[:, ::-1].copy() for name, a in reproducer_feed.items()}
    assert_all_close(load_tensors(OUTPUT_DIRECTORY / "predicted.npz"), run_ort(reproducer, swapped))


def test_reproducer_without_cause_or_runner_is_unconfirmed():
    dump = make_target_dump()
    # Correct later layers would show that the dumped tensor is stale.
    dump = {name: dump[name] for name in LAYERS[: LAYERS.index(POOL) + 1]}
    dump[POOL] += make_noise(*dump[POOL].shape)
    report, _, _ = reduce_model(MODEL, FEED, *make_dump_options(dump))
    assert (report["confirmed"], report["nodes"]) == (False, ["AveragePool"])
    assert "Unconfirmed" in (OUTPUT_DIRECTORY / "README.md").read_text()
    assert {p.name for p in OUTPUT_DIRECTORY.iterdir()} == {
        "README.md",
        "expected.npz",
        "input.npz",
        "model.onnx",
    }


def make_secret_model():
    """Return a model with "secret" in every ONNX text field, its feed and its tensors."""
    weights = {
        "secret_w": make_noise(4, 3, 3, 3),
        "secret_b": make_noise(4),
        "secret_k": make_noise(4, 1, 1),
    }
    inner = {
        "secret_inner": make_noise(4, 1, 1, seed=1),
        "secret_held": make_noise(4, 1, 1, seed=2),
    }

    def make_branch(name, nodes, constants):
        result = helper.make_tensor_value_info(
            nodes[-1].output[0], TensorProto.FLOAT, ["secret_n"] * 4
        )
        return helper.make_graph(nodes, name, [], [result], constants, doc_string="secret")

    constant = numpy_helper.from_array(inner["secret_held"], "secret_tensor")
    first = make_branch(
        "secret_then",
        [make_node("Mul", "secret_c secret_inner", "secret_t")],
        [numpy_helper.from_array(inner["secret_inner"], "secret_inner")],
    )
    second = make_branch(
        "secret_else",
        [
            make_node("Constant", [], "secret_h", value=constant),
            make_node("Add", "secret_c secret_h", "secret_e"),
        ],
        [],
    )
    nodes = [
        make_node("Conv", "secret_x secret_w secret_b", "secret_c", pads=[1] * 4),
        make_node("If", "secret_flag", "secret_i", then_branch=first, else_branch=second),
        make_node("Mul", "secret_i secret_k", "secret_y"),
    ]
    inputs = {"secret_x": ["secret_batch", 3, 6, 6], "secret_flag": np.array(True)}
    model = make_model(nodes, inputs, weights)
    graph = model.graph
    branch_nodes = [n for a in graph.node[1].attribute for n in a.g.node if n.op_type != "Constant"]
    annotations = {"__layer": "secret", "__secret_sources": ["secret_a", "secret_b"]}
    for node in [*graph.node, *branch_nodes]:
        node.attribute.extend(helper.make_attribute(*item) for item in annotations.items())
    model.producer_name = model.producer_version = model.domain = graph.name = "secret"
    attributes = [a for n in graph.node for a in n.attribute]
    values = [*graph.input, *graph.output, *graph.value_info, *graph.initializer]
    for part in [model, graph, *graph.node, *attributes, *values]:
        part.doc_string = "secret"
    for part in [model, graph, *graph.node, *values]:
        part.metadata_props.add(key="secret", value="secret")
    feed = {"secret_x": make_noise(1, 3, 6, 6), "secret_flag": np.array(True)}
    tensors = weights | inner | {"x": feed["secret_x"]} | run_ort(model, feed, all_tensors=True)
    return model, feed, tensors


def test_no_report_shows_annotations():
    model = set_attributes(MODEL, "AveragePool", __layer="private", __source="/home/private/net.py")
    arguments = make_command(model, FEED, *make_dump_options(make_target_dump(POOL)))[1:-2]
    reports = {"--json": "report.json", "--html": "report.html", "--junit": "report.xml"}
    options = [word for pair in reports.items() for word in pair]
    text = run_cli("compare", *arguments, *options, status=1).stdout
    for content in [text, *(Path(path).read_text() for path in reports.values())]:
        assert "AveragePool" in content
        assert "private/" not in content
        assert "__source" not in content


@pytest.mark.parametrize("scenario", ["proven", "unexplained", "runner"])
def test_no_original_tensor_or_name_is_in_any_file(scenario, reduce_with_engine):
    model, feed, tensors = make_secret_model()
    if scenario == "proven":
        dump = run_ort(set_attributes(model, "Conv", pads=[0, 0, 2, 2]), feed, all_tensors=True)
        report, _, _ = reduce_model(model, feed, *make_dump_options(dump))
    elif scenario == "unexplained":
        report, _, _ = reduce_model(
            model, feed, *make_dump_options({"secret_y": np.sin(tensors["secret_y"])})
        )
    else:
        report, _, _ = reduce_with_engine(
            lambda m, x, _: run_with_faulty_nodes(
                m, x, lambda n: n.op_type == "If", make_sine_corruption
            ),
            model,
            feed,
        )
    expected_nodes = {"proven": ["Conv"], "unexplained": ["Conv", "If", "Mul"], "runner": ["If"]}
    assert (report["nodes"], report["original_data"]) == (expected_nodes[scenario], False)
    assert not find_leaked_tensors(tensors)
    for word in ["secret", "__layer", str(Path.cwd()), "request"]:
        assert word.encode() not in read_reproducer_bytes()


@pytest.mark.parametrize("exponent", [np.float32([2.5]), abs(make_noise(4, 1, 1)) + 1])
def test_exponent_is_kept_only_if_scalar(exponent):
    feed = {"x": abs(make_noise(1, 4, 6, 6))}
    model = make_model([make_node("Pow", "x p", "y")], feed, {"p": exponent})
    _, reproducer, _ = reduce_model(
        model, feed, *make_dump_options({"y": np.sin(run_ort(model, feed)["y"])})
    )
    kept = numpy_helper.to_array(reproducer.graph.initializer[0])
    assert np.isin(exponent, kept).any() == (exponent.size == 1)


def test_zero_point_in_subgraph_is_randomized():
    constants = {"s": np.float32(0.05), "z": np.uint8(137)}
    nodes = [make_node("QuantizeLinear", "x s z", "q"), make_node("DequantizeLinear", "q s z", "d")]
    result = helper.make_tensor_value_info("d", TensorProto.FLOAT, [None] * 2)
    initializers = [numpy_helper.from_array(np.array(a), name) for name, a in constants.items()]
    body = helper.make_graph(nodes, "body", [], [result], initializers)
    feed = {"x": make_noise(6, 6), "flag": np.array(True)}
    model = make_model([make_node("If", "flag", "y", then_branch=body, else_branch=body)], feed)
    _, reproducer, _ = reduce_model(
        model, feed, *make_dump_options({"y": make_noise(6, 6, seed=5)})
    )
    bodies = [a.g for a in reproducer.graph.node[0].attribute]
    values = [numpy_helper.to_array(t).item() for g in bodies for t in g.initializer]
    assert len(values) == 4
    assert 137 not in values


@pytest.mark.parametrize("keep_data", [False, True])
def test_fault_that_requires_original_data(keep_data, reduce_with_engine):
    feed = {"x": make_noise(1, 3, 6, 6)}
    weights = {"secret_w": make_noise(4, 3, 3, 3) * 50}
    model = make_model(
        [make_node("Conv", "x secret_w", "c"), make_node("Relu", "c", "y")], feed, weights
    )

    def run_engine(candidate, x, _):
        large = any(abs(numpy_helper.to_array(w)).max() > 20 for w in candidate.graph.initializer)
        return run_with_faulty_nodes(
            candidate, x, lambda n: large and n.op_type == "Conv", make_sine_corruption
        )

    report, _, _ = reduce_with_engine(run_engine, model, feed, *["--keep-data"] * keep_data)
    assert report["confirmed"] == report["original_data"] == keep_data
    assert find_leaked_tensors(weights | feed) == ["secret_w", "x"] * keep_data
    assert ("ORIGINAL" in (OUTPUT_DIRECTORY / "README.md").read_text()) == keep_data
    assert b"secret" not in read_reproducer_bytes()


def test_fusion_fault_keeps_both_nodes(reduce_with_engine):
    def run_engine(model, x, _):
        outputs = {o.name for o in model.graph.output}
        hidden = {n.output[0] for n in model.graph.node if n.op_type == "Conv"} - outputs
        is_fused = lambda n: n.op_type == "LeakyRelu" and n.input[0] in hidden  # noqa: E731
        return run_with_faulty_nodes(model, x, is_fused, make_sine_corruption)

    report, _, _ = reduce_with_engine(run_engine, MODEL, FEED, "--keep-data")
    assert (report["nodes"], report["confirmed_by"]) == (["Conv", "LeakyRelu"], "runner")
    assert not report["original_data"]


@pytest.mark.parametrize("is_intermittent", [False, True])
def test_nondeterministic_engine_gives_one_confirmed_node(is_intermittent, reduce_with_engine):
    """Simulate a wide 1x9 convolution without bias that reads uninitialized memory."""

    def run_engine(model, x, run):
        channels = {w.name: w.dims[0] for w in model.graph.initializer if w.dims[2:] == [1, 9]}
        garbage = numpy_helper.from_array(np.float32(run % 7 + 1))
        return run_with_faulty_nodes(
            model,
            x,
            lambda n: (
                channels.get([*n.input, "", ""][1], 0) >= 4
                and not (is_intermittent and run % 3 == 1)
            ),
            lambda a, y: [
                make_node("Constant", [], [y + "j"], value=garbage),
                make_node("Add", [a, y + "j"], [y]),
            ],
        )

    model = onnx.load(CASES / "resa_small_opset11.onnx")
    graph_input = model.graph.input[0]
    feed = {
        graph_input.name: make_noise(
            *[d.dim_value or 1 for d in graph_input.type.tensor_type.shape.dim]
        )
    }
    report, reproducer, _ = reduce_with_engine(run_engine, model, feed)
    assert (report["nodes"], report["confirmed_by"]) == (["Conv"], "runner")
    assert list(reproducer.graph.initializer[0].dims) == [4, 4, 1, 9]
    observed, expected = (
        load_tensors(OUTPUT_DIRECTORY / f"{n}.npz") for n in ("observed", "expected")
    )
    assert all(get_relative_error(observed[n], a) > 0.1 for n, a in expected.items())
    assert "several times" in (OUTPUT_DIRECTORY / "README.md").read_text()


def test_errors_leave_files_unchanged():
    assert "no fault" in get_error_message(
        *make_command(MODEL, FEED, *make_dump_options(make_target_dump()))
    )
    assert "--against" in get_error_message(*make_command(MODEL, FEED))
    faulty = make_command(MODEL, FEED, *make_dump_options(make_target_dump(UP)))
    assert "missing/bug" in get_error_message(*faulty[:-1], "missing/bug")
    # With a file size limit of 0, writing fails after the directory is created.
    limited = "trap '' XFSZ; ulimit -f 0; exec \"$@\""
    run_command("sh", "-c", limited, "sh", CLI, *faulty, status=2)
    assert not list(Path().glob("bug*"))
    OUTPUT_DIRECTORY.mkdir()
    (OUTPUT_DIRECTORY / "mine").write_text("mine")
    assert "expected a new or empty directory" in get_error_message(*faulty)
    (OUTPUT_DIRECTORY / "mine").unlink()
    run_cli(*faulty[:-1], "bug/")
    assert (OUTPUT_DIRECTORY / "README.md").exists()
