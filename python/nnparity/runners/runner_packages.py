"""Prints the package and version of a named runner's engine.

It runs in an SDK's Python. If a module is missing, it prints how to install it, and exits with
MISSING_MODULE_STATUS.
"""

from __future__ import annotations

import sys
from importlib import import_module, metadata, util
from typing import NamedTuple

MISSING_MODULE_STATUS = 3


class Engine(NamedTuple):
    modules: str
    installation: str
    distributions: str  # those that may provide the engine


ENGINES = {
    "hailo": Engine(
        "hailo_sdk_client", "install Hailo's Dataflow Compiler", "hailo-dataflow-compiler"
    ),
    "iree": Engine(
        "iree.compiler iree.runtime onnx",
        "run `pip install iree-base-compiler iree-base-runtime onnx`",
        "iree-base-compiler",
    ),
    "litert": Engine(
        "onnx2tf ai_edge_litert onnx", "run `pip install onnx2tf`", "onnx2tf ai-edge-litert"
    ),
    "mnn": Engine("MNN", "run `pip install MNN`", "MNN"),
    "ncnn": Engine("ncnn pnnx", "run `pip install ncnn pnnx`", "ncnn pnnx"),
    "onnxruntime": Engine(
        "onnxruntime", "run `pip install onnxruntime`", "onnxruntime onnxruntime-gpu"
    ),
    "opencv": Engine(
        "cv2",
        "run `pip install opencv-python`",
        "opencv-python opencv-python-headless opencv-contrib-python",
    ),
    "openvino": Engine("openvino", "run `pip install openvino`", "openvino"),
    "rknn": Engine("rknn", "run `pip install rknn-toolkit2`", "rknn-toolkit2"),
    "tidl": Engine("onnxruntime onnx", "install TI's edgeai-tidl-tools", "onnxruntime-tidl"),
    "tvm": Engine("tvm onnx", "run `pip install apache-tvm onnx`", "apache-tvm"),
}


def has_module(name: str) -> bool:
    try:
        return util.find_spec(name) is not None
    except ImportError:  # of the parent package
        return False


def describe_distribution(name: str) -> str | None:
    try:
        return f"{name} {metadata.version(name)}"
    except metadata.PackageNotFoundError:
        return None


def describe_module(engine_name: str, module_name: str) -> str:
    """For an engine without pip's metadata, such as a system package. The import may be slow."""
    version = getattr(import_module(module_name), "__version__", None)
    return f"{engine_name} ({module_name} {version})" if version else engine_name


def main() -> int:
    name = sys.argv[1].partition(":")[0]
    engine = ENGINES[name]
    for module in [*engine.modules.split(), "numpy"]:
        if not has_module(module):
            installation = "run `pip install numpy`" if module == "numpy" else engine.installation
            print(
                f"the runner {name} requires the module {module}, which {sys.executable} lacks; "
                f"{installation}"
            )
            return MISSING_MODULE_STATUS
    descriptions = filter(None, map(describe_distribution, engine.distributions.split()))
    print(", ".join(descriptions) or describe_module(name, engine.modules.split()[0]))
    return 0


if __name__ == "__main__":
    sys.exit(main())
