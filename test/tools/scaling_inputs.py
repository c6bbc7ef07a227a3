"""Generates the models, inputs and dumps of bench_scaling.py, at a given size."""

import math
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from PIL import Image

from measurement import measure_command

sys.path.append(str(Path(__file__).resolve().parents[1] / "support"))
from hailo_archive import Archive, Network

CHANNEL_COUNT = 3
DECAY = np.float32(0.8)
PADS, FAULTY_PADS = [1, 1, 1, 1], [0, 0, 2, 2]


def make_weights(block_index):
    rng = np.random.default_rng(block_index)
    kernel = rng.normal(0, 0.3, (CHANNEL_COUNT, CHANNEL_COUNT, 3, 3)).astype(np.float32)
    return kernel, rng.normal(0, 1, CHANNEL_COUNT).astype(np.float32)


def make_exporter_nodes(source, index):
    """Returns nodes as PyTorch's exporter writes them, which `convert --target` rewrites."""
    names = [f"e{index}_{position}" for position in range(8)]
    return [
        helper.make_node("Gelu", [source], [names[0]]),
        helper.make_node("Shape", [names[0]], [names[1]]),
        helper.make_node("Reshape", [names[0], "flat_shape"], [names[2]], allowzero=1),
        helper.make_node("Softmax", [names[2]], [names[3]], axis=2),
        helper.make_node("IsNaN", [names[3]], [names[4]]),
        helper.make_node("Where", [names[4], "zero", names[3]], [names[5]]),
        helper.make_node("Reshape", [names[5], names[1]], [names[6]]),
        helper.make_node("Gather", [names[6], "roll_indices"], [names[7]], axis=1),
    ]


class Workload:
    """A chain of residual blocks, whose values neither vanish nor diverge, and its files."""

    def __init__(self, cli, directory, block_count=3, pixel_count=64, sample_count=1):
        self.cli, self.directory = cli, directory
        self.block_count, self.sample_count = block_count, sample_count
        height = math.isqrt(pixel_count)
        self.shape = (1, CHANNEL_COUNT, height, pixel_count // height)
        self.output_name = f"m{block_count - 1}"
        self.writers = {
            "chain.onnx": lambda path: onnx.save(self.make_chain(), path),
            "chain-copy.onnx": lambda path: onnx.save(self.make_chain(), path),
            "exported.onnx": lambda path: onnx.save(self.make_chain(is_exported=True), path),
            "chain.har": self.write_hailo_archive,
            "hailo-layers.npz": self.write_hailo_layers,
            "x.npy": lambda path: np.save(path, self.make_samples()),
            "x.npz": lambda path: np.savez_compressed(path, x=self.make_samples()),
            "calibration.npy": lambda path: np.save(path, self.make_samples(4)),
            "x.png": self.write_image,
            "x.jpg": self.write_image,
            "samples": lambda path: self.write_samples(path, self.make_samples()),
            "dumps": lambda path: self.write_samples(path, self.compute_layers()[self.output_name]),
            "layers.npz": lambda path: np.savez_compressed(path, **self.compute_layers()),
            "layers.zip": self.write_zipped_directory,
            "outputs.npz": lambda path: self.write_output(path, "layers.npz"),
            "fault.npz": lambda path: self.write_faults(path, {block_count - 2}),
            "faults.npz": lambda path: self.write_faults(path, range(0, block_count, 2)),
            "fault-outputs.npz": lambda path: self.write_output(path, "fault.npz"),
            "fault.json": self.write_report,
            "unnamed.npz": lambda path: self.write_unnamed(path, "layers.npz"),
            "shuffled.npz": lambda path: self.write_unnamed(path, "layers.npz", is_shuffled=True),
            "shuffled-8-bit.npz": lambda path: self.write_quantized(path, is_raw=False),
            "shuffled-raw.npz": lambda path: self.write_quantized(path, is_raw=True),
            "unnamed-fault.npz": lambda path: self.write_unnamed(path, "fault.npz"),
        }

    def prepare_files(self, arguments):
        """Writes each input that `arguments` names, and deletes the output directory."""
        self.directory.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(self.directory / "out", ignore_errors=True)
        for name in self.writers.keys() & arguments:
            self.get_path(name)

    def get_path(self, name):
        path = self.directory / name
        if not path.exists():
            self.writers[name](path)
        return path

    def make_chain(self, faulty_blocks=(), is_exported=False, batch_size=1):
        weights = {"decay": DECAY}
        if is_exported:
            weights |= {
                "zero": np.float32(0),
                "flat_shape": np.int64([1, CHANNEL_COUNT, math.prod(self.shape[2:])]),
                "roll_indices": np.roll(np.arange(CHANNEL_COUNT), 1),
            }
        nodes, last = [], "x"
        for i in range(self.block_count):
            weights[f"w{i}"], weights[f"b{i}"] = make_weights(i)
            pads = FAULTY_PADS if i in faulty_blocks else PADS
            nodes.append(helper.make_node("Conv", [last, f"w{i}", f"b{i}"], [f"c{i}"], pads=pads))
            nodes += make_exporter_nodes(f"c{i}", i) if is_exported else []
            nodes += [
                helper.make_node("Sigmoid", nodes[-1].output, [f"s{i}"]),
                helper.make_node("Add", [last, f"s{i}"], [f"a{i}"]),
                helper.make_node("Mul", [f"a{i}", "decay"], [last := f"m{i}"]),
            ]
        shape = (batch_size, *self.shape[1:])
        inputs, outputs = (
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
            for name in ("x", last)
        )
        initializers = [numpy_helper.from_array(array, name) for name, array in weights.items()]
        graph = helper.make_graph(nodes, "chain", inputs, outputs, initializers)
        opset = helper.make_opsetid("", 20 if is_exported else 17)
        return helper.make_model(graph, opset_imports=[opset], ir_version=9)

    def make_samples(self, count=None):
        shape = (count or self.sample_count, *self.shape[1:])
        return np.random.default_rng(0).random(shape, np.float32)

    def compute_layers(self, faulty_blocks=()):
        """Returns every layer for all samples, stacked."""
        model, dump = self.directory / "batch.onnx", self.directory / "batch.npz"
        onnx.save(self.make_chain(faulty_blocks, batch_size=self.sample_count), model)
        measure_command(self.cli, "run", model, "-i", self.get_path("x.npy"), "--dump", dump)
        return {name: array for name, array in np.load(dump).items() if name != "x"}

    def write_faults(self, path, faulty_blocks):
        np.savez(path, **self.compute_layers(faulty_blocks))

    def write_output(self, path, source_name):
        with np.load(self.get_path(source_name)) as layers:
            np.savez(path, **{self.output_name: layers[self.output_name]})

    def write_unnamed(self, path, source_name, is_shuffled=False):
        arrays = list(np.load(self.get_path(source_name)).values())
        order = np.random.default_rng(0).permutation if is_shuffled else range
        np.savez_compressed(path, *(arrays[index] for index in order(len(arrays))))

    def write_quantized(self, path, is_raw):
        arrays = []
        for array in np.load(self.get_path("shuffled.npz")).values():
            scale = np.abs(array).max() / 127
            integers = np.rint(array / scale).astype(np.int8)
            arrays.append(integers if is_raw else integers * scale)
        np.savez_compressed(path, *arrays)

    def write_hailo_layers(self, path):
        """Writes channels-last arrays under the layer names of chain.har, which is beside them."""
        self.get_path("chain.har")
        layers = dict(np.load(self.get_path("layers.npz")))
        arrays = {
            f"net/{layer_type}{i + 1}": layers[f"{stem}{i}"].transpose(0, 2, 3, 1).copy()
            for i in range(self.block_count)
            for layer_type, stem in [("conv", "s"), ("ew_add", "a"), ("normalization", "m")]
        }
        np.savez(path, **arrays)

    def write_zipped_directory(self, path):
        with (
            zipfile.ZipFile(self.get_path("layers.npz")) as source,
            zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive,
        ):
            for name in source.namelist():
                archive.writestr(f"layers/{name}", source.read(name))

    def write_image(self, path):
        pixels = self.make_samples()[0].transpose(1, 2, 0) * 255
        Image.fromarray(pixels.astype(np.uint8)).save(path)

    def write_samples(self, path, stack):
        path.mkdir()
        for index, sample in enumerate(stack):
            np.save(path / f"sample{index}.npy", sample[None])

    def write_report(self, path):
        model, x, dump = map(self.get_path, ("chain.onnx", "x.npy", "fault.npz"))
        measure_command(
            self.cli, "compare", model, "-i", x, "--against", dump, "--json", path, statuses=[1]
        )

    def write_hailo_archive(self, path):
        network, shape = Network(), (*self.shape[2:], CHANNEL_COUNT)
        last = network.add_input(shape)
        scale = {
            "kernel": np.full((1, 1, CHANNEL_COUNT, 1), DECAY),
            "bias": np.zeros(CHANNEL_COUNT, np.float32),
        }
        for i in range(self.block_count):
            kernel, bias = make_weights(i)
            arrays = {"kernel": kernel.transpose(2, 3, 1, 0), "bias": bias}
            conv = network.add_layer(
                "conv", [last], shape, sources=[f"c{i}", f"s{i}"], arrays=arrays,
                kernel_shape=arrays["kernel"].shape, padding="SAME", activation="sigmoid",
            )  # fmt: skip
            total = network.add_layer("ew_add", [last, conv], shape, sources=[f"a{i}"])
            last = network.add_layer(
                "normalization", [total], shape, sources=[f"m{i}"], arrays=scale
            )
        network.add_output(last, self.output_name)
        Archive(network).write(path)
