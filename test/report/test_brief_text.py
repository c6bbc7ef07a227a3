"""The default text has the verdict, cause, cost and next command; --all has the rest."""

import re
from pathlib import Path

import numpy as np
import pytest

from lane_network import FEED, OUT, UP, make_target_dump
from pages import (
    prepare_compare,
    prepare_multiple_samples,
    prepare_repair,
    prepare_unexplained_fault,
)
from support import CASES, make_noise, run_cli, run_next_command


def test_proven_fault_is_stated_in_order():
    arguments = prepare_compare(make_target_dump(UP))
    lines = run_cli(*arguments, status=1).stdout.splitlines()
    first_words = [line.split()[0] for line in lines]
    assert first_words == ["DIVERGED", "Proven:", "Replayed", "Output", "Next:"]
    expected, actual = make_target_dump()[OUT], make_target_dump(UP)[OUT]
    sqnr = 20 * np.log10(np.linalg.norm(expected) / np.linalg.norm(actual - expected))
    assert lines[3].endswith(f"SQNR {sqnr:.1f} dB.")
    full_text = run_cli(*arguments, "--all", status=1).stdout
    for detail in ("This fault alone", "Precision: ", "Paired "):
        assert detail in full_text


def test_fault_without_a_rewrite_suggests_a_working_reduction():
    arguments = prepare_unexplained_fault()
    Path("bug").write_text("the user's own")
    run_next_command(run_cli(*arguments, "--html=r.html", "--all", status=1).stdout, status=0)
    assert Path("bug-2/model.onnx").exists()


def test_data_set_gets_no_command_that_reduce_would_reject():
    arguments = [*prepare_multiple_samples(), "--budget=0"]
    np.save("stack.npy", np.concatenate([np.load(f"inputs/{i}.npy") for i in range(3)]))
    arguments[arguments.index("inputs")] = "stack.npy"
    output = run_cli(*arguments, status=1).stdout
    assert "Next:" not in output
    assert "the reduce command on one --input" in output


@pytest.mark.parametrize("tensor_name", [OUT, "image"])
def test_fault_that_is_not_located_in_a_layer_suggests_no_bug_report(tensor_name):
    tensors = make_target_dump() | FEED
    dump = {OUT: tensors[OUT], tensor_name: make_noise(*tensors[tensor_name].shape, seed=5)}
    output = run_cli(*prepare_compare(dump), "--budget=0", status=1).stdout
    assert "reduce" not in output
    assert "make sure that the target got the same input" in output


def test_failed_quantization_suggests_a_working_repair():
    arguments = prepare_repair()
    arguments = arguments[: arguments.index("--repair")]
    output = run_cli(*arguments, "--min-agreement=100%", "--html=r.html", status=1).stdout
    run_next_command(output, status=None)
    assert Path("repaired.onnx").exists()
    assert Path("adjusted.onnx").exists()


def test_repair_states_its_result_first():
    output = run_cli(*prepare_repair()).stdout
    assert output.startswith("Repair: the goal of 15 dB is met")
    assert "not needed" not in output
    full_text = run_cli(*prepare_repair(), "--all").stdout
    assert "not needed" in full_text
    assert "Before the repair:\nNOISE" in full_text


def test_check_lists_errors_first_with_one_node_for_each_rule():
    arguments = ["check", CASES / "tile_insseg.onnx", "--target", "hailo"]
    brief_text = run_cli(*arguments, status=1).stdout
    severities = re.findall(r"^  (error|warning|note): ", brief_text, re.M)
    assert severities == sorted(severities, key=["error", "warning", "note"].index)
    assert len(set(severities)) == 3
    full_text = run_cli(*arguments, "--all", status=1).stdout
    assert full_text.count("      evidence: ") == len(severities)
    assert "      evidence: " not in brief_text
    assert brief_text.count("is data-dependent") == 1 < full_text.count("is data-dependent")
