"""Convert a model with pnnx, and run it in ncnn. With fp16, the weights are float16."""

import subprocess
import tempfile
from importlib.metadata import distribution
from pathlib import Path

import ncnn
import numpy as np

from runner_arguments import create_parser, load_inputs, save_named_outputs

parser = create_parser(__doc__, ["fp32", "fp16", "wfp16"])
parser.add_argument("--layers", action="store_true", help="save every blob, for --against")
parser.add_argument("--fp16", dest="precision", action="store_const", const="fp16")
arguments = parser.parse_args()
arrays = list(load_inputs(arguments).values())

net = ncnn.Net()
for precision in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
    setattr(net.opt, f"use_{precision}", False)
net.opt.lightmode = not arguments.layers
with tempfile.TemporaryDirectory() as directory:
    # Run the executable, since pnnx's Python module needs PyTorch. It writes next to the model.
    pnnx = distribution("pnnx").locate_file("pnnx/pnnx")
    Path(directory, "net.onnx").symlink_to(arguments.model.resolve())
    shapes = ",".join(str(list(array.shape)).replace(" ", "") for array in arrays)
    options = [f"inputshape={shapes}", f"fp16={arguments.precision != 'fp32':d}"]
    subprocess.run([str(pnnx), "net.onnx", *options], cwd=directory, check=True)
    if net.load_param(f"{directory}/net.ncnn.param") or net.load_model(f"{directory}/net.ncnn.bin"):
        raise SystemExit("ncnn cannot load net.ncnn.param or net.ncnn.bin")

extractor = net.create_extractor()
for index, array in enumerate(arrays):
    extractor.input(f"in{index}", ncnn.Mat(array, batch_index=0).clone())
# pnnx discards the model's names, and numbers the outputs out0, out1, ...
names = [blob.name for blob in net.blobs()]
outputs = sorted((name for name in names if name.startswith("out")), key=lambda n: int(n[3:]))
tensors = {}
for name in names if arguments.layers else outputs:
    failed, blob = extractor.extract(name)
    if failed:
        raise SystemExit(f"ncnn cannot compute the blob {name}")
    tensors[name] = np.array(blob.numpy(batch_index=0))
save_named_outputs(arguments, tensors)
