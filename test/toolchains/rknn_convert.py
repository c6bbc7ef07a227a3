"""Convert a model with rknn-toolkit2, and write the snapshot of its accuracy analysis.

Runs in the toolkit's environment and uses only the simulator, so no board is required.
"""

import argparse
import contextlib
import tempfile
from pathlib import Path

import numpy as np
import onnx
from rknn.api import RKNN


def check_status(status: int, step: str) -> None:
    if status != 0:
        raise SystemExit(f"rknn.{step} failed with status {status}")


def load_model(rknn: RKNN, model: Path, shape: tuple[int, ...]) -> None:
    """The toolkit requires static shapes, so a dynamic input gets the sample's shape."""
    graph = onnx.load(model, load_external_data=False).graph
    weights = {weight.name for weight in graph.initializer}
    (source,) = (value for value in graph.input if value.name not in weights)
    is_fixed = all(dim.dim_value > 0 for dim in source.type.tensor_type.shape.dim)
    sizes = {} if is_fixed else {"inputs": [source.name], "input_size_list": [list(shape)]}
    check_status(rknn.load_onnx(str(model), **sizes), "load_onnx")


def convert_model(model: Path, sample: Path, snapshot: Path, calibration: list[Path]) -> None:
    # The toolkit writes temporary files to the current directory.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        Path("dataset.txt").write_text("".join(f"{path}\n" for path in calibration))
        rknn = RKNN()
        check_status(rknn.config(target_platform="rk3588"), "config")
        load_model(rknn, model, np.load(sample).shape)
        check_status(rknn.build(do_quantization=bool(calibration), dataset="dataset.txt"), "build")
        check_status(rknn.accuracy_analysis([str(sample)], str(snapshot)), "accuracy_analysis")
        rknn.release()


def main() -> None:
    def resolve_path(path: str) -> Path:
        return Path(path).resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=resolve_path)
    parser.add_argument("sample", type=resolve_path, help="an .npy file with the model's input")
    parser.add_argument("snapshot", type=resolve_path, help="the output directory")
    parser.add_argument(
        "--calib", type=resolve_path, nargs="+", default=[], help="quantize to int8"
    )
    args = parser.parse_args()
    convert_model(args.model, args.sample, args.snapshot, args.calib)


if __name__ == "__main__":
    main()
