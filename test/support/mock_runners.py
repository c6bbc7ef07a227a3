"""Runners in the test's own process: starting Python for each run would dominate the time."""

import onnx

import mock_engine
import nnparity


def run_mock_engine(model_bytes, inputs):
    model = onnx.load_from_string(model_bytes)
    try:
        mock_engine.inject_defects(model, inputs)
    except (SystemExit, mock_engine.CrashError) as error:
        raise nnparity.ModelRefusedError(str(error) or "it crashed") from None
    return mock_engine.run_model(model, inputs)


class RecordingRunner:
    """A correct engine, unless `check` raises. It takes the model and the number of the run."""

    def __init__(self, check=lambda model, run_number: None):
        self.check = check
        self.run_count = 0

    def __call__(self, model_bytes, inputs):
        model = onnx.load_from_string(model_bytes)
        self.run_count += 1
        self.check(model, self.run_count)
        return mock_engine.run_model(model, inputs)


def create_rejecting_runner(is_rejected):
    """`is_rejected` takes the model."""

    def check(model, _):
        if is_rejected(model):
            raise nnparity.ModelRefusedError("error: unsupported model")

    return RecordingRunner(check)
