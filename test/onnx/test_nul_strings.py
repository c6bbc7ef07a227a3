"""A NUL in a model's free text is kept, and one in a name is rejected. Neither is truncated."""

import numpy as np
import onnx
import pytest
from onnx import helper

from support import (
    get_error_message,
    make_model,
    make_node,
    make_noise,
    run_cli,
    save_inputs,
    save_model,
)

FEED = {"x": make_noise(1, 2, 3, 3)}


@pytest.mark.parametrize("options", [[], ["--fold"], ["--layout", "nhwc"]])
def test_convert_keeps_nuls_in_free_text(options):
    metadata = {"labels": "cat\0dog", "key\0one": "1", "key\0two": "2", "key": "", "tail": "\0"}
    model = make_model([make_node("Relu", "x", "y", doc_string="a\0b")], FEED)
    model.producer_name, model.producer_version, model.doc_string = "p\0q", "1\0", "c\0d"
    helper.set_model_props(model, metadata)
    run_cli("convert", save_model(model), *options, "-o", "first.onnx")
    run_cli("convert", "first.onnx", "-o", "second.onnx")
    for converted in map(onnx.load, ["first.onnx", "second.onnx"]):
        entries = [(entry.key, entry.value) for entry in converted.metadata_props]
        assert sorted(e for e in entries if not e[0].startswith("nnparity")) == sorted(
            metadata.items()
        )
        assert (converted.producer_name, converted.producer_version) == ("p\0q", "1\0")
        assert converted.doc_string == "c\0d"
        assert converted.graph.node[0].doc_string == "a\0b"


def make_branch(output):
    graph = helper.make_graph(
        [make_node("Neg", "x", [output], name="inner")],
        "body",
        [],
        [onnx.ValueInfoProto(name=output)],
    )
    branch = make_node("If", "flag", "y", then_branch=graph, else_branch=graph)
    return make_model([branch], FEED, {"flag": np.array(True)})


def make_function_call():
    model = make_model([make_node("F", "x", "y", domain="local")], FEED)
    body = [make_node("Neg", "a", ["t\0"], name="n"), make_node("Abs", ["t\0"], "b")]
    opsets = [helper.make_opsetid("", 17)]
    model.functions.append(helper.make_function("local", "F", ["a"], ["b"], body, opsets))
    return model


MODELS = {
    "Node.output has a NUL character after 'a'": lambda: make_model(
        [make_node("Neg", "x", ["a\0one"], name="n"), make_node("Abs", "x", ["a\0two"], name="m")],
        FEED,
    ),
    # Truncated, this name would resolve to the graph input.
    "Node.input has a NUL character after 'x'": lambda: make_model(
        [make_node("Neg", ["x\0"], "y")], FEED
    ),
    "Node.name": lambda: make_model([make_node("Neg", "x", "y", name="n\0")], FEED),
    "Node.op_type": lambda: make_model([make_node("Neg\0ate", "x", "y")], FEED),
    "Tensor.name": lambda: make_model([make_node("Neg", "x", "y")], FEED, {"w\0": make_noise(1)}),
    "Dimension.dim_param": lambda: make_model(
        [make_node("Neg", "x", "y")], {"x": ["n\0a", "n\0b"]}
    ),
    "after 'inner'": lambda: make_branch("inner\0"),
    "after 't'": make_function_call,
}


@pytest.mark.parametrize("message", MODELS)
def test_a_name_with_a_nul_is_rejected(message):
    path = save_model(MODELS[message]())
    assert message in " ".join(get_error_message("convert", path, "-o", "converted.onnx").split())


def test_a_tensor_file_whose_name_has_a_nul_is_rejected():
    path = save_model(make_model([make_node("Neg", "x", "y")], FEED))
    onnx.save_tensor(onnx.numpy_helper.from_array(FEED["x"], "y\0other"), "y.pb")
    assert "NUL" in get_error_message("compare", path, *save_inputs(FEED), "--against", "y.pb")
