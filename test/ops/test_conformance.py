"""Runs the ONNX node tests that the onnx package generates."""

import sys

import onnx
import pytest

import conformance
from support import CLI, ROOT, run_command

# onnx.reference counts the part of a window beyond the pads; ONNX Runtime does not.
EXPECTED_FAILURES = {
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": "wrong",
}


def is_random(case):
    """ONNX specifies no generator, so the stored draws are no expected values."""
    nodes = conformance.walk_nodes(onnx.load(case / "model.onnx").graph)
    return any(node.op_type.startswith(("Bernoulli", "Random")) for node in nodes)


@pytest.fixture(scope="module")
def case_directory(tmp_path_factory):
    return conformance.generate_node_tests(tmp_path_factory.mktemp("node_tests"))


def test_node_tests_pass_in_scope_and_are_never_wrong_out_of_scope(case_directory):
    cases = [case for case in conformance.find_cases([case_directory]) if not is_random(case)]
    in_scope = set(filter(conformance.is_in_scope, cases))
    results = dict(zip(cases, conformance.run_cases([str(CLI)], cases), strict=True))
    failures = {
        case.name: outcome
        for case, (outcome, _) in results.items()
        if outcome != "passed" and (case in in_scope or outcome != "refused")
    }
    assert len(in_scope) >= 1817
    assert failures == EXPECTED_FAILURES
    for case, (_, message) in results.items():
        if "float6e" in case.name.lower():
            assert "float6e" in message.replace(str(case), ""), case.name


def test_tool_counts_cases_in_directory(case_directory):
    tool = ROOT / "test/tools/conformance.py"
    stdout = run_command(sys.executable, tool, case_directory / "test_relu", "--cli", CLI).stdout
    assert "of 1 in scope: 1 passed" in stdout
