"""Tests that optimizations keep results: Winograd, fusion, single runs and chunked reads."""

from pathlib import Path

import numpy as np
import pytest

from support import (
    assert_matches_ort,
    get_error_message,
    make_model,
    make_node,
    make_noise,
    make_single_node_model,
    run_compare,
    run_json_report,
    run_ort,
    save_inputs,
    save_model,
)

CHANNELS, SIDE = 16, 32  # enough for Winograd
CONV = make_node("Conv", "x w", "c", pads=[1] * 4)
KERNELS = make_noise(CHANNELS, CHANNELS, 3, 3) / 12


def make_image():
    return make_noise(1, CHANNELS, SIDE, SIDE)


def zero_center(x):
    x[:, :, 5:22, 6:27] = 0
    return x


def assert_verdict_matches(model, feed):
    for all_tensors in (False, True):
        assert (
            run_compare(model, feed, run_ort(model, feed, all_tensors=all_tensors))["verdict"]
            == "match"
        )


@pytest.mark.parametrize("weight", [1, 1 / 9])
def test_partial_convolution_preserves_exact_zeros(weight):
    x = {"x": zero_center(np.ones_like(make_image()))}
    weights = {"w": np.full_like(KERNELS, weight), "zero": np.float32(0)}
    model = make_model([CONV, make_node("Equal", "c zero", "y")], x, weights)
    assert_matches_ort(model, x)
    assert_verdict_matches(model, x)


def test_zero_regions_stay_zero_after_normalization():
    x = {"x": zero_center(make_image())}
    nodes = [
        CONV,
        make_node("ReduceL2", "c", "norm", axes=[1]),
        make_node("Max", "norm tiny", "divisor"),
        make_node("Div", "c divisor", "y"),
    ]
    model = make_model(nodes, x, {"w": KERNELS, "tiny": np.float32(1e-12)})
    assert_verdict_matches(model, x)
    assert_matches_ort(model, x)


@pytest.mark.parametrize("mask", [-1e4, -1e9, -1e30])
def test_masked_pixel_affects_only_its_windows(mask):
    x = {"x": np.abs(make_image())}
    x["x"][:, :, 9::10, 9::10] = mask
    model = make_model([CONV, make_node("Relu", "c", "y")], x, {"w": np.abs(KERNELS)})
    assert_verdict_matches(model, x)
    assert_matches_ort(model, x)


@pytest.mark.parametrize("kind", ["inputs", "outputs", "offset"])
def test_wide_channel_ranges_match(kind):
    scales = np.float32(np.logspace(-4, 4, CHANNELS))[:, None, None]
    x, w = {
        "inputs": (make_image() * scales, KERNELS / scales),
        "outputs": (make_image(), KERNELS * scales[:, None]),
        "offset": (make_image() + 3000, KERNELS - KERNELS.mean((2, 3), keepdims=True)),
    }[kind]
    model = make_model([make_node("Conv", "x w", "y")], {"x": x}, {"w": w})
    assert_verdict_matches(model, {"x": x})


def test_constant_region_preserves_ties():
    x = {"x": make_image()}
    x["x"][:, :, 5:22, 6:27] = make_noise(CHANNELS, 1, 1)
    pool = make_node("MaxPool", "c", "peaks", kernel_shape=[3, 3], pads=[1] * 4)
    nodes = [
        CONV,
        pool,
        make_node("Equal", "c peaks", "e"),
        make_node("Cast", "e", "f", to=1),
        make_node("Mul", "c f", "y"),
    ]
    model = make_model(nodes, x, {"w": KERNELS})
    assert_matches_ort(model, x)
    assert_verdict_matches(model, x)


def test_tie_broken_by_one_ulp_does_not_diverge():
    x = {"x": np.ones(64, np.float32), "boxes": make_noise(64, 4)}
    nodes = [
        make_node("Sigmoid", "x", "scores"),
        make_node("TopK", "scores k", "top chosen"),
        make_node("Gather", "boxes chosen", "y"),
    ]
    model = make_model(nodes, x, {"k": np.int64([8])}, outputs=["y"])
    scores = run_ort(model, x, all_tensors=True)["scores"]
    scores[-8:] = np.nextafter(scores[-8:], 1)
    report = run_compare(model, x, {"scores": scores, "y": x["boxes"][-8:]})
    assert report["verdict"] != "diverged"
    assert any("flipped a selection" in warning for warning in report["warnings"])


def test_a_binary_layer_sums_to_exactly_zero():
    x = {"x": np.sign(make_image())}
    model = make_model([CONV, make_node("Sign", "c", "y")], x, {"w": np.sign(KERNELS)})
    assert_matches_ort(model, x)
    assert_verdict_matches(model, x)


@pytest.mark.parametrize("threads", [1, 3, 7])
def test_parallel_checksum_detects_corruption_in_each_chunk(threads):
    x = {"x": make_noise(1, 300_001)}
    command = [
        "compare",
        save_model(make_single_node_model("Neg", x)),
        *save_inputs(x),
        "--threads",
        threads,
    ]
    np.savez("dump.npz", y=-x["x"])
    assert run_json_report(*command, "--against", "dump.npz")["verdict"] == "match"
    content = Path("dump.npz").read_bytes()
    for offset in range(1000, len(content), 239_700):
        Path("dump.npz").write_bytes(
            content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :]
        )
        assert "corrupt" in get_error_message(*command, "--against", "dump.npz")


def prepare_stacked_compare(x):
    np.save("x.npy", x)
    return [
        "compare",
        save_model(make_single_node_model("Neg", {"x": x[:1]})),
        "--input",
        "x.npy",
        "--against",
    ]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">f8"])
def test_stacked_samples_are_read_at_correct_offsets(dtype, order):
    x = make_noise(3, 5, 7)
    y = np.array(-x, dtype, order=order)
    y[1, 2, 3] += 1
    np.save("y.npy", y)
    np.savez("stored.npz", y=y)
    np.savez_compressed("compressed.npz", y=y)
    for path in ("y.npy", "stored.npz", "compressed.npz"):
        samples = run_json_report(*prepare_stacked_compare(x), path)["samples"]
        assert [sample["verdict"] for sample in samples] == ["match", "diverged", "match"]


def test_corrupt_last_stacked_sample_is_rejected():
    x = make_noise(3, 5, 7)
    np.savez("dump.npz", y=-x)
    path = Path("dump.npz")
    path.write_bytes(path.read_bytes().replace((-x[2]).tobytes(), x[2].tobytes()))
    assert "corrupt" in get_error_message(*prepare_stacked_compare(x), path)


def generate_fusible_graph(seed):
    """Generates convolutions and fusible nodes with randomly shared tensors."""
    rng = np.random.default_rng(seed)
    names, nodes = ["x", "row"], []
    weights = {"low": np.float32(-0.5), "row": make_noise(1, 4, 1, 6)}

    def add_node(op, *inputs, **attributes):
        names.append(f"t{len(nodes)}")
        nodes.append(make_node(op, list(inputs), [names[-1]], **attributes))
        return names[-1]

    def choose_tensor():
        return str(rng.choice(names))

    last = "x"
    for block in range(12):
        group = int(rng.choice([1, 2, 4]))
        weights[f"w{block}"] = make_noise(4, 4 // group, 3, 3, seed=block) / 6
        source = last if rng.integers(3) else "x"
        op = str(rng.choice(["Conv", "ConvTranspose"]))
        last = add_node(op, source, f"w{block}", pads=[1] * 4, group=group)
        for step in rng.integers(7, size=rng.integers(4)):
            if step < 2:
                last = add_node("Add", *rng.permutation([last, choose_tensor()]))
            elif step == 2:
                last = add_node("Add", last, last)
            elif step == 3:
                last = add_node("Mul", *rng.permutation([last, add_node("Sigmoid", last)]))
            elif step == 4:
                last = add_node("Clip", last, "low", str(rng.choice(["high", ""])))
            else:
                last = add_node(
                    str(rng.choice(["Relu", "LeakyRelu", "Tanh", "Erf", "Neg", "HardSwish"])), last
                )
    consumed = {name for n in nodes for name in n.input}
    outputs = [name for name in names[2:] if name not in consumed or rng.integers(8) == 0]
    feed = {"x": make_noise(2, 4, 5, 6), "high": np.array(0.7, np.float32)}
    return make_model(nodes, feed, weights, outputs=outputs), feed


@pytest.mark.parametrize("seed", range(20))
def test_fused_graphs_match_onnx_runtime(seed):
    assert_matches_ort(*generate_fusible_graph(seed))


@pytest.mark.parametrize("bias_scale", [0.1, 3])
@pytest.mark.parametrize("short", ["w", "wb", "wx", "wbx"])
def test_fp16_operands_are_detected_after_long_region(short, bias_scale):
    names = ["x", *(f"t{i}" for i in range(20))]
    nodes, weights = [], {}
    for i in range(20):
        nodes += [make_node("Conv", f"{names[i]} w{i} b{i}", f"c{i}")]
        nodes += [make_node("LeakyRelu", f"c{i}", names[i + 1], alpha=0.8)]
        weights |= {
            f"w{i}": make_noise(8, 8, 1, 1, seed=i) / 2.5,
            f"b{i}": bias_scale * make_noise(8, seed=i),
        }
    x = {"x": make_noise(1, 8, 24, 24)}

    def round_to_fp16(tensors):
        return {k: np.float32(np.float16(v)) if k[0] in short else v for k, v in tensors.items()}

    dump = run_ort(make_model(nodes, x, round_to_fp16(weights)), round_to_fp16(x))
    assert run_compare(make_model(nodes, x, weights), x, dump)["verdict"] == "noise"
