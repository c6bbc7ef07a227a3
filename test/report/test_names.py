"""Tests that model names are escaped in the terminal, reports, scripts and file names."""

import ast
import re
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from pages import read_page_data
from support import CLI, make_model, make_node, make_noise, parse_json, run_ort

# FORGED starts a line if a newline is not escaped. Tildes become invalid UTF-8 in the file.
SPECIAL_NAMES = [
    "</script><b><!--<script>",
    "]]>&amp;<img>-->",
    "\"double\" 'single' \\ `tick` %s%n",
    "a\nFORGED\rFORGED",
    "\x1b[31m\x1b]0;title\x07\x9b2J\x7f",
    "bad~~~bytes",
    "a\u2028FORGED\u2029\u202eturned\x85\uffff",
    "../../outside/é漢",
]
COMBINED_NAME = " ".join(SPECIAL_NAMES)
CONTROLS = re.compile("[\0-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\uffff]")
X = make_noise(1, 4, 8, 8)


def save_with_invalid_utf8(model, path):
    Path(path).write_bytes(model.SerializeToString().replace(b"~~~", b"\xff\xc0\xe2"))
    return path


def make_chain(**pool_attributes):
    """Each node and tensor has one special name. The input and the last node have all of them."""
    names = [COMBINED_NAME, *SPECIAL_NAMES]
    layers = [("Conv", ["w"], {"pads": [1] * 4}), ("Sin", [], {})] * 4
    layers[-1] = ("AveragePool", [], {"kernel_shape": [3, 3], "pads": [1] * 4, **pool_attributes})
    labels = [*SPECIAL_NAMES[:-1], COMBINED_NAME]
    nodes = [
        make_node(op, [names[i], *weights], [names[i + 1]], name=labels[i], **attributes)
        for i, (op, weights, attributes) in enumerate(layers)
    ]
    model = make_model(nodes, {COMBINED_NAME: X}, {"w": make_noise(4, 4, 3, 3) / 6})
    model.graph.name = model.producer_name = COMBINED_NAME
    return model


def prepare_special_name_comparison():
    np.save("x.npy", X)
    np.savez(
        "dump.npz", **run_ort(make_chain(count_include_pad=1), {COMBINED_NAME: X}, all_tensors=True)
    )
    return [
        "compare",
        save_with_invalid_utf8(make_chain(), "m.onnx"),
        "--input",
        "x.npy",
        "--against",
        "dump.npz",
    ]


def assert_no_control_characters(data):
    text = data.decode()
    assert not CONTROLS.findall(text)
    assert not re.findall(r"^\s*FORGED.*", text, re.M)
    return text


class TagCollector(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.names = []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.names.append(tag)


def assert_names_escaped(path):
    text = assert_no_control_characters(path.read_bytes())
    if path.suffix == ".json":
        parse_json(text)
    elif path.suffix == ".py":
        ast.parse(text)
    elif path.suffix == ".xml":
        assert not {"b", "img", "script"} & {e.tag for e in ElementTree.fromstring(text).iter()}
    elif path.suffix == ".html":
        assert [tag for tag in TagCollector(text).names if tag in ("b", "img", "script")] == [
            "script"
        ] * 2
        assert "<!--" not in text
        assert SPECIAL_NAMES[0] in [layer["node"] for layer in read_page_data(path)["layers"]]
    elif path.suffix == ".alls":
        assert "the layer of" in text
        assert all(line.startswith(("#", "post_quantization")) for line in text.splitlines())


REPORTS = "--all --html r.html --junit r.xml"
QUANTIZE = "quantize m.onnx --calib calib.npy"
COMMANDS = [
    (0, "info m.onnx --all"),
    (0, "info m.onnx --all --layout nhwc"),
    (0, "info dump.npz"),
    (0, "run m.onnx --input x.npy -o y.npz --dump deep/er/layers"),
    (0, "run m.onnx --save-input made.npz --dump all.npz"),
    (1, f"compare m.onnx --input x.npy --against dump.npz {REPORTS}"),
    (1, f"compare m.onnx --input x.npy --against dump.npz b=dump.npz {REPORTS} --no-tensor-data"),
    (0, f"compare m.onnx --input x.npy --target int8 --calib calib.npy {REPORTS}"),
    (None, "check m.onnx --target hailo --all --junit r.xml"),
    (None, "check m.onnx --target tidl --deny Sin --all --junit r.xml"),
    (0, "convert m.onnx -o o.onnx --layout nhwc --expose --all --junit r.xml"),
    (0, f"{QUANTIZE} --target int8 --qdq q.onnx {REPORTS}"),
    (
        None,
        f"{QUANTIZE} --target int8 --repair --goal 55dB --max-16bit 100% --script s.alls {REPORTS}",
    ),
    (None, f"{QUANTIZE} --target tidl --repair --goal 55dB --max-16bit 100% --script s.json"),
    (None, "reduce m.onnx --input x.npy --against dump.npz -o deep/er/small"),
    (2, "compare m.onnx --against dump.npz"),
    (2, "compare m.onnx --input wrong.npy --against dump.npz"),
    (2, "compare m.onnx --input x.npy --against wrong.npy"),
    (2, "run m.onnx --input x.npy x.npy"),
    (2, "run m.onnx --input other=x.npy"),
    (2, "run m.onnx --shape 1x2"),
    (2, "run unknown.onnx --input x.npy"),
    (None, "info unknown.onnx --all"),
    (2, "convert m.onnx -o o.onnx --end nothing"),
]


@pytest.mark.parametrize(("status", "command"), COMMANDS)
def test_special_names_are_escaped(status, command):
    prepare_special_name_comparison()
    np.save("calib.npy", make_noise(6, 4, 8, 8))
    np.save("wrong.npy", make_noise(5, 7))
    unknown = make_node(COMBINED_NAME, "x", [COMBINED_NAME], domain=COMBINED_NAME)
    save_with_invalid_utf8(make_model([unknown], {"x": X}), "unknown.onnx")
    Path("deep/er").mkdir(parents=True)
    arguments = [CLI, *command.split(), "--json", "r.json"]
    result = subprocess.run(arguments, capture_output=True, timeout=600)
    assert result.returncode in ((0, 1) if status is None else (status,)), result.stderr
    assert_no_control_characters(result.stdout + result.stderr)
    for path in Path().rglob("*"):
        assert re.fullmatch(r"[\w.-]+", path.name), path
        assert "outside" not in path.name or path.parent.parent == Path("deep/er")
        if path.suffix in (".json", ".xml", ".html", ".alls", ".md", ".py", ".txt"):
            assert_names_escaped(path)


def test_json_preserves_names():
    result = subprocess.run(
        [CLI, *prepare_special_name_comparison(), "--json", "-"], capture_output=True
    )
    layers = parse_json(assert_no_control_characters(result.stdout))["layers"]
    assert [layer["output"] for layer in layers] == [
        n.replace("~", "\ufffd") for n in SPECIAL_NAMES
    ]
