"""Tests `make install`, `make demo` and linking against the installed library."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support import (
    BUILD,
    ROOT,
    assert_close,
    make_model,
    make_node,
    make_noise,
    make_single_node_model,
    run_cli,
    run_command,
    run_ort,
    save_model,
)

PREFIX = "/opt/parity"
HEADERS = sorted(path.name for path in (ROOT / "include/nnparity").glob("*.h"))
LIBRARIES = ["libnnparity", "libnnparity-formats"]
MANUAL = "share/man/man1/nnparity.1"
EXAMPLES = ROOT / "examples"
DEMO = [EXAMPLES / "resa" / name for name in ("model.onnx", "input.npy", "dump")]
COMPILERS = ["cc -x c -std=c99", "c++ -x c++ -std=c++11"]
WITHOUT_MAKE = {k: v for k, v in os.environ.items() if k not in ("MAKEFLAGS", "MFLAGS")}


def run_make(*arguments):
    """Marks the build as up to date, so that different flags do not trigger a rebuild."""
    build = os.path.relpath(BUILD, ROOT)
    no_rebuild = ["-o", "all", "-o", f"{build}/bin/nnparity", f"BUILD={build}"]
    return run_command("make", "-s", "-C", ROOT, *no_rebuild, *arguments, env=WITHOUT_MAKE)


def list_files(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if not path.is_dir()}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    directory = tmp_path_factory.mktemp("prefix")
    run_make("install", f"PREFIX={directory}")
    return directory


def run_pkg_config(prefix, *options, package="nnparity"):
    search = os.pathsep.join([f"{prefix}/lib/pkgconfig", os.environ.get("PKG_CONFIG_PATH", "")])
    environment = {**os.environ, "PKG_CONFIG_PATH": search}
    return run_command("pkg-config", *options, package, env=environment).stdout.split()


def test_staged_install_uses_prefix_and_uninstalls(tmp_path):
    stage = tmp_path / "staging area"
    run_make("install", f"PREFIX={PREFIX}", f"DESTDIR={stage}")
    staged = stage / PREFIX.lstrip("/")
    libraries = {f"lib/{name}.{suffix}" for name in LIBRARIES for suffix in ("a", "so", "so.1")}
    headers = {f"include/nnparity/{name}" for name in HEADERS}
    assert list_files(staged) >= {"bin/nnparity", MANUAL, *libraries, *headers}
    assert len(list_files(stage)) == len(list_files(staged))
    assert (staged / "lib/libnnparity.so").resolve(strict=True).parent == (staged / "lib").resolve()
    assert run_pkg_config(staged, "--variable=libdir") == [f"{PREFIX}/lib"]
    assert run_pkg_config(staged, "--variable=includedir") == [f"{PREFIX}/include"]
    run_make("uninstall", f"PREFIX={PREFIX}", f"DESTDIR={stage}")
    assert list_files(stage) == set()


def test_command_version_matches_pkg_config(prefix):
    stdout = run_command(prefix / "bin/nnparity", "--version").stdout.split()
    assert stdout == ["nnparity", *run_pkg_config(prefix, "--modversion")]


def get_link_flags(prefix, linking, package="nnparity"):
    static = ["--static"] if linking == "static" else []
    flags = run_pkg_config(prefix, "--cflags", "--libs", *static, package=package)
    if static:
        return [re.sub(r"^-l(nnparity.*)", r"-l:lib\1.a", flag) for flag in flags]
    return [*flags, f"-Wl,-rpath,{prefix}/lib"]


def check_compare(program):
    stdout = run_command(program, *DEMO, status=1).stdout
    assert stdout.startswith("DIVERGED at /decoder/decoder.1/Resize (Resize)")
    assert re.search(r"^Proven: .*align_corners.*\(resize.coordinates\)", stdout, re.MULTILINE)
    assert run_command(program, status=2).stderr.startswith("usage: ")
    assert "absent.npz" in run_command(program, *DEMO[:2], "absent.npz", status=2).stderr


def check_convert(program):
    x = make_noise(1, 3, 5, 7)
    model = make_single_node_model("Conv", {"x": x}, {"w": make_noise(2, 3, 3, 3)})
    run_command(program, save_model(model), "nhwc.onnx")
    actual = run_ort("nhwc.onnx", {"x": x.transpose(0, 2, 3, 1)})["y"]
    assert_close(actual.transpose(0, 3, 1, 2), run_ort(model, {"x": x})["y"])


def check_toolchain(program):
    assert run_command(program).stdout.splitlines() == [
        "mixed: Conv 1x8x16x2",
        "active: Relu 1x8x16x2",
        "joined: Concat 1x8x16x5 on axis 3",
        "scores: Softmax 1x8x16x5 on axis 3",
    ]


def check_test_parity(program):
    assert "[  PASSED  ] 1 test" in run_command(program).stderr


def check_backend(prefix, backend):
    """Checks the backend's QDQ model against a NumPy implementation of its rules."""

    def fake_quantize(values, highest=127):
        scale = 2 ** np.ceil(np.log2(np.abs(values).max() / highest))
        return (np.rint(values / scale) * scale).astype(np.float32)

    def run_layer(x, w, b):
        return np.maximum(np.einsum("nchw,oc->nohw", x, w[..., 0, 0]) + b[:, None, None], 0)

    x, w, b = make_noise(1, 3, 8, 8), make_noise(4, 3, 1, 1), make_noise(4)
    nodes = [make_node("Conv", "x w b", "sum"), make_node("Relu", "sum", "y")]
    model = save_model(make_model(nodes, {"x": x}, {"w": w, "b": b}, opset=21))
    np.save("x.npy", x)
    options = ["--calib", "x.npy", "--backend", backend, "--qdq", "qdq.onnx"]
    assert "fixed_point" in run_command(prefix / "bin/nnparity", "quantize", model, *options).stdout
    expected = fake_quantize(run_layer(fake_quantize(x), fake_quantize(w), fake_quantize(b, 32767)))
    np.testing.assert_array_equal(run_ort("qdq.onnx", {"x": x})["y"], expected)


PROGRAMS = {
    "compare": check_compare,
    "convert": check_convert,
    "toolchain": check_toolchain,
    "test_parity": check_test_parity,
}


def compile_example(compiler, name, *flags):
    source = shutil.copy(EXAMPLES / f"{name}.c", ".")
    run_command(*compiler.split(), "-Wall", "-Werror", "-pedantic", source, "-o", "built", *flags)
    return "./built"


@pytest.mark.parametrize("linking", ["shared", "static"])
@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("name", PROGRAMS)
def test_example_builds_and_runs_out_of_tree(prefix, name, compiler, linking):
    cmocka = ["-lcmocka"] if name.startswith("test_") else []
    program = compile_example(compiler, name, *get_link_flags(prefix, linking), *cmocka)
    needed = run_command("readelf", "--dynamic", program).stdout
    assert ("[libnnparity.so.1]" in needed) == (linking == "shared")
    PROGRAMS[name](program)


@pytest.mark.parametrize("mode", ["-pie", "-no-pie"])
def test_static_library_links_with_lld(prefix, mode):
    flags = ["-fuse-ld=lld", mode, *get_link_flags(prefix, "static")]
    check_compare(compile_example(COMPILERS[0], "compare", *flags))


@pytest.mark.parametrize("compiler", COMPILERS)
def test_example_backend_needs_only_headers(prefix, compiler):
    flags = ["-shared", "-fPIC", *run_pkg_config(prefix, "--cflags"), "-lm"]
    check_backend(prefix, compile_example(compiler, "backends/fixed_point", *flags))


def test_cmocka_example_reports_cause_of_faulty_kernel(prefix):
    source = (EXAMPLES / "test_parity.c").read_text().replace("/ (float)taps", "/ 3")
    run_command("cc", "-x", "c", "-", *get_link_flags(prefix, "shared"), "-lcmocka", input=source)
    assert re.search(r"Proven: .*\(pool.padding\)", run_command("./a.out", status=1).stderr)


def test_cmake_builds_the_examples(prefix):
    shutil.copytree(EXAMPLES, "examples")
    run_command("cmake", "-S", "examples", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}")
    run_command("cmake", "--build", "out", env=WITHOUT_MAKE)
    for name, check in PROGRAMS.items():
        check(f"out/{name}")
    check_backend(prefix, "out/fixed_point.so")


def test_every_example_is_listed_and_every_program_is_run():
    listed = set(re.findall(r"^\| \[.*?\]\((.*?)\)", (EXAMPLES / "README.md").read_text(), re.M))
    files = {name for name in list_files(EXAMPLES) if name.endswith((".c", ".py"))}
    assert {name for name in files if not listed & {name, os.path.dirname(name)}} == set()
    assert all((EXAMPLES / name).exists() for name in listed)
    assert {path.stem for path in EXAMPLES.glob("*.c")} == set(PROGRAMS)
    assert len((EXAMPLES / "compare.c").read_text().splitlines()) <= 30


def test_the_manual_page_passes_lint(prefix):
    assert run_command("mandoc", "-T", "lint", "-W", "warning", prefix / MANUAL).stdout == ""


def test_man_page_contains_all_help_text(prefix):
    rendered = run_command("mandoc", "-T", "ascii", "-O", "width=500", prefix / MANUAL).stdout
    page = " ".join(re.sub(".\b", "", rendered).split())
    commands = re.findall(r"^  (\w+)  +[A-Z]", run_cli("--help").stdout, re.MULTILINE)
    assert {"compare", "info"} <= set(commands)
    for command in commands:
        text = run_cli(command, "--help").stdout.removeprefix("Usage:").replace("`", "")
        assert " ".join(text.split()) in page


def test_man_page_lists_environment_variables(prefix):
    sources = "".join(path.read_text() for path in (ROOT / "cli").glob("*.c"))
    section = (prefix / MANUAL).read_text().split(".SH ENVIRONMENT")[1].split(".SH")[0]
    read = set(re.findall(r'getenv\("(\w+)"\)', sources))
    assert set(re.findall(r"^\.B (\w+)", section, re.MULTILINE)) == read


IMAGE_PROGRAM = """
#include <nnparity/formats.h>
#include <stdio.h>
int main(int argc, char **argv) {
    nnpar_context *ctx;
    nnpar_tensor *x;
    nnpar_input_spec input = {sizeof input, "x", NNPAR_UINT8, 4, {1, 2, 2, 3}};
    if (nnpar_context_new(NULL, &ctx) || nnpar_picture_load(ctx, argv[1], &input, NULL, &x))
        return 1;
    fwrite(nnpar_tensor_data(x), 1, nnpar_tensor_count(x), stdout);
}
"""


@pytest.mark.parametrize("linking", ["shared", "static"])
def test_formats_library_loads_image(prefix, linking):
    flags = get_link_flags(prefix, linking, "nnparity-formats")
    run_command("cc", "-x", "c", "-", *flags, input=IMAGE_PROGRAM)
    Image.new("RGB", (5, 5), tuple(b"rgb")).save("p.png")
    assert run_command("./a.out", "p.png").stdout == "rgb" * 4


def configure_cmake_project(prefix, version, status=0):
    Path("image.c").write_text(IMAGE_PROGRAM)
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 4.4)\nproject(host C)\n"
        f"find_package(nnparity {version} REQUIRED)\nfind_package(nnparity REQUIRED)\n"
        "add_executable(image image.c)\ntarget_link_libraries(image nnparity::formats)\n"
    )
    return run_command("cmake", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}", status=status)


def test_cmake_finds_moved_installation(tmp_path):
    run_make("install", "PREFIX=/usr", "INCLUDEDIR=/usr/include/edge", f"DESTDIR={tmp_path}/stage")
    configure_cmake_project(Path("stage/usr").rename(tmp_path / "vendor sdk"), "1.0...<2")
    run_command("cmake", "--build", "out", env=WITHOUT_MAKE)
    Image.new("RGB", (5, 5), tuple(b"rgb")).save("p.png")
    assert run_command("out/image", "p.png").stdout == "rgb" * 4


@pytest.mark.parametrize("version", ["0.9", "1.999", "2"])
def test_cmake_rejects_incompatible_version(prefix, version):
    assert "compatible with requested" in configure_cmake_project(prefix, version, status=1).stderr


def test_only_formats_library_links_image_libraries(prefix):
    core, formats = (run_command("readelf", "-d", prefix / f"lib/{n}.so").stdout for n in LIBRARIES)
    assert not re.search("libpng|libjpeg|libcjson|libarchive", core)
    assert all(name in formats for name in ("libpng", "libjpeg", "[libnnparity.so.1]"))


@pytest.mark.parametrize("header", HEADERS)
@pytest.mark.parametrize("compiler", COMPILERS)
def test_each_header_compiles_alone(prefix, header, compiler):
    strict = ["-Wall", "-Wextra", "-Werror", "-pedantic-errors", "-fsyntax-only"]
    source = f"#include <nnparity/{header}>\n" * 2
    run_command(*compiler.split(), *strict, f"-I{prefix}/include", "-", input=source)


def list_exported_symbols(library):
    table = "--dynamic" if library.suffix == ".so" else "--extern-only"
    listing = run_command("nm", "--defined-only", table, library).stdout
    return set(re.findall(r"^[0-9a-f]+ [^A] ([^@\s]+)", listing, re.MULTILINE))


@pytest.mark.parametrize("name", LIBRARIES)
def test_every_exported_function_has_a_version(prefix, name):
    listing = run_command("nm", "--defined-only", "--dynamic", prefix / f"lib/{name}.so").stdout
    functions = re.findall(r" T (\S+)", listing)
    assert functions
    assert all(re.fullmatch(r"nnpar_\w+@@NNPARITY_[A-Z_]*1\.\d+", f) for f in functions)


def test_version_string_matches_version_number():
    header = (ROOT / "include/nnparity/base.h").read_text()
    major, minor, patch = map(int, run_cli("--version").stdout.split()[1].split("."))
    assert f"NNPAR_VERSION_NUMBER {major * 1000000 + minor * 1000 + patch}\n" in header


@pytest.mark.parametrize("suffix", [".so", ".a"])
def test_exported_symbols_match_header_declarations(prefix, suffix):
    headers = "".join(path.read_text() for path in (prefix / "include/nnparity").glob("*.h"))
    declared = set(re.findall(r"^NNPAR_API[^;(]*\b(nnpar_\w+)\(", headers, re.MULTILINE))
    libraries = (prefix / "lib").glob(f"libnnparity*{suffix}")
    assert "nnpar_compare" in declared
    assert {
        symbol for library in libraries for symbol in list_exported_symbols(library)
    } == declared


def test_every_function_links_from_cpp(prefix):
    functions = sorted(list_exported_symbols(prefix / "lib/libnnparity.so"))
    addresses = ", ".join(f"(void (*)())&{name}" for name in functions)
    source = (
        "#include <nnparity/files.h>\n#include <nnparity/nnparity.h>\n"
        f"void (*all[])() = {{{addresses}}};\nint main() {{}}\n"
    )
    run_command(
        "c++", "-x", "c++", "-", *run_pkg_config(prefix, "--cflags", "--libs"), input=source
    )


def test_library_imports_no_print_exit_or_process_functions(prefix):
    libraries = [prefix / f"lib/{name}.so" for name in LIBRARIES]
    listing = run_command("nm", "--dynamic", "--undefined-only", *libraries).stdout
    used = set(re.findall(r" U (\w+)", listing))
    printing = {"printf", "__printf_chk", "puts", "perror", "stdout", "stderr"}
    assert "pthread_create" in used
    assert not used & {*printing, "exit", "_exit", "abort", "system", "popen", "fork"}


def test_the_demo_prints_its_diagnosis_and_succeeds():
    assert re.search(r"^DIVERGED at \S+ \(Resize\)", run_make("demo").stdout, re.MULTILINE)
