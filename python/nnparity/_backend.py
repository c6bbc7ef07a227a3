"""The Python backend interface: a toolchain's quantization and, optionally, its kernels."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ._nodes import Node

if TYPE_CHECKING:
    from ._types import NDArray, Tensor


@dataclass(frozen=True, eq=False)
class Grid:
    """Quantization parameters: (q - zero_point) * scale, for integer q in [lowest, highest].

    `scale` and `zero_point` are each a scalar or a per-channel array.
    """

    scale: float | NDArray
    zero_point: int | NDArray = 0
    lowest: int = -128
    highest: int = 127
    axis: int | None = None
    """The channel axis. The library selects it, and rejects any other value."""


@dataclass(frozen=True, eq=False)
class Activation:
    """A tensor between layers, or several that share a scale, with its calibrated range."""

    name: str
    bits: int | None
    """16 if a repair requests more than the backend's default bit width."""
    lowest: float
    highest: float
    channel_lowest: NDArray
    """Empty if the tensor does not support per-channel scales."""
    channel_highest: NDArray


@dataclass(frozen=True, eq=False)
class Weights:
    """The weights or the bias of a convolution or matrix product."""

    node: Node
    values: NDArray
    """float32, in ONNX layout. May be modified in place before the library quantizes them."""
    axis: int
    """The output channel axis."""
    bits: int | None
    input_grid: Grid | None
    weight_grid: Grid | None
    is_bias: bool


@dataclass(frozen=True, eq=False)
class KernelSetup:
    """The argument of Backend.prepare(). The lists have one entry per node input."""

    node: Node
    constants: list[NDArray | None]
    """The quantized values; None for non-constant inputs."""
    input_grids: list[Grid | None]
    output_grid: Grid | None
    """The quantization parameters of the output of the fused layer that contains the node."""


class Backend:
    """Base class of backends. The library simulates the device; see docs/backends.md.

    All methods are optional, and run on the calling thread. They may keep the arrays that they
    receive. An exception aborts the job and propagates to the caller unchanged.
    """

    name: str = ""
    """For reports; the name of the class by default."""
    description: str = ""
    calibration: str | None = None
    """One of "minmax" (the default), "percentile" and "mse". The caller may override it."""
    percentile: float | None = None

    def accepts(self, node: Node) -> bool:
        """Returns whether the device runs `node`. Other nodes run in float32, as on a host CPU."""
        return True

    def fuses(self, producer: Node, consumer: Node) -> bool:
        """A tensor is not quantized if its producer fuses with all of its consumers."""
        return False

    def shares_scale(self, node: Node, index: int) -> bool:
        """Returns whether input `index` and the node's outputs share quantization parameters."""
        return False

    def choose_grid(self, activation: Activation) -> Grid | None:
        """None leaves the tensor in float. A backend that overrides this requires calibration."""
        return None

    def quantize_weights(self, weights: Weights) -> Grid | None:
        """Called for a node's weights, and then for its bias."""
        return None

    def round_trip(self, name: str, grid: Grid | None, x: NDArray) -> Tensor:
        """Returns `x` after the device has quantized and dequantized it.

        By default, the library rounds to nearest, with ties to even.
        """
        raise NotImplementedError(
            f"{type(self).__name__} does not override round_trip(); the default rounding is "
            "implemented in the library and cannot be called from Python"
        )

    def prepare(self, setup: KernelSetup) -> Callable[..., Any] | None:
        """Returns the node's kernel, or None to use the library's.

        A kernel takes the node's quantized inputs, and returns its output, or a tuple of several.
        """
        return None
