"""Tests recurrent and attention operators on cases that the ONNX node tests do not cover."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from support import (
    assert_all_close,
    assert_close,
    assert_matches_ort,
    get_error_message,
    make_model,
    make_node,
    make_noise,
    run_nnparity,
    run_ort,
    save_inputs,
    save_model,
)

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
MICROSOFT = {"domain": "com.microsoft"}


def make_case(op, inputs, outputs="y", opset=23, **attributes):
    """Return a model and its feed. None omits an input."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    feed = {name: x for name, x in zip(names, inputs, strict=True) if name}
    return make_model([make_node(op, names, outputs, **attributes)], feed, opset=opset), feed


def make_int32(*values):
    return np.array(values, np.int32)


def make_recurrent_inputs(op, direction_count=2, lengths=(5, 2, 0)):
    width = 4 * GATES[op]
    inputs = [
        make_noise(5, 3, 6),
        make_noise(direction_count, width, 6) / 2,
        make_noise(direction_count, width, 4) / 2,
    ]
    inputs += [
        make_noise(direction_count, 2 * width),
        make_int32(*lengths),
        make_noise(direction_count, 3, 4),
    ]
    return inputs + (
        [make_noise(direction_count, 3, 4, seed=1), make_noise(direction_count, 12)]
        if op == "LSTM"
        else []
    )


def make_recurrent_case(op, inputs=None, direction="bidirectional", opset=14, **attributes):
    inputs = inputs or make_recurrent_inputs(op, 2 if direction == "bidirectional" else 1)
    outputs = "y h c" if op == "LSTM" else "y h"
    return make_case(op, inputs, outputs, opset, hidden_size=4, direction=direction, **attributes)


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("RNN", {"clip": 0.7, "opset": 7}),
        ("RNN", {"activations": ["Softsign", "Softplus"]}),
        (
            "RNN",
            {
                "activations": ["Relu", "Affine"],
                "activation_alpha": [0.3, 0.7],
                "activation_beta": [0.1, 0.9],
            },
        ),
        ("GRU", {"clip": 0.7}),
        ("GRU", {"linear_before_reset": 1, "direction": "reverse"}),
        ("LSTM", {}),
        ("LSTM", {"clip": 0.5}),
        ("LSTM", {"input_forget": 1, "direction": "reverse", "opset": 7}),
        (
            "LSTM",
            {
                "activations": ["HardSigmoid", "LeakyRelu", "Tanh", "Sigmoid", "ScaledTanh", "Elu"],
                "activation_alpha": [0.3, 0.1, 0.8, 0.6],
                "activation_beta": [0.4, 1.5],
            },
        ),
    ],
)
def test_recurrent_layers_match_onnx_runtime(op, attributes):
    assert_matches_ort(*make_recurrent_case(op, **attributes))


@pytest.mark.parametrize("op", GATES)
def test_batch_first_float64_matches_transposed_layer(op):
    expected = run_ort(*make_recurrent_case(op))
    inputs = [x.astype(np.float64) if x.ndim > 1 else x for x in make_recurrent_inputs(op)]
    inputs = [x.swapaxes(0, 1) if i in (0, 5, 6) else x for i, x in enumerate(inputs)]
    for name, actual in run_nnparity(*make_recurrent_case(op, inputs, layout=1)).items():
        assert_close(actual, np.moveaxis(expected[name], -2, 0).astype(np.float64), name)


def test_clip_bounds_an_lstms_gates_but_not_its_cell():
    """The specification is ambiguous here; this is ONNX Runtime's behavior."""
    zeros, cell = np.zeros((1, 4, 1), np.float32), np.full((1, 1, 1), 8, np.float32)
    inputs = [cell, zeros, zeros, None, None, None, cell]
    actual = run_nnparity(*make_case("LSTM", inputs, ["", "h", "c"], hidden_size=1, clip=0.5))
    assert (actual["h"].item(), actual["c"].item()) == pytest.approx((np.tanh(4) / 2, 4))


Q, K, V = make_noise(2, 4, 3, 8), make_noise(2, 2, 5, 8), make_noise(2, 2, 5, 6)


def compute_attention(bias):
    weights = np.exp(Q @ K.repeat(2, 1).swapaxes(2, 3) / np.float32(8**0.5) + bias)
    return (weights / weights.sum(-1, keepdims=True) @ V.repeat(2, 1)).astype(np.float32)


@pytest.mark.parametrize("shape", [(), (5,), (3, 1), (2, 1, 1, 5), (4, 3, 5)])
def test_attention_masks_broadcast(shape):
    mask = np.asarray(make_noise(*shape))
    assert_close(
        run_nnparity(*make_case("Attention", [Q, K, V, mask]))["y"], compute_attention(mask)
    )


def test_short_bool_mask_is_combined_with_causal_mask():
    mask = np.array([[True, False], [True, False], [True, True]])
    is_visible = np.pad(mask, ((0, 0), (0, 3))) & np.tri(3, 5, dtype=bool)
    actual = run_nnparity(*make_case("Attention", [Q, K, V, mask], opset=24, is_causal=1))
    assert_close(actual["y"], compute_attention(np.where(is_visible, 0, -np.inf)))


def test_scores_of_mode_0_come_before_the_softcap():
    actual = run_nnparity(
        *make_case("Attention", [Q, K, V], ["y", "", "", "s"], softcap=0.5, scale=1.0)
    )
    assert_close(actual["s"], Q @ K.repeat(2, 1).swapaxes(2, 3))


def test_attention_keeps_doubles_and_takes_an_empty_past():
    q, k, v = (x.astype(np.float64) for x in (Q, K, V))
    model, feed = make_case(
        "Attention", [q, k, v, None, k[:, :, :0], v[:, :, :0]], "y k v", is_causal=1
    )
    expected = dict(zip("ykv", ReferenceEvaluator(model).run(None, feed), strict=True))
    assert_all_close(run_nnparity(model, feed), expected, relative=1e-12, absolute=0)


X, WEIGHTS, BIAS = make_noise(2, 3, 8), make_noise(8, 24) / 2, make_noise(24)
KEYS, VALUES, CACHE = make_noise(2, 5, 8), make_noise(2, 5, 8, seed=1), make_noise(2, 2, 2, 5, 4)
KEY_MASK = make_int32([1, 1, 0, 1, 0], [0, 1, 1, 1, 1])


@pytest.mark.parametrize(
    ("op", "inputs", "outputs", "attributes"),
    [
        ("Attention", [X, WEIGHTS, BIAS, make_int32(3, 1)], "y", {"mask_filter_value": -2.0}),
        ("Attention", [X, WEIGHTS, BIAS, make_int32(3, 2, 1, 0)], "y", {"scale": 0.3}),
        ("Attention", [X, WEIGHTS, BIAS, KEY_MASK[:, :3]], "y", {"qkv_hidden_sizes": [6, 6, 12]}),
        ("Attention", [X, WEIGHTS, BIAS, None, None, make_noise(1, 2, 3, 3)], "y", {}),
        ("Attention", [X, WEIGHTS, BIAS, None, CACHE], "y present", {"unidirectional": 1}),
        ("MultiHeadAttention", [X, KEYS, VALUES, BIAS, KEY_MASK, make_noise(2, 1, 3, 5)], "y", {}),
        (
            "MultiHeadAttention",
            [X, KEYS, VALUES, None, np.int32(make_noise(2, 3, 5) > -1)],
            "y",
            {},
        ),
        ("MultiHeadAttention", [X, *CACHE, BIAS, make_int32(4, 2)], "y", {}),
        (
            "MultiHeadAttention",
            [X, -X, X, BIAS, None, None, *CACHE],
            "y k v",
            {"unidirectional": 1},
        ),
    ],
)
def test_fused_attention_matches_onnx_runtime(op, inputs, outputs, attributes):
    assert_matches_ort(*make_case(op, inputs, outputs, num_heads=2, **MICROSOFT, **attributes))


IDS = make_int32([4, 0, 2], [1, 1, 3])
TABLES = [
    make_noise(5, 8),
    make_noise(6, 8),
    make_noise(2, 8),
    make_noise(8),
    make_noise(8, seed=1),
]


@pytest.mark.parametrize(
    ("inputs", "outputs"),
    [
        ([IDS, IDS % 2, *TABLES, KEY_MASK[:, :3]], "y lengths"),
        ([IDS, None, *TABLES[:2], None, *TABLES[3:], None, make_int32([5, 3, 0])], "y lengths sum"),
    ],
)
def test_embedding_matches_onnx_runtime(inputs, outputs):
    assert_matches_ort(*make_case("EmbedLayerNormalization", inputs, outputs, **MICROSOFT))


def test_rotary_embedding_shares_positions_among_samples():
    angles, positions = make_noise(7, 2), np.array([[6, 0, 3]])
    inputs = [Q, np.cos(angles), np.sin(angles)]
    actual = run_nnparity(
        *make_case("RotaryEmbedding", [*inputs, positions], rotary_embedding_dim=4)
    )
    repeated = make_case(
        "RotaryEmbedding", [*inputs, positions.repeat(2, 0)], rotary_embedding_dim=4
    )
    assert_all_close(actual, run_ort(*repeated))


def test_states_pass_through_sequences_without_tokens():
    state, empty = make_noise(2, 2, 4, 4), X[:, :0]
    heads = {"q_num_heads": 2, "kv_num_heads": 2, "update_rule": "linear"}
    actual = run_nnparity(
        *make_case("LinearAttention", [empty, empty, empty, state], "y s", 27, **heads)
    )
    assert_all_close(actual, {"y": empty, "s": state})
    inputs = [X[..., :0], make_noise(3, 1, 9), None, X]
    actual = run_nnparity(*make_case("CausalConvWithState", inputs, "y s", 27))
    assert_all_close(actual, {"y": inputs[0], "s": X})
    actual = run_nnparity(*make_case("Attention", [Q[:, :, :0], K, V], "y k v"))
    assert_all_close(actual, {"y": make_noise(2, 4, 0, 6), "k": K, "v": V})


def make_fused_case(op, *inputs, **attributes):
    return make_case(op, inputs, num_heads=2, **MICROSOFT, **attributes)


INVALID_NODES = {
    "activation 'Swish'": lambda: make_recurrent_case("RNN", activations=["Swish"] * 2),
    "ScaledTanh requires": lambda: make_recurrent_case("RNN", activations=["ScaledTanh"] * 2),
    "2 entries; expected 6": lambda: make_recurrent_case("LSTM", activations=["Tanh"] * 2),
    "sequence_lens contains 6": lambda: make_recurrent_case(
        "GRU", make_recurrent_inputs("GRU", 2, (1, 6, 1))
    ),
    "expected 2x12x6": lambda: make_recurrent_case("GRU", make_recurrent_inputs("GRU", 1)),
    "incompatible shapes": lambda: make_case("Attention", [Q, V, V]),
    "q_num_heads": lambda: make_case("Attention", [X, X, X]),
    "past_value": lambda: make_case("Attention", [Q, K, V, None, K]),
    "cannot broadcast": lambda: make_case("Attention", [Q, K, V, make_noise(3, 6)], opset=24),
    "index 4": lambda: make_case(
        "RotaryEmbedding", [Q, make_noise(4, 4), make_noise(4, 4), np.int64(IDS)]
    ),
    "'decay'": lambda: make_case(
        "LinearAttention", [X] * 3, "y s", 27, q_num_heads=2, kv_num_heads=2
    ),
    "do_rotary": lambda: make_fused_case("Attention", X, WEIGHTS, BIAS, do_rotary=1),
    "key mask of shape 8": lambda: make_fused_case(
        "Attention", X, WEIGHTS, BIAS, make_int32(*range(8))
    ),
    "packed": lambda: make_fused_case("MultiHeadAttention", make_noise(2, 3, 2, 3, 4)),
    "id 5": lambda: make_case("EmbedLayerNormalization", [IDS + 1, IDS % 2, *TABLES], **MICROSOFT),
}


@pytest.mark.parametrize("expected_text", INVALID_NODES)
def test_invalid_node_is_rejected(expected_text):
    model, feed = INVALID_NODES[expected_text]()
    assert expected_text in get_error_message(
        "run", save_model(model), *save_inputs(feed), "-o", "out.npz"
    )
