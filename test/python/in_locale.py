"""Runs every job under a given locale, and saves all reports and error messages.

Usage: in_locale.py LOCALE OUTPUT_DIRECTORY, in the directory prepared by test_python_locale.py.
"""

import locale
import sys
import warnings
from pathlib import Path

import numpy as np

import nnparity

locale_name, output_directory = sys.argv[1], Path(sys.argv[2])
locale.setlocale(locale.LC_ALL, locale_name)
warnings.simplefilter("ignore")
nnparity.set_blas_threads(1)
output_directory.mkdir()
formatted_numbers = set()
options = {"threads": 1, "progress": lambda *_: formatted_numbers.add(locale.str(0.5))}
x = np.load("x.npy")


def save_report(stem, report, extensions="txt json"):
    for extension in extensions.split():
        report.save(output_directory / f"{stem}.{extension}")
    return report


def save_error(stem, call):
    try:
        call()
    except nnparity.Error as error:
        (output_directory / f"{stem}.txt").write_bytes(str(error).encode())


save_report("info", nnparity.info("model.onnx"))
comparison = nnparity.compare("model.onnx", x, against="rknn", **options)
save_report("rknn", comparison, "txt json xml html")
stages = {"PLAIN": "clean.npz", "OPTIMIZED": "d.npz"}
save_report("stages", nnparity.compare("model.onnx", x, against=stages, **options))
nnparity.reduce("model.onnx", x, against="d.npz", folder=output_directory / "bug", **options)
fixed = nnparity.convert("model.onnx", fix=output_directory / "rknn.json", **options)
save_report("fix", fixed, "txt json xml").model.save(output_directory / "fixed.onnx")
save_report("check", nnparity.check("model.onnx", "TIDL", **options), "txt json xml")
save_report("profile", nnparity.check("model.onnx", "my.profile", **options))
quantization = nnparity.quantize(
    "model.onnx", [x, x / 2], backend="tidl", repair=True, qdq=True, script="tidl", **options
)
save_report("quantize", quantization, "txt json xml html").qdq.save(output_directory / "qdq.onnx")
(output_directory / "script").write_bytes(quantization.script.encode())
nnparity.save_tensors(nnparity.run("model.onnx", "X.BIN", **options), output_directory / "raw.npz")
save_error("missing", lambda: nnparity.run("model.onnx", "missing.png"))
save_error("picture", lambda: nnparity.run("model.onnx", "p.png", mean=0.5, std=-0.25e-60))

# The caller's locale must apply both inside callbacks and afterwards.
print(*formatted_numbers | {locale.str(0.5)})
