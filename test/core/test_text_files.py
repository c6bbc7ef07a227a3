"""Tests encodings, line terminators and separators: the same result, or a specific error."""

from pathlib import Path

import pytest

from lane_network import FEED, MODEL, OUT, POOL, UP, make_target_dump
from support import (
    get_error_message,
    run_cli,
    run_compare,
    run_json_report,
    save_inputs,
    save_model,
    save_tensors,
)
from vendors import encode_hailo_network, write_file, write_rknn, write_tidl

TENSORS = {name: array for name, array in make_target_dump(UP).items() if name in (POOL, UP, OUT)}
DIRECTORY = "my files (2)/"
PROFILE = """format = 1
name = my board
[no-resize]
severity = warning
kind = wrong-values
operators = Resize
message = it goes wrong
evidence = our board
"""


def make_compare_arguments(*options):
    return ["compare", save_model(MODEL), *save_inputs(FEED), "--against", *options]


def prepare_name_map():
    save_tensors({f"t {i}": array for i, array in enumerate(TENSORS.values())}, "d.npz")
    rows = "".join(f"t {i},{name}\n" for i, name in enumerate(TENSORS))
    path = write_file(DIRECTORY + "name map.csv", rows)
    return path, make_compare_arguments("d.npz", "--names", path)


def prepare_profile():
    path = write_file(DIRECTORY + "my board.profile", PROFILE)
    return path, ["check", save_model(MODEL), "--target", path]


def prepare_layer_info():
    return write_tidl(DIRECTORY, TENSORS), ["info", DIRECTORY]


def prepare_rknn_table():
    return write_rknn(DIRECTORY, {"simulator": TENSORS}), ["info", DIRECTORY]


def prepare_hailo_network():
    save_tensors({"net/resize1": TENSORS[UP].transpose(0, 2, 3, 1)}, "d.npz")
    path = write_file(
        DIRECTORY + "my net.hn", encode_hailo_network({"resize1": ("resize", [], ["up/Resize"])})
    )
    return path, make_compare_arguments("d.npz", "--sidecar", path)


def replace_newlines(terminator):
    return lambda text: text.replace("\n", terminator)


def replace_separator(separator, old=" "):
    return lambda text: text.replace(" \n", "\n").replace(old, separator)


def add_title(text):
    return "Exported by Ann, 3 March\n" + text


def encode_utf16(text):
    return text.replace("\n", "\r\n").encode("utf-16")


EQUIVALENT_VARIANTS = [
    replace_newlines("\r\n"),
    replace_newlines("\r"),
    lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    lambda text: "\n \n" + text.replace("\n", " \t\n\n"),
    str.rstrip,
]
# For each file kind: further equivalent variants, and invalid variants with their messages.
KINDS = {
    prepare_name_map: (
        [encode_utf16, add_title, *(replace_separator(s, ",") for s in (";", "\t", " | ", " -> "))],
        {},
    ),
    prepare_profile: (
        [encode_utf16, replace_separator("\xa0")],
        {add_title: "line 1: expected 'format = 1'", replace_separator(":", " ="): "KEY = VALUE"},
    ),
    prepare_layer_info: (
        [encode_utf16, add_title, replace_separator("\t")],
        {
            replace_separator(","): "separated by whitespace",
            replace_separator(";"): "separated by whitespace",
            lambda text: text.replace("5 2 ", "5;2;"): "the first starts with '5;2;",
        },
    ),
    prepare_rknn_table: (
        [encode_utf16, add_title, replace_separator("\t")],
        {replace_separator(","): "separated by whitespace"},
    ),
    prepare_hailo_network: ([], {encode_utf16: "UTF-16", add_title: "line 1 is not JSON"}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_text_file_variants(kind):
    path, command = kind()
    text, expected = path.read_text(), run_json_report(*command)
    assert UP in str(expected)
    equivalent, invalid = KINDS[kind]
    for change in [*EQUIVALENT_VARIANTS, *equivalent]:
        write_file(path, change(text))
        assert run_json_report(*command) == expected, change(text)
    for change, phrase in invalid.items():
        write_file(path, change(text))
        message = run_cli(*command, status=None).stderr
        assert path.name in message
        assert phrase in message


def test_fix_accepts_report_with_bom_and_crlf():
    run_compare(MODEL, FEED, make_target_dump(UP))
    run_cli(*make_compare_arguments("dump.npz", "--json", "r.json"), status=1)
    command = ["convert", "model.onnx", "-o", "fixed.onnx", "--fix", "r.json"]
    run_cli(*command)
    text, expected = Path("r.json").read_text(), Path("fixed.onnx").read_bytes()
    write_file("r.json", "\ufeff" + text.replace("\n", "\r\n"))
    run_cli(*command)
    assert Path("fixed.onnx").read_bytes() == expected
    write_file("r.json", encode_utf16(text))
    assert "UTF-16" in get_error_message(*command)
