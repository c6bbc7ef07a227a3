"""Models and helpers for the tests of `quantize --repair`."""

import numpy as np
import onnx
import onnxruntime as ort

from support import make_model, make_node, make_noise, parse_json, run_cli, save_model

SHAPE = (1, 3, 16, 16)


def run_samples(model, samples):
    """Return the outputs by name, concatenated over the samples."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(str(model), options)
    results = [session.run(None, {session.get_inputs()[0].name: x[None]}) for x in samples]
    names = [output.name for output in session.get_outputs()]
    return {name: np.concatenate([r[i] for r in results]) for i, name in enumerate(names)}


def run_single_output(model, samples):
    (output,) = run_samples(model, samples).values()
    return output


def run_ort_quantized(model, samples):
    from onnxruntime import quantization

    name = onnx.load(model).graph.input[0].name

    class Reader(quantization.CalibrationDataReader):
        feeds = iter([{name: x[None]} for x in samples])

        def get_next(self):
            return next(self.feeds, None)

    options = {"ActivationSymmetric": True}
    quantization.quantize_static(
        model, "ort.onnx", Reader(), per_channel=True, extra_options=options
    )
    return run_single_output("ort.onnx", samples)


def compute_sqnr_db(expected, actual):
    return 10 * np.log10(np.sum(expected**2) / max(np.sum((actual - expected) ** 2), 1e-30))


def run_repair(model, samples, *options, target="int8"):
    np.save("samples.npy", samples)
    arguments = ["quantize", save_model(model), "--calib", "samples.npy", "--target", target]
    process = run_cli(
        *arguments, "--repair", "-o", "out.onnx", *options, "--json", "-", status=None
    )
    assert process.returncode in (0, 1), process.stderr
    result = parse_json(process.stdout)["repair"]
    assert process.returncode == (not result["met"])
    return result


def list_kept_steps(result):
    return [step["step"] for step in result["steps"] if step["outcome"] == "kept"]


def list_op_types(path):
    return [n.op_type for n in onnx.load(path).graph.node]


def make_head_weights(*ranges):
    """Return weights that normalize input channels of these magnitudes."""
    sizes = np.concatenate(ranges).astype(np.float32)
    return make_noise(4, len(sizes), 1, 1, seed=9) / sizes[:, None, None]


def make_conv_weights(factors, seed):
    return make_noise(len(factors), 3, 1, 1, seed=seed) * np.float32(factors)[:, None, None, None]


def make_offset_case(name="offset"):
    """A large offset leaves one tensor few levels for its signal, which rescaling cannot fix."""
    nodes = [
        make_node("Conv", "x a", "p", name="first"),
        make_node("Tanh", "p", "t", name="curve"),
        make_node("Add", ["t", "k"], [name], name="raise"),
        make_node("Sin", [name], "s", name="wave"),
        make_node("Conv", "s h", "y", name="last"),
    ]
    weights = {
        "a": make_conv_weights([0.3] * 4, 1),
        "k": np.float32(300),
        "h": make_head_weights(np.ones(4)),
    }
    return make_model(nodes, {"x": SHAPE}, weights), make_noise(6, *SHAPE[1:])
