"""Builds, reads and edits Hailo archives. This imitates the files' format; it is not Hailo's SDK.

    network = Network()
    x = network.add_input((8, 8, 3))
    y = network.add_layer("conv", [x], (8, 8, 4), arrays={"kernel": kernel}, padding="SAME")
    network.add_output(y)
    Archive(network).write("net.har")

To inject a fault, edit a network's `layers` or `arrays`, also after `Archive.read()`.
"""

import copy
import io
import json
import tarfile
from dataclasses import dataclass, field

import numpy as np

# For each stage: the metadata keys and the suffixes of its graph and its parameters.
STAGE_MEMBERS = {
    "parsed": ("native_hn", ".native.hn", "params", ".npz"),
    "optimized": ("fp_hn", ".fp.hn", "params_fp_opt", ".fpo.npz"),
    "quantized": ("hn", ".hn", "params_translated", ".q.npz"),
}


def encode_arrays(arrays):
    stream = io.BytesIO()
    np.savez(stream, **arrays)
    return stream.getvalue()


def write_tar(path, members, tar_format=tarfile.PAX_FORMAT):
    with tarfile.open(path, "w", format=tar_format) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(content), 1.5  # a fraction needs a pax header
            archive.addfile(member, io.BytesIO(content))
    return path


@dataclass
class Network:
    """One stage. `layers` is the .hn's object, and `arrays` has the keys of the .npz."""

    name: str = "net"
    layers: dict = field(default_factory=dict)
    arrays: dict = field(default_factory=dict)
    net_params: dict = field(default_factory=dict)

    def add_layer(self, layer_type, inputs, shape, *, sources=(), arrays=None, **params):
        """Returns the layer's name. `shape` is (H, W, C), or a list of them for a splitter."""
        index = 1 + sum(layer["type"] == layer_type for layer in self.layers.values())
        name = f"{self.name}/{layer_type}{index}"
        shapes = shape if isinstance(shape, list) else [shape]
        self.layers[name] = {
            "type": layer_type,
            "input": list(inputs),
            "output": [],
            "input_shapes": [self._connect(producer, name) for producer in inputs],
            "output_shapes": [[-1, *map(int, dims)] for dims in shapes],
            "original_names": list(sources),
            "params": params,
        }
        self.set_arrays(name, arrays or {})
        return name

    def _connect(self, producer_name, consumer_name):
        producer = self.layers[producer_name]
        producer["output"].append(consumer_name)
        if len(producer["output_shapes"]) < len(producer["output"]):
            producer["output_shapes"].append(producer["output_shapes"][0])
        return producer["output_shapes"][len(producer["output"]) - 1]

    def add_input(self, shape, source="x"):
        return self.add_layer("input_layer", [], shape, sources=[source])

    def add_output(self, producer, source="y"):
        layer = self.layers[producer]
        shape = layer["output_shapes"][min(len(layer["output"]), len(layer["output_shapes"]) - 1)]
        self.net_params.setdefault("output_layers_order", []).append(producer)
        return self.add_layer("output_layer", [producer], tuple(shape[1:]), sources=[source])

    def get_shape(self, name):
        return tuple(self.layers[name]["output_shapes"][0][1:])

    def get_array(self, name, key):
        return self.arrays[f"{name}/{key}:0"]

    def set_arrays(self, name, arrays):
        self.arrays.update({f"{name}/{key}:0": np.asarray(value) for key, value in arrays.items()})

    def find_layers(self, layer_type):
        return [name for name, layer in self.layers.items() if layer["type"] == layer_type]

    def encode_graph(self):
        document = {"name": self.name, "net_params": self.net_params, "layers": self.layers}
        return json.dumps(document).encode()

    def copy(self):
        return copy.deepcopy(self)


@dataclass
class Archive:
    parsed: Network
    optimized: Network | None = None
    quantized: Network | None = None
    script: str | None = None
    report: dict | None = None  # original_model_meta.json
    calibration: dict | None = None  # the arrays of .ho.npz

    def encode_members(self):
        """Returns each member's content by name. The last stage's graph is NAME.hn."""
        stages = {label: getattr(self, label) for label in STAGE_MEMBERS if getattr(self, label)}
        contents = {}
        for label, network in stages.items():
            graph_key, graph_suffix, key, suffix = STAGE_MEMBERS[label]
            if label == list(stages)[-1]:
                graph_key, graph_suffix = "hn", ".hn"
            contents[graph_key, graph_suffix] = network.encode_graph()
            contents[key, suffix] = encode_arrays(network.arrays)
        if self.script:
            contents["model_script", ".alls"] = self.script.encode()
        if self.report:
            report = json.dumps(self.report).encode()
            contents["original_model_meta", ".original_model_meta.json"] = report
        if self.calibration:
            contents["params_hailo_optimized", ".ho.npz"] = encode_arrays(self.calibration)
        stem = self.parsed.name
        state = "fp_optimized_model" if self.optimized else "hailo_model"
        metadata = {"state": "quantized_model" if self.quantized else state}
        metadata |= {key: stem + suffix for key, suffix in contents}
        members = {stem + suffix: content for (_, suffix), content in contents.items()}
        return members | {f"{stem}.metadata.json": json.dumps(metadata).encode()}

    def write(self, path="net.har", tar_format=tarfile.PAX_FORMAT):
        return write_tar(path, self.encode_members(), tar_format)

    @classmethod
    def read(cls, path):
        with tarfile.open(path) as archive:
            members = {member.name: archive.extractfile(member).read() for member in archive}
        metadata = json.loads(next(v for k, v in members.items() if k.endswith(".metadata.json")))
        contents = {key: members[name] for key, name in metadata.items() if str(name) in members}

        def load_arrays(key):
            return dict(np.load(io.BytesIO(contents[key]))) if key in contents else None

        networks = {}
        for label, (graph_key, _, key, _) in STAGE_MEMBERS.items():
            if key in contents:
                graph = json.loads(contents.get(graph_key, contents["hn"]))
                networks[label] = Network(
                    graph["name"], graph["layers"], load_arrays(key), graph["net_params"]
                )
        return cls(
            **networks,
            script=contents.get("model_script", b"").decode(),
            report=json.loads(contents.get("original_model_meta", "null")),
            calibration=load_arrays("params_hailo_optimized"),
        )


def set_scales(network, name, scale, zero_point=0, precision_mode="a8_w8_a8"):
    """Makes a layer's output an integer tensor. `scale` is a scalar, or one for each channel."""
    channel_count = network.get_shape(name)[-1]
    network.layers[name]["quantization_params"] = {
        "precision_mode": precision_mode,
        "bias_mode": "double_scale_initialization",
    }
    arrays = {"layer_params/output_scales": scale, "layer_params/output_zero_points": zero_point}
    network.set_arrays(
        name, {key: np.full((1, channel_count), value, np.float32) for key, value in arrays.items()}
    )


def encode_activation_table(knots, slopes, offsets, exponent_bias):
    """`slopes` are output steps per accumulator unit, and `offsets` are output steps."""
    slopes = 8 * np.float64(slopes)
    exponents = 9 - np.floor(np.log2(np.where(slopes == 0, 1, np.abs(slopes)))) - exponent_bias
    exponents = exponents.clip(0)
    arrays = {
        "x_points": np.rint(knots).astype(np.int32),
        "slopes_m": np.rint(slopes * 2 ** (exponents + exponent_bias)).astype(np.int16),
        "slopes_e": exponents.astype(np.uint8),
        "offsets": np.rint(8 * np.float64(offsets)).astype(np.int32),
    }
    return {f"output_stage/piecewise/{key}": array[None] for key, array in arrays.items()}


def quantize_weights(network, name, source, input_scale, input_zero_point):
    """Adds the 8-bit arrays of a conv or dense layer with a linear or relu activation."""
    shift = 4
    kernel, bias = source.get_array(name, "kernel"), source.get_array(name, "bias")
    weight_scale = np.abs(kernel).max() / 127
    integers = np.rint(kernel / weight_scale).astype(np.int8)
    unit = input_scale * weight_scale * 2**shift
    weight_sums = integers.reshape(-1, len(bias)).sum(0, dtype=np.int64)
    slope = unit / network.get_array(name, "layer_params/output_scales").flat[0]
    zero_point = network.get_array(name, "layer_params/output_zero_points").flat[0]
    is_relu = network.layers[name]["params"].get("activation") == "relu"
    arrays = {
        "kernel": integers,
        "zp_kernel": np.int32(0),
        "bias": np.rint(bias / unit - input_zero_point * weight_sums / 2**shift).astype(np.int32),
        "padding_const_value": np.uint16(input_zero_point),
        "output_stage/mult_shift": np.uint8(shift),
    }
    table = encode_activation_table([0], [0 if is_relu else slope, slope], [zero_point] * 2, 7)
    network.set_arrays(name, arrays | table)


def quantize_network(network, layer_outputs):
    """Returns an 8-bit stage with the ranges of `layer_outputs`. Only plain conv and dense layers
    get tables; the other layers get scales, and an integer kernel if they have a float one."""
    quantized = Network(network.name, copy.deepcopy(network.layers), {}, network.net_params)
    scales = {}
    for name, layer in network.layers.items():
        values = layer_outputs[f"{name}:0" if layer["type"] == "input_layer" else name]
        low, high = min(values.min(), 0), max(values.max(), 1e-6)
        scales[name] = (high - low) / 255, np.rint(-low / (high - low) * 255)
        set_scales(quantized, name, *scales[name])
        is_plain = layer["params"].get("activation", "linear") in ("linear", "relu")
        if layer["type"] in ("conv", "dense") and is_plain and len(layer["input"]) == 1:
            quantize_weights(quantized, name, network, *scales[layer["input"][0]])
        elif f"{name}/kernel:0" in network.arrays:
            kernel = network.get_array(name, "kernel")
            quantized.set_arrays(name, {"kernel": np.int8(kernel * 127 / np.abs(kernel).max())})
    return quantized
