"""The HTML page gives the same next steps as the terminal."""

import numpy as np
import pytest

from converted_cases import quantize_model
from pages import prepare_repair, read_page_data, write_page
from support import make_model, make_node, make_noise, run_next_command, save_model

pytestmark = pytest.mark.html

X = make_noise(1, 3, 8, 8)
WEIGHTS = {"w": make_noise(3, 3, 1, 1)}
FIRST, LAST = make_node("Conv", "x w", "c"), make_node("Conv", "a w", "y")
MODEL = make_model([FIRST, make_node("Add", "c x", "a"), LAST], {"x": X}, WEIGHTS)


def test_reduction_of_a_converted_file_runs_as_shown(browser):
    fault = [make_node("Add", "c x", "s"), make_node("Transpose", "s", "a", perm=[0, 1, 3, 2])]
    converted = save_model(make_model([FIRST, *fault, LAST], {"x": X}, WEIGHTS), "converted.onnx")
    page = browser.open(write_page(["compare", save_model(MODEL), "--against", converted]))
    assert page.get_text("#next .command").startswith("nnparity reduce")
    run_next_command(f"Next: {page.get_text('#next .command')}", status=0)


def test_calibration_is_tested_on_a_real_sample_and_then_repaired(browser):
    arguments = ["compare", save_model(MODEL), "--against", quantize_model(MODEL, {"x": X})]
    assert "does not test the calibration" in browser.open(write_page(arguments)).get_text("#next")
    np.save("x.npy", 20 * X)
    page = browser.open(write_page(arguments, "--input", "x.npy"))
    assert "--repair" in page.get_text("#next .command")


def test_repair_describes_the_written_model(browser):
    path = write_page(prepare_repair(), "-o", "out.onnx")
    page = browser.open(path)
    assert page.get_text("h1").startswith("The equivalent model meets its goal")
    sqnr_db = read_page_data(path)["repair"]["equivalent_model"]["sqnr_db"]
    assert f"→ {sqnr_db:.1f} dB" in page.get_text("#cost")
    assert "the model from -o" in page.get_text("#next")
