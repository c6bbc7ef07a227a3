"""Tests that `check` reports a node that it cannot analyze as an error."""

from xml.etree import ElementTree

import onnx
import pytest

from support import parse_json, run_cli, save_model

HEADER = '<ir_version: 10, opset_import: ["" : {}, "acme" : 1]>\n'
SIGNATURE = "net (float[1,3,4,4] x, bool flag) => (float[a,b,c,d] y)"
BRANCH = "{0}_branch = {0}_body () => (float[1,3,4,4] {0}_y) {{ {0}_y = {1} (x) }}"
FUNCTION = '<domain: "acme", opset_import: ["" : 17, "acme" : 1]> Block (p) => (q) {{ q = {} (p) }}'


def make_if(op_type):
    return f"y = If (flag) <{BRANCH.format('then', 'Relu')}, {BRANCH.format('else', op_type)}>"


CASES = {
    "unknown operator": (17, "y = acme.Odd (x)", ""),
    "newer opset": (999, "y = Relu (x)", ""),
    "unknown rank": (17, "i = Cast <to = 7> (x) u = Unique (i) y = Reshape (x, u)", ""),
    "subgraph": (17, make_if("Neg"), ""),
    "unknown operator in a subgraph": (17, make_if("acme.Odd"), ""),
    "unknown operator in a function": (17, "y = acme.Block (x)", FUNCTION.format("acme.Odd")),
}
PROFILE = """format = 1
name = permissive
[no-tile]
severity = error
kind = unsupported
operators = Tile
message = no Tile
evidence = a test
"""


def save_case(opset, body, functions):
    with open("permissive.profile", "w") as file:
        file.write(PROFILE)
    text = f"{HEADER.format(opset)}{SIGNATURE} {{ {body} }}\n{functions}"
    return save_model(onnx.parser.parse_model(text))


@pytest.mark.parametrize("case", CASES)
def test_unanalyzed_node_is_an_error_in_every_report(case):
    command = ["check", save_case(*CASES[case]), "--target", "permissive.profile"]
    assert "error: unanalyzed-node" in run_cli(*command, "--junit", "r.xml", status=1).stdout
    (finding,) = parse_json(run_cli(*command, "--json", "-", status=1).stdout)["findings"]
    assert (finding["kind"], finding["severity"], finding["output"]) == ("unanalyzed", "error", "y")
    failed = [test.get("name") for test in ElementTree.parse("r.xml").iterfind(".//*[failure]")]
    assert "unanalyzed-node" in failed


def test_analyzed_model_has_no_error():
    run_cli("check", save_case(17, "y = Relu (x)", ""), "--target", "permissive.profile")


def test_rule_applies_inside_function():
    function = FUNCTION.replace("(p) }}", "(p, r) }}").format("Tile")
    function = function.replace("{ q", "{ r = Constant <value_ints = [1,1,1,2]> () q")
    model = save_case(17, "y = acme.Block (x)", function)
    run_cli("check", model, "--target", "permissive.profile", status=1)


@pytest.mark.parametrize("case", ["unknown operator", "subgraph"])
def test_convert_counts_unanalyzed_node_as_remaining_error(case):
    options = ["--target", "permissive.profile", "--unchecked", "-o", "new.onnx"]
    result = run_cli("convert", save_case(*CASES[case]), *options, status=1)
    assert "[unanalyzed-node]" in result.stdout
    assert "1 rule violation remains" in result.stderr
