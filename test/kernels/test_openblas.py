"""OpenBLAS's kernel choice, memory use and thread count, for the command and for a C host."""

import os
import platform
import resource
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support import (
    BUILD,
    CLI,
    ROOT,
    make_noise,
    make_single_node_model,
    parse_json,
    run_command,
    save_model,
)

# A directory with Debian's openblas-openmp or openblas-serial in it, installed or unpacked.
VARIANT_ROOT = Path(os.environ.get("NNPARITY_OPENBLAS_ROOT", "/usr/lib/x86_64-linux-gnu"))
RAPTOR_LAKE = "Haswell,model=183"
HOST_SOURCE = r"""
#include <nnparity/nnparity.h>
#include <stdio.h>
#include <stdlib.h>
char *openblas_get_corename(void);
int main(int, char **argv)
{
    nnpar_context *ctx;
    nnpar_tensor *x, *weights, *y;
    if (nnpar_context_new(nullptr, &ctx) != NNPAR_OK) {
        return 2;
    }
    if (atoi(argv[2]) > 0) {
        nnpar_blas_set_threads(atoi(argv[2]));
    }
    if (nnpar_context_set_threads(ctx, atoi(argv[1])) ||
        nnpar_tensor_new(ctx, NNPAR_FLOAT32, 4, (int64_t[]){1, 128, 16, 16}, nullptr, &x) ||
        nnpar_tensor_new(ctx, NNPAR_FLOAT32, 4, (int64_t[]){128, 128, 1, 1}, nullptr, &weights) ||
        nnpar_conv_transpose(ctx, NNPAR_TIER_FAST, nullptr, x, weights, nullptr, &y)) {
        fputs(nnpar_context_message(ctx), stderr);
        return 2;
    }
    printf("%s %s", openblas_get_corename(), getenv("OPENBLAS_CORETYPE") ?: "unset");
}
"""

needs_qemu = pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-user"
)


@pytest.fixture(autouse=True)
def clear_blas_environment(monkeypatch):
    for name in "OPENBLAS_CORETYPE", "OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="module", params=["shared", "static"])
def host(request, tmp_path_factory):
    """With "static", OpenBLAS is linked in as it is in the wheel."""
    path = tmp_path_factory.mktemp("host") / "host"
    libraries = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lnnparity", "-lopenblas"]
    if request.param == "static":
        libraries = [BUILD / "lib/libnnparity.a", "-l:libopenblas.a", "-lprotobuf-c", "-lz", "-lm"]
    compiler = ["cc", "-std=gnu23", f"-I{ROOT}/include", "-xc", "-", "-xnone"]
    run_command(*compiler, *libraries, "-o", path, input=HOST_SOURCE)
    return path


@pytest.fixture(params=["default", "openmp", "serial"])
def blas_variant(request, monkeypatch):
    directory = VARIANT_ROOT / f"openblas-{request.param}"
    if request.param != "default":
        if not directory.is_dir():
            pytest.skip(f"{directory} is missing; set NNPARITY_OPENBLAS_ROOT")
        monkeypatch.setenv("LD_LIBRARY_PATH", str(directory))


def make_matmul_command():
    """The product is too large in every dimension for the built-in GEMM."""
    x, weights = make_noise(264, 272), make_noise(272, 288)
    save_model(make_single_node_model("MatMul", {"x": x}, {"w": weights}))
    np.save("x.npy", x)
    np.savez("dump.npz", y=(x.astype("f8") @ weights).astype("f4"))
    return [CLI, "compare", "model.onnx", "-i", "x.npy", "--against", "dump.npz", "--json", "-"]


def get_reference(*command):
    report = parse_json(run_command(*command).stdout)
    assert report["verdict"] == "match"
    return report["reference"]


@needs_qemu
@pytest.mark.parametrize(("cpu", "kernel"), [(RAPTOR_LAKE, "Haswell"), ("Nehalem", "Nehalem")])
def test_command_selects_kernel_for_instruction_set(cpu, kernel):
    reference = get_reference("qemu-x86_64", "-cpu", cpu, *make_matmul_command())
    assert reference["blas_kernel"] == kernel


@needs_qemu
def test_library_selects_avx2_unless_coretype_is_set(host, monkeypatch):
    command = ["qemu-x86_64", "-cpu", RAPTOR_LAKE, host, 1, 0]
    assert run_command(*command).stdout == "Haswell unset"
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Prescott")
    assert run_command(*command).stdout == "Prescott Prescott"


def sweep_memory_limit(command, kind=resource.RLIMIT_AS):
    """Each run must succeed or report out of memory, and both outcomes must occur."""
    statuses = set()
    for mebibytes in 100, 150, 200, 250, 300, 400, 600, 2000:
        completed = subprocess.run(
            [str(word) for word in command],
            capture_output=True,
            text=True,
            timeout=60,
            preexec_fn=lambda size=mebibytes << 20: resource.setrlimit(kind, (size, size)),
        )
        is_reported = "out of memory" in completed.stderr or "cannot start" in completed.stderr
        assert completed.returncode == 0 or (completed.returncode == 2 and is_reported), (
            mebibytes,
            completed,
        )
        statuses.add(completed.returncode)
    assert statuses == {0, 2}


@pytest.mark.parametrize("thread_count", [1, 8])
@pytest.mark.parametrize("kind", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
def test_the_command_never_hangs_under_a_memory_limit(blas_variant, kind, thread_count):
    sweep_memory_limit([*make_matmul_command(), "--threads", thread_count], kind)


@pytest.mark.parametrize(("thread_count", "blas_thread_count"), [(1, 0), (4, 1), (1, 4)])
def test_a_host_never_hangs_under_a_memory_limit(host, thread_count, blas_thread_count):
    sweep_memory_limit([host, thread_count, blas_thread_count])


def test_openblas_stays_on_one_thread(blas_variant, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    command = make_matmul_command()
    x = make_noise(2048, 1024)
    save_model(make_single_node_model("MatMul", {"x": x}, {"w": np.eye(1024, dtype="f4")}))
    np.save("x.npy", x)
    np.savez("dump.npz", y=x)
    assert get_reference(*command, "--threads", 8)["blas_threads"] == 1
