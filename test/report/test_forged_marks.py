"""User text that contains the bytes of a redaction mark neither leaks nor changes a message."""

import os
from pathlib import Path

import numpy as np
import pytest

from support import get_error_message, make_model, make_node, make_noise, run_cli, save_model

X = make_noise(1, 3, 4, 4)
MARK = b"\xfd\xf9"


@pytest.mark.parametrize("code", [b".", b"|", b"1"])
def test_mark_in_a_directory_name_does_not_reveal_it(code):
    directory = Path(os.fsdecode(b"a" + MARK + code + b"SECRET"))
    directory.mkdir()
    Path("dumps").mkdir()
    for name in "first", "second":
        np.save(directory / name, X)
        np.savez(f"dumps/{name}.npz", y=-X)
    model = save_model(make_model([make_node("Neg", "x", "y")], {"x": X}))
    run_cli("compare", model, "-i", directory, "--against", "dumps", "--html", "report.html")
    page = Path("report.html").read_text()
    assert "second.npy" in page
    assert "SECRET" not in page


@pytest.mark.parametrize("noun", ["node", "tensor"])
def test_mark_in_a_name_is_rejected(noun):
    name = "AA@@|BB"
    nodes = [make_node("Neg", "x", name), make_node("Neg", name, "y")]
    if noun == "node":
        nodes = [make_node("Neg", "x", "y")]
    nodes[0].name = name
    content = make_model(nodes, {"x": X}).SerializeToString()
    Path("model.onnx").write_bytes(content.replace(b"@@", MARK))
    assert "reserved bytes FD F9" in " ".join(get_error_message("info", "model.onnx").split())
