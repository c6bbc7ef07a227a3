"""Finds the layer at which a converted ONNX model diverges, why, and how to work around it.

    report = nnparity.compare("model.onnx", x, against={"conv1": array})
    print(report)

docs/python.md is the manual.
"""

from ._abi import VERSION as __version__
from ._backend import Activation, Backend, Grid, KernelSetup, Weights
from ._check import Assessment, check, profile_text, targets
from ._compare import Comparison, compare
from ._convert import Conversion, convert
from ._dumps import load_tensors, save_tensors
from ._errors import (
    CallbackError,
    CancelledError,
    Error,
    FileConflictError,
    FileError,
    InvalidArgumentError,
    LibraryError,
    MalformedError,
    ModelRefusedError,
    NotEquivalentError,
    NothingComparedError,
    OutOfMemoryError,
    OverLimitError,
    ParityWarning,
    UnsupportedError,
)
from ._library import library_version, set_blas_threads
from ._model import Model
from ._nodes import Node
from ._onnxruntime import dump_onnxruntime, onnxruntime_runner
from ._probe import Probe, probe
from ._quantize import Quantization, quantize
from ._reduce import Reproducer, reduce
from ._reports import Cause, Culprit, Finding, Record, Report
from ._run import Run, info, run
from ._runner import create_runner, list_runners
from ._statistics import Statistics, calibrate
from ._testing import ParityError, assert_parity
from ._torch import dump_torch
from ._types import Options

__all__ = [
    "Activation",
    "Assessment",
    "Backend",
    "CallbackError",
    "CancelledError",
    "Cause",
    "Comparison",
    "Conversion",
    "Culprit",
    "Error",
    "FileConflictError",
    "FileError",
    "Finding",
    "Grid",
    "InvalidArgumentError",
    "KernelSetup",
    "LibraryError",
    "MalformedError",
    "Model",
    "ModelRefusedError",
    "Node",
    "NotEquivalentError",
    "NothingComparedError",
    "Options",
    "OutOfMemoryError",
    "OverLimitError",
    "ParityError",
    "ParityWarning",
    "Probe",
    "Quantization",
    "Record",
    "Report",
    "Reproducer",
    "Run",
    "Statistics",
    "UnsupportedError",
    "Weights",
    "__version__",
    "assert_parity",
    "calibrate",
    "check",
    "compare",
    "convert",
    "create_runner",
    "dump_onnxruntime",
    "dump_torch",
    "info",
    "library_version",
    "list_runners",
    "load_tensors",
    "onnxruntime_runner",
    "probe",
    "profile_text",
    "quantize",
    "reduce",
    "run",
    "save_tensors",
    "set_blas_threads",
    "targets",
]
