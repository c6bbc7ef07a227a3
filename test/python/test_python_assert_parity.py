"""Tests that assert_parity() fails whenever the CLI does, and on unchecked samples."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import nnparity
import support
from support import make_model, make_node, make_noise, run_ort, save_model, save_tensors

NODES = [make_node("Conv", "x w", "c"), make_node("Relu", "c", "y")]
INPUTS = [make_noise(1, 3, 8, 8, seed=seed) for seed in range(3)]
MODEL = make_model(NODES, {"x": INPUTS[0]}, {"w": make_noise(4, 3, 3, 3)})
LAYERS = [run_ort(MODEL, {"x": x}, all_tensors=True) for x in INPUTS]
Y = LAYERS[0]["y"]


def get_compare_status(*options):
    return support.run_cli("compare", save_model(MODEL), *options, status=None).returncode


def passes_assertion(*arguments, **options):
    try:
        nnparity.assert_parity(MODEL, *arguments, **options)
    except (AssertionError, nnparity.InvalidArgumentError):
        return False
    return True


@pytest.mark.parametrize("wrap", [lambda y: y, lambda y: (y,), lambda y: {"y": y}])
@pytest.mark.parametrize("labels", [("parsed", "device"), ("fp32", "int8"), ("first", "second")])
@pytest.mark.parametrize(("second", "status"), [(Y, 0), (-Y, 1), (Y[..., ::-1], 1)])
def test_stages_agree_with_the_command(wrap, labels, second, status):
    np.save("x.npy", INPUTS[0])
    stages = dict(zip(labels, (Y, second), strict=True))
    arguments = [f"{label}={save_tensors({'y': y}, f'{label}.npz')}" for label, y in stages.items()]
    assert get_compare_status("--input", "x.npy", "--against", *arguments) == status
    against = {label: wrap(y) for label, y in stages.items()}
    assert passes_assertion(INPUTS[0], against) == (status == 0)


def test_stage_that_skips_last_layer_is_not_paired_with_intermediate_tensor():
    against = {"parsed": Y, "device": LAYERS[0]["c"]}
    assert not passes_assertion(INPUTS[0], against, allow_unchecked=True)


@pytest.mark.parametrize("index", range(3))
@pytest.mark.parametrize("is_distributed", [False, True])
def test_sample_that_lacks_an_output_needs_allow_unchecked(index, is_distributed):
    dumps = [{"c": dump["c"]} if i == index else dump for i, dump in enumerate(LAYERS)]
    with ThreadPoolExecutor(1) as executor:
        options = {"executor": executor} if is_distributed else {}
        assert passes_assertion(INPUTS, LAYERS, **options)
        assert not passes_assertion(INPUTS, dumps, **options)
        assert passes_assertion(INPUTS, dumps, allow_unchecked=True, **options)


def test_last_stage_that_lacks_an_output_needs_allow_unchecked():
    partial_dump = {"c": LAYERS[0]["c"]}
    assert passes_assertion(INPUTS[0], {"parsed": partial_dump, "device": LAYERS[0]})
    against = {"parsed": LAYERS[0], "device": partial_dump}
    assert not passes_assertion(INPUTS[0], against)
    assert passes_assertion(INPUTS[0], against, allow_unchecked=True)


@pytest.mark.parametrize(
    ("input_names", "wrong_dump", "status"),
    [(["x", "x_1", ".x"], None, 0), (["x", "x_1", ".x"], ".x", 1), (["x", "x_1"], None, 2)],
)
def test_directories_agree_with_the_command(input_names, wrong_dump, status):
    Path("in").mkdir()
    Path("out").mkdir()
    for name, x in zip(input_names, INPUTS, strict=False):
        np.save(f"in/{name}.npy", x)
    for name, dump in zip(["x", "x_1", ".x"], LAYERS, strict=True):
        np.savez(f"out/{name}.npz", y=-dump["y"] if name == wrong_dump else dump["y"])
    assert get_compare_status("--input", "in", "--against", "out") == status
    assert passes_assertion("in", "out", allow_unchecked=True) == (status == 0)


@pytest.mark.parametrize("repair", [False, True])
@pytest.mark.parametrize("collect", [list, iter])
def test_quantize_evaluates_every_input(collect, repair):
    samples = [make_noise(1, 3, 8, 8, seed=seed) for seed in range(64)]
    options = {"backend": "int8", **({"repair": True, "goal_db": 15} if repair else {})}
    assert nnparity.quantize(MODEL, samples, inputs=collect(samples), **options).ok
    broken = [*samples[:-1], 100 * samples[-1]]
    assert not nnparity.quantize(MODEL, samples, inputs=collect(broken), **options).ok


def test_check_fails_on_an_unknown_operator():
    model = make_model([make_node("Odd", "x", "y", domain="acme")], {"x": INPUTS[0]})
    assert not nnparity.check(model, "static-shapes").ok
