"""Tests scripts/check_includes.py, which enforces the dependency order of lib/."""

import sys
from pathlib import Path

import pytest

from support import ROOT, run_command


def run_checker(file, included, status):
    Path(file).parent.mkdir(parents=True)
    Path(file).write_text(f"#include <stdio.h>\n#include {included}\n")
    return run_command(
        sys.executable, ROOT / "scripts/check_includes.py", ".", status=status
    ).stdout


@pytest.mark.parametrize(
    ("file", "included"),
    [
        ("lib/ops/a.c", '"core/memory.h"'),
        ("lib/ops/a.c", '"ops/ops.h"'),
        ("lib/onnx/a.c", '"nnpar_onnx.pb-c.h"'),
        ("cli/a.c", "<nnparity/graph.h>"),
    ],
)
def test_allowed_include_passes(file, included):
    assert file not in run_checker(file, included, status=0)


@pytest.mark.parametrize(
    ("file", "included", "why"),
    [
        ("lib/core/a.c", '"graph/graph.h"', "graph comes after core"),
        ("lib/kernels/vector/a.h", "<ops/ops.h>", "ops comes after kernels"),
        ("lib/core/a.c", '"../graph/graph.h"', "paths start at lib/"),
        ("lib/exec/a.c", '"nnpar_onnx.pb-c.h"', "protobuf-c stays in lib/onnx"),
        ("lib/extras/a.c", '"core/memory.h"', "lib/extras is not in ORDER"),
        ("lib/transform/edit/a.c", '"transform/passes/a.h"', "transform/passes comes after"),
        ("lib/vendors/a/formats/a.c", '"core/memory.h"', "only the public headers"),
        ("lib/report/a.c", '"formats/common.h"', "does not link libnnparity-formats"),
        ("cli/a.c", '"core/memory.h"', "only the public headers"),
        ("include/nnparity/a.h", '"core/memory.h"', "only the public headers"),
    ],
)
def test_forbidden_include_fails(file, included, why):
    stdout = run_checker(file, included, status=1)
    assert f"{file}: includes {included[1:-1]}" in stdout
    assert why in stdout
