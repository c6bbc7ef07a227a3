"""Runs torch_checks.py in the environment of `make test-hub`, which has PyTorch."""

import os
from pathlib import Path

import pytest

from support import BUILD, ROOT, run_command

PYTHON = ROOT / os.environ.get("HUB", BUILD / "hub") / "venv" / "bin" / "python"


@pytest.mark.hub
def test_torch():
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    result = run_command(PYTHON, Path(__file__).with_name("torch_checks.py"), env=environment)
    assert result.stdout.endswith("all passed\n")
