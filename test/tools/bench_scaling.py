"""Measures how the CPU time of each command grows with ten times the size of its input.

The time at the smallest size is subtracted, so that start-up hides no quadratic term. The size is
doubled until the remainder is at least --min-seconds, and the ratio is that of ten times this size.
"""

import argparse
import math
import re
import shlex
import signal
import statistics
import sys
import tempfile
from pathlib import Path

from measurement import DEFAULT_CLI, CommandError, measure_command, print_figure
from scaling_inputs import Workload

MAX_RATIO = 13
TIMEOUT_RATIO = 40

COMPARE = "compare chain.onnx -i x.npy --against"
QUANTIZE = "quantize chain.onnx --target int8 --calib"
CONVERT = "convert chain.onnx -o out.onnx"

# Each command's expected exit statuses follow the colon; the default is 0.
COMMANDS = {
    "nodes": [
        "info chain.onnx --all --json out.json",
        "info chain.onnx --layout nhwc --all",
        "info exported.onnx",
        "check exported.onnx --target tidl --all --json out.json : 1",
        "check exported.onnx --target hailo : 0 1",
        "check chain.onnx --target tidl --deny Sigmoid : 0 1",
        "run chain.onnx -i x.npy --dump out.npz",
        f"{CONVERT} --layout nhwc",
        f"{CONVERT} --expose",
        f"{CONVERT} --end m0 --remainder out-rest.onnx",
        f"{CONVERT} --fix fault.json",
        "convert exported.onnx -o out.onnx --fold",
        "convert exported.onnx -o out.onnx --opset 11",
        "convert exported.onnx -o out.onnx --target tidl : 0 1",
        "convert exported.onnx -o out.onnx --target hailo : 0 1",
        f"{COMPARE} layers.npz --json out.json --html out.html --junit out.xml",
        f"{COMPARE} layers.zip",
        f"{COMPARE} outputs.npz",
        f"{COMPARE} fault.npz --save-fault-model out.onnx : 1",
        f"{COMPARE} fault-outputs.npz : 1",
        f"{COMPARE} faults.npz --html out.html : 1",
        f"{COMPARE} chain-copy.onnx",
        f"{COMPARE} chain.har",
        f"{COMPARE} hailo-layers.npz",
        "compare chain.onnx -i x.npy --target int8 --calib x.npy : 0 1",
        f"{QUANTIZE} x.npy --qdq out.onnx : 0 1",
        f"{QUANTIZE} calibration.npy --repair --goal 60dB -o out.onnx : 0 1",
        "reduce chain.onnx -i x.npy --against fault.npz -o out",
        "probe chain.onnx --runner RUNNER",
    ],
    "pixels": [
        "run chain.onnx -i x.png -o out.npz",
        "run chain.onnx -i x.jpg -o out.npz",
        "run chain.onnx -i x.npz --dump out.npz",
        "info layers.npz",
        f"{CONVERT} --layout nhwc",
        f"{COMPARE} layers.npz --html out.html",
        f"{COMPARE} unnamed.npz",
        f"{COMPARE} fault.npz --html out.html : 1",
        f"{COMPARE} fault-outputs.npz : 1",
        f"{COMPARE} chain.har",
        "compare chain.onnx -i x.npy --target int8 --calib x.npy : 0 1",
        f"{QUANTIZE} x.npy : 0 1",
        f"{QUANTIZE} calibration.npy --repair --goal 60dB -o out.onnx : 0 1",
        "reduce chain.onnx -i x.npy --against fault.npz -o out",
    ],
    "samples": [
        f"{COMPARE} outputs.npz",
        "compare chain.onnx -i x.npz --against layers.npz --html out.html",
        "compare chain.onnx -i x.npz --against fault.npz : 1",
        "compare chain.onnx -i samples --against dumps",
        f"{COMPARE} chain.har",
        f"{QUANTIZE} x.npz : 0 1",
        f"{QUANTIZE} samples --calibration mse : 0 1",
        f"{QUANTIZE} x.npy --repair --goal 60dB -o out.onnx : 0 1",
    ],
    "unnamed tensors": [
        "info unnamed.npz --all",
        f"{COMPARE} unnamed.npz",
        f"{COMPARE} shuffled.npz",
        f"{COMPARE} shuffled-8-bit.npz",
        f"{COMPARE} shuffled-raw.npz",
        f"{COMPARE} unnamed-fault.npz : 1",
    ],
}

# The smallest size, the first size that is measured, and the largest.
SIZES = {
    "nodes": (2, 16, 4096),  # blocks of 4 nodes, or of 12 in exported.onnx
    "pixels": (64, 2048, 2**19),
    "samples": (2, 16, 4096),
    "unnamed tensors": (2, 16, 4096),  # blocks of 4
}


class ScalingBenchmark:
    def __init__(self, cli, directory, min_seconds):
        self.cli, self.directory, self.min_seconds = cli, directory, min_seconds

    def measure_seconds(self, dimension, size, command, **options):
        parameters = {
            "pixels": {"pixel_count": size},
            "samples": {"sample_count": size},
        }.get(dimension, {"block_count": size})
        name = "-".join(f"{key}-{value}" for key, value in parameters.items())
        workload = Workload(self.cli, self.directory / name, **parameters)
        line, _, statuses = command.partition(" : ")
        runner = f"{shlex.quote(str(self.cli))} run {{model}} -i {{input}} -o {{output}}"
        arguments = [runner if word == "RUNNER" else word for word in line.split()]
        workload.prepare_files(arguments)
        return measure_command(
            self.cli,
            *arguments,
            "--threads=1",
            statuses=[int(status) for status in statuses.split()] or [0],
            cwd=workload.directory,
            **options,
        ).cpu_seconds

    def measure_ratio(self, dimension, command):
        """Returns the ratio and a description of the two runs."""
        smallest_size, size, max_size = SIZES[dimension]
        start_up = self.measure_seconds(dimension, smallest_size, command)
        while True:
            small = self.measure_seconds(dimension, size, command)
            if small - start_up >= self.min_seconds or size >= max_size:
                break
            size *= 2
        # Other processes only add time, so the minimum of two runs is the better estimate.
        start_up = min(start_up, self.measure_seconds(dimension, smallest_size, command))
        small = min(small, self.measure_seconds(dimension, size, command))
        # The smallest size does a known part of the linear work, which was subtracted too.
        scale = 10 * (size - smallest_size) / (10 * size - smallest_size)
        seconds_per_ratio = max(small - start_up, self.min_seconds / 2) / scale
        cpu_limit = math.ceil(start_up + TIMEOUT_RATIO * seconds_per_ratio)
        try:
            large = self.measure_seconds(dimension, 10 * size, command, cpu_limit=cpu_limit)
            if MAX_RATIO < (large - start_up) / seconds_per_ratio < 2 * MAX_RATIO:
                large = min(large, self.measure_seconds(dimension, 10 * size, command))
            suffix = ""
        except CommandError as error:
            if error.status not in (-signal.SIGKILL, -signal.SIGXCPU):
                raise
            large, suffix = error.cost.cpu_seconds, ", timed out"
        detail = f"size {size}: {start_up:.2f}, {small:.2f}, {large:.2f} s{suffix}"
        return (large - start_up) / seconds_per_ratio, detail

    def print_ratio(self, dimension, command):
        """Returns the ratio, which is infinite if the command fails."""
        label = f"10x {dimension}: {command.partition(' : ')[0]}"
        try:
            ratio, detail = self.measure_ratio(dimension, command)
        except CommandError as error:
            ratio, detail = math.inf, str(error)
        print_figure(f"{label:100}", ratio, at_most=MAX_RATIO, detail=detail)
        return ratio


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cli", type=lambda path: Path(path).absolute(), default=DEFAULT_CLI)
    parser.add_argument("--only", default="", help="a regular expression for 'DIMENSION: COMMAND'")
    parser.add_argument("--min-seconds", type=float, default=0.05)
    parser.add_argument("--directory", type=Path, help="keeps the generated inputs there")
    args = parser.parse_args()
    cases = [
        (dimension, command)
        for dimension, commands in COMMANDS.items()
        for command in commands
        if re.search(args.only, f"{dimension}: {command}")
    ]
    if not cases:
        parser.error(f"--only {args.only!r} matches no command")
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = (args.directory or Path(temporary_directory)).absolute()
        benchmark = ScalingBenchmark(args.cli, directory, args.min_seconds)
        ratios = [benchmark.print_ratio(*case) for case in cases]
    detail = f"{len(ratios)} commands, median {statistics.median(ratios):.1f}"
    label = "CPU time for ten times the size: worst"
    return not print_figure(label, max(ratios), at_most=MAX_RATIO, detail=detail)


if __name__ == "__main__":
    sys.exit(main())
