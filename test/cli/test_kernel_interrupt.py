"""SIGINT ends a kernel whose work is one plane or one line.

These kernels would run for many minutes, so the timeout only detects a missing cancellation point.
"""

import signal

import numpy as np
import pytest
from test_signals import TIMEOUT_SECONDS, read_process_status, start_command, wait_until

from support import make_model, make_node, save_model

KERNELS = {
    "pool": (make_node("MaxPool", "x", "y", kernel_shape=[700, 700]), {"x": (1, 1, 1400, 1400)}),
    "causal_conv": (
        make_node("CausalConvWithState", "x w", ["y", "state"]),
        {"x": (1, 1, 1 << 20), "w": (1, 1, 1 << 18)},
    ),
}
USER_TIME_FIELD = 11
STARTUP_CLOCK_TICKS = 40


@pytest.mark.parametrize("name", KERNELS)
def test_sigint_ends_a_long_kernel(name):
    node, shapes = KERNELS[name]
    feed = {key: np.zeros(shape, np.float32) for key, shape in shapes.items()}
    model = save_model(make_model([node], feed, outputs=["y"], opset=29))
    with start_command("run", model, "--threads", 1) as process:
        wait_until(
            lambda: int(read_process_status(process.pid)[USER_TIME_FIELD]) > STARTUP_CLOCK_TICKS
        )
        process.send_signal(signal.SIGINT)
        assert process.wait(TIMEOUT_SECONDS) == -signal.SIGINT
