"""Tests that no command overwrites its inputs, and that concurrent writes do not interleave."""

import os
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import nnparity as package
from support import (
    CLI,
    get_error_message,
    load_tensors,
    make_model,
    make_node,
    make_noise,
    read_files,
    run_cli,
    run_json_report,
    run_ort,
    save_tensors,
)
from vendors import encode_hailo_network, write_file, write_rknn, write_tidl

X = make_noise(1, 3, 8, 8)
MODEL = make_model(
    [make_node("Conv", "x w", "c", pads=[1] * 4), make_node("Relu", "c", "y")],
    {"x": X},
    {"w": make_noise(4, 3, 3, 3)},
)


def assert_rejects_overwrite(*arguments):
    original_files = read_files()
    assert "would overwrite" in get_error_message(*arguments)
    assert read_files() == original_files


@pytest.fixture
def layers():
    """Saves m.onnx and x.npy, and returns the layers' values."""
    onnx.save(MODEL, "m.onnx")
    np.save("x.npy", X)
    return run_ort(MODEL, {"x": X}, all_tensors=True)


def save_samples(directory):
    os.mkdir(directory)
    for seed in range(3):
        np.save(f"{directory}/{seed}.npy", make_noise(*X.shape, seed=seed))


def prepare_dump_directory(layers):
    save_tensors(layers, "dump")
    return "compare m.onnx -i x.npy --against dump"


def prepare_sample_directories(layers):
    save_samples("samples")
    os.mkdir("dumps")
    os.remove("x.npy")
    for seed in range(3):
        save_tensors(run_ort(MODEL, {"x": make_noise(*X.shape, seed=seed)}), f"dumps/{seed}.npz")
    return "compare m.onnx -i samples --against dumps"


def prepare_tidl_sidecar(layers):
    write_tidl("trace", {"c": layers["c"], "y": layers["y"]})
    return "compare m.onnx -i x.npy --against trace"


def prepare_rknn_table(layers):
    write_rknn("snapshot", {"simulator": layers})
    os.remove("snapshot/error_analysis.txt")
    return "compare m.onnx -i x.npy --against snapshot"


def prepare_hailo_sidecar(layers):
    network = {"input_layer1": ("input_layer", [], ["x"])}
    network["conv1"] = ("conv", ["input_layer1"], ["c_node", "y_node"])
    write_file("net.hn", encode_hailo_network(network))
    save_tensors({"net/conv1": layers["y"].transpose(0, 2, 3, 1)}, "dump.npz")
    return "compare m.onnx -i x.npy --against dump.npz"


def prepare_calibration_images(layers):
    os.mkdir("images")
    for index in range(2):
        pixels = np.random.default_rng(index).integers(0, 256, (8, 8, 3), np.uint8)
        Image.fromarray(pixels).save(f"images/{index}.png")
    os.remove("x.npy")
    return "quantize m.onnx --calib images --std 255 --target int8"


def prepare_external_data(layers):
    onnx.save(onnx.load("m.onnx"), "m.onnx", save_as_external_data=True, size_threshold=0)
    return "run m.onnx -i x.npy"


def prepare_runner_script(layers):
    save_tensors(layers, "answer.npz")
    write_file("my runner.sh", 'cp "${4#--from=}" "$3"\n')
    runner = "sh 'my runner.sh' {model} {input} {output} --from=answer.npz"
    return f"compare m.onnx -i x.npy --runner {shlex.quote(runner)}"


def prepare_runner_shell_command(layers):
    save_tensors(layers, "answer.npz")
    runner = "sh -c 'true {model} {input}; cat <answer.npz >{output}'"
    return f"compare m.onnx -i x.npy --runner {shlex.quote(runner)}"


def prepare_runner_in_path(layers):
    save_tensors(layers, "answer.npz")
    write_file("bin/engine", '#!/bin/sh\ncp "$1" "$4"\n').chmod(0o755)
    return "compare m.onnx -i x.npy --runner 'engine answer.npz {model} {input} {output}'"


@pytest.mark.parametrize(
    "prepare",
    [
        prepare_dump_directory,
        prepare_sample_directories,
        prepare_tidl_sidecar,
        prepare_rknn_table,
        prepare_hailo_sidecar,
        prepare_calibration_images,
        prepare_external_data,
        prepare_runner_script,
        prepare_runner_shell_command,
        prepare_runner_in_path,
    ],
)
def test_no_file_that_a_command_reads_is_overwritten(prepare, layers, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path('bin').resolve()}:{os.environ['PATH']}")
    command = shlex.split(prepare(layers))
    run_json_report(*command)
    for path in read_files():
        assert_rejects_overwrite(*command, "--json", path)


@pytest.mark.parametrize("create_link", [os.link, os.symlink])
def test_an_input_is_recognized_under_another_name(create_link, layers):
    command = prepare_dump_directory(layers).split()
    create_link("dump/y.npy", "report.html")
    assert_rejects_overwrite(*command, "--html", "report.html")


@pytest.mark.parametrize(
    "options",
    [
        "--qdq calib/2.npy",
        "--repair -o calib/2.npy",
        "-i samples --qdq samples/2.npy",
        "-i samples --save-statistics samples/3.npz",
    ],
)
def test_no_sample_is_overwritten_before_it_is_read(options, layers):
    save_samples("calib")
    save_samples("samples")
    save_tensors({"x": X}, "samples/3.npz")
    assert_rejects_overwrite(*f"quantize m.onnx --calib calib --target int8 {options}".split())


def test_a_dump_directory_does_not_replace_an_input_in_it(layers):
    save_tensors({"y": X}, "data")
    assert_rejects_overwrite("run", "m.onnx", "-i", "data/y.npy", "--dump", "data")


def test_a_directory_output_does_not_replace_another_output(layers):
    os.mkdir("out")
    save_tensors({"y": -layers["y"]}, "dump.npz")
    for command in [
        "run m.onnx --dump out --save-input out/y.npy",
        "reduce m.onnx -i x.npy --against dump.npz -o bug --json bug/README.md",
    ]:
        assert "would overwrite the output" in get_error_message(*command.split())


def test_a_report_in_the_dump_directory_can_be_written_again(layers):
    command = prepare_dump_directory(layers).split()
    for _ in range(2):
        run_cli(*command, "--json", "dump/report.json", "--html", "dump/report.html")


def test_python_results_do_not_overwrite_their_inputs(layers):
    write_file("names.txt", "conv c\n")
    save_tensors({"conv": layers["c"], "y": layers["y"]}, "dump")
    save_tensors({"x": X}, "calib.npz")
    original_files = read_files()
    comparison = package.compare("m.onnx", "x.npy", against="dump", names="names.txt")
    conversion = package.convert(package.Model("m.onnx"), inputs="x.npy", fold=True)
    statistics = package.calibrate("m.onnx", "calib.npz")
    for result, path in [
        (comparison, "names.txt"),
        (conversion.model, "m.onnx"),
        (conversion.model, "x.npy"),
        (statistics, "calib.npz"),
    ]:
        with pytest.raises(package.InvalidArgumentError, match="would overwrite"):
            result.save(path)
    assert read_files() == original_files


def test_python_records_the_reads_of_workers_and_memory_maps(layers):
    for path in "a.npz", "b.npz", "samples/0.npz", "samples/1.npz":
        Path(path).parent.mkdir(exist_ok=True)
        save_tensors({"x": X}, path)
    np.save("stack.npy", make_noise(8, *X.shape[1:]))
    original_files = read_files()
    with ThreadPoolExecutor(2) as executor:
        distributed = package.calibrate("m.onnx", "samples", executor=executor)
    merged = package.calibrate("m.onnx", "a.npz").merge(package.calibrate("m.onnx", "b.npz"))
    repair = package.quantize("m.onnx", calib="stack.npy", backend="int8", repair=True)
    for result, path in (
        (distributed, "samples/1.npz"),
        (merged, "b.npz"),
        (repair.model, "stack.npy"),
    ):
        with pytest.raises(package.FileConflictError):
            result.save(path)
    assert read_files() == original_files


def test_a_report_in_a_sample_directory_can_be_written_again(layers):
    command = prepare_sample_directories(layers).split()
    for _ in range(2):
        run_cli(*command, "--json", "dumps/report.json", "--html", "samples/report.html")


def test_the_script_of_a_python_module_is_not_overwritten(layers):
    write_file("engine/main.py", "raise SystemExit(1)\n")
    runner = "python3 -m engine.main {model} {input} {output}"
    assert_rejects_overwrite("compare", "m.onnx", "--runner", runner, "--json", "engine/main.py")


def test_saved_statistics_can_be_updated_in_place(layers):
    package.calibrate("m.onnx", [X]).save("total.npz")
    package.Statistics.load("total.npz").merge("total.npz").save("total.npz")
    assert package.Statistics.load("total.npz").describe("x").sample_count == 2


def test_concurrent_commands_do_not_mix_outputs():
    nodes = [make_node("Neg", f"t{index}", f"t{index + 1}") for index in range(200)]
    onnx.save(make_model(nodes, {"t0": X}), "m.onnx")
    command = [CLI, "run", "m.onnx", "--save-input", "x.npy", "--dump", "dump", "-o", "y.npy"]
    for _ in range(8):
        processes = [
            subprocess.Popen([*command, f"--seed={seed}"], stdout=subprocess.DEVNULL)
            for seed in range(3)
        ]
        assert [process.wait(60) for process in processes] == [0] * 3
        arrays = [np.load("x.npy"), np.load("y.npy"), *load_tensors("dump").values()]
        assert len({np.abs(array).tobytes() for array in arrays}) == 1


def test_concurrent_threads_do_not_mix_tensors():
    def save_dump(value):
        package.save_tensors({f"t{index}": np.full(1, value) for index in range(200)}, "dump")

    with ThreadPoolExecutor(3) as executor:
        for _ in range(8):
            list(executor.map(save_dump, range(3)))
            assert len({array.item() for array in load_tensors("dump").values()}) == 1
