"""A backend in Python, for a device whose scales are all powers of two.

python power_of_two.py MODEL CALIBRATION_DATA
"""

from __future__ import annotations

import math
import sys

import nnparity


def compute_qparams(max_abs: float, bits: int | None) -> nnparity.Grid:
    highest = 2 ** ((bits or 8) - 1) - 1  # a repair may request 16 bits
    scale = 2.0 ** math.ceil(math.log2(max_abs / highest)) if max_abs > 0 else 1.0
    return nnparity.Grid(scale, lowest=-highest - 1, highest=highest)


class PowerOfTwo(nnparity.Backend):
    description = "8 bits, symmetric, with scales that are powers of two"

    def fuses(self, producer: nnparity.Node, consumer: nnparity.Node) -> bool:
        return producer.op_type in ("Conv", "Gemm", "Add") and consumer.op_type == "Relu"

    def choose_grid(self, activation: nnparity.Activation) -> nnparity.Grid:
        return compute_qparams(max(-activation.lowest, activation.highest), activation.bits)

    def quantize_weights(self, weights: nnparity.Weights) -> nnparity.Grid | None:
        if not weights.is_bias:
            return compute_qparams(float(abs(weights.values).max()), weights.bits)
        if weights.input_grid and weights.weight_grid:  # added to the int32 accumulator
            scale = weights.input_grid.scale * weights.weight_grid.scale
            return nnparity.Grid(scale, lowest=-(2**31), highest=2**31 - 1)
        return None


if __name__ == "__main__":
    model, calibration_data = sys.argv[1:]
    report = nnparity.quantize(model, calibration_data, backend=PowerOfTwo())
    print(report)
    sys.exit(0 if report.ok else 1)
