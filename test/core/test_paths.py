"""Tests that names in files cannot escape their directory, and special files never block."""

import os
import tarfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import nnparity as package
from support import (
    get_error_message,
    load_tensors,
    make_model,
    make_node,
    make_noise,
    make_single_node_model,
    read_files,
    run_cli,
    run_json_report,
    run_nnparity,
    save_model,
    save_tensors,
)
from vendors import encode_hailo_network, write_file, write_rknn, write_tidl

X, W = make_noise(1, 3, 4, 4), make_noise(1, 3, 4, 4, seed=1)
OUTSIDE = "must be inside the model's directory"


def create_symlink(path, target):
    """Creates a relative symlink, as in Hugging Face's cache."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))
    return path


def make_external(tensor, location):
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=location)
    return tensor


def encode_external_data_model(location="w.data"):
    model = make_single_node_model("Add", {"x": X}, {"w": W})
    make_external(model.graph.initializer[0], location)
    return model.SerializeToString()


def assert_loads(model):
    np.testing.assert_array_equal(run_nnparity(model, {"x": X})["y"], X + W)


@pytest.mark.parametrize("secret", ["other/w.data", "model-2/w.data", "w.data", "blobs/w.data"])
@pytest.mark.parametrize("way", ["dots", "absolute", "link", "links", "linked directory"])
def test_external_data_outside_model_directory_is_rejected(way, secret):
    secret = write_file(secret, W.tobytes())
    create_symlink("model/link", secret)
    create_symlink("model/links", "model/link")
    create_symlink("model/linked directory", secret.parent)
    location = {
        "dots": f"../{secret}",
        "absolute": str(secret.resolve()),
        "linked directory": "linked directory/w.data",
    }.get(way, way)
    assert OUTSIDE in get_error_message(
        "info", write_file("model/m.onnx", encode_external_data_model(location))
    )
    with pytest.raises(package.MalformedError, match=OUTSIDE):
        package.Model(encode_external_data_model(location), data_folder="model")


def test_tensor_file_external_data_outside_directory_is_rejected():
    create_symlink("dump/w.data", write_file("secret", W.tobytes()))
    tensor = make_external(numpy_helper.from_array(W, "y"), "w.data")
    assert OUTSIDE in get_error_message("info", write_file("dump/y.pb", tensor.SerializeToString()))


def test_symlinks_inside_model_directory_are_allowed():
    create_symlink("real place/w.data", write_file("real place/store/1", W.tobytes()))
    assert_loads(write_file("real place/m.onnx", encode_external_data_model()))
    assert_loads(create_symlink("alias", "real place") / "m.onnx")
    create_symlink("farm/w.data", "real place/w.data")
    assert_loads(create_symlink("farm/m.onnx", "real place/m.onnx"))


@pytest.mark.parametrize("within", ["", "onnx/"])
@pytest.mark.parametrize("shared_store", [False, True])
def test_hugging_face_cache_symlinks(within, shared_store):
    def write_blob(name, content):
        blob_path = f"hub/models--org--net/blobs/{name}"
        if shared_store:
            return create_symlink(blob_path, write_file(f"hub/blobs/{name[:2]}/{name}", content))
        return write_file(blob_path, content)

    directory = Path(f"hub/models--org--net/snapshots/0123abc/{within}")
    model = create_symlink(
        directory / "model.onnx", write_blob("aa11", encode_external_data_model("model.onnx_data"))
    )
    data = create_symlink(directory / "model.onnx_data", write_blob("bb22", W.tobytes()))
    assert_loads(model)
    assert_loads(create_symlink("linked hub", "hub") / model.relative_to("hub"))
    assert package.Model(model.read_bytes(), data_folder=directory).inputs == ["x"]
    for secret in ("token", "hub/token", "hub/models--org--net/refs/main", "hub/other/blobs/1"):
        data.unlink()
        create_symlink(data, write_file(secret, W.tobytes()))
        assert OUTSIDE in get_error_message("info", model)


def test_symlinked_cache_blobs_directory_is_rejected():
    write_file("private/key", W.tobytes())
    create_symlink("models--a--b/blobs", "private")
    create_symlink("models--a--b/snapshots/1/w.data", "models--a--b/blobs/key")
    assert OUTSIDE in get_error_message(
        "info", write_file("models--a--b/snapshots/1/m.onnx", encode_external_data_model())
    )


def test_non_regular_external_data_is_rejected():
    model = write_file("model/m.onnx", encode_external_data_model())
    os.mkfifo("model/w.data")
    assert "not a regular file" in get_error_message("info", model)
    os.remove("model/w.data")
    create_symlink("model/w.data", "model/w.data")
    assert "symbolic links" in get_error_message("info", model)
    os.remove("model/w.data")
    create_symlink("model/w.data", os.devnull)
    assert OUTSIDE in get_error_message("info", model)


@pytest.mark.parametrize(
    "command",
    [
        "info pipe.onnx",
        *(f"run m.onnx -i pipe.{ending}" for ending in ("npy", "pb", "png", "json", "bin")),
        "info pipe.npz",
        "compare m.onnx --against d.npz --names pipe.csv",
        "info d.npz --sidecar pipe.har",
        "info d.npz --sidecar pipe.hn",
        "info traces --sidecar pipe.txt",
        "check m.onnx --target pipe.profile",
        "convert m.onnx -o o.onnx --fix pipe.json",
        "quantize m.onnx --target int8 --calib pipe.npy",
        "quantize m.onnx --target int8 --calib d.npz --statistics pipe.npz",
    ],
)
def test_fifo_is_rejected_without_blocking(command):
    save_model(make_single_node_model("Relu", {"x": X}), "m.onnx")
    save_tensors({"x": X}, "d.npz")
    write_tidl("traces", {"y": X})
    os.mkfifo(next(word for word in command.split() if word.startswith("pipe.")))
    assert "not a regular file" in get_error_message(*command.split())


def test_special_files_within_a_dump_are_skipped():
    save_tensors({"y": X}, "dump")
    for name in ("a.npy", "b.pb", "c.hn", "d.har"):
        os.mkfifo(f"dump/{name}")
    create_symlink("dump/e.npy", os.devnull)
    create_symlink("dump/up", ".")
    assert [tensor["name"] for tensor in run_json_report("info", "dump")["tensors"]] == ["y"]


@pytest.mark.parametrize("kind", ["rknn", "tidl", "har"])
def test_sidecar_names_are_not_opened_as_paths(kind):
    secret = np.full(X.shape, 12345, np.float32)
    save_tensors({"secret": secret}, ".")
    write_file("secret.txt", "12345\n" * X.size)
    names = ["../secret.npy", "../../secret.txt", "../secret", str(Path("secret.npy").resolve())]
    if kind == "rknn":
        table = write_rknn("dump", {"simulator": {"y": X}})
        write_file(table, table.read_text() + "".join(f"z{i} {n}\n" for i, n in enumerate(names)))
    elif kind == "tidl":
        write_tidl("dump", dict.fromkeys(names, X))
    else:
        save_tensors({"conv1": X}, "dump")
        with tarfile.open("dump/net.har", "w") as archive:
            network = write_file("net", encode_hailo_network({"conv1": ("conv", [], names)}))
            archive.add(network, "../escaped.hn")
            archive.add(create_symlink("q", "secret.npy"), "net.q.npz")
    before = read_files()
    tensors = run_json_report("info", "dump")["tensors"]
    assert {round(tensor["max"], 4) for tensor in tensors} == {round(float(X.max()), 4)}
    assert read_files() == before


def test_a_name_map_opens_no_file():
    save_tensors({"secret": X}, ".")
    save_tensors({"x": X, "y": X}, "dump")
    command = [
        "compare",
        save_model(make_single_node_model("Relu", {"x": X})),
        "--against",
        "dump",
        "--names",
    ]
    for name in ("../secret", "../secret.npy"):
        assert "no line names a tensor" in get_error_message(
            *command, write_file("map.csv", f"{name},y\n")
        )


def test_tensor_names_cannot_escape_output_directory():
    names = ["..", ".", "../up", "../../../up", "a/../../up", "..\\up", str(Path("up").resolve())]
    nodes = [make_node("Neg", [a], [b]) for a, b in zip(["x", *names], names, strict=False)]
    save_model(make_model(nodes, {"x": X}))
    layers = {name: X * (-1) ** (i + 1) for i, name in enumerate(names)}
    np.savez("faulty.npz", **layers | {names[-1]: np.abs(X)})
    np.save("x.npy", X)
    Path("a/b").mkdir(parents=True)
    before = read_files()
    run_cli("run", "model.onnx", "-i", "x.npy", "--dump", "a/b/dump", "-o", "a/b/outputs/")
    run_cli("reduce", "model.onnx", "-i", "x.npy", "--against", "faulty.npz", "-o", "a/b/bug")
    package.save_tensors(layers, "a/b/python")
    written = {path.parent for path in read_files().keys() - before.keys()}
    assert written == {Path("a/b", name) for name in ("dump", "outputs", "bug", "python")}
    assert len(load_tensors("a/b/python")) == len(names)
    report = run_json_report("compare", "model.onnx", "-i", "x.npy", "--against", "a/b/python")
    assert (report["verdict"], len(report["layers"])) == ("match", len(names))


def test_save_does_not_follow_external_data_symlink():
    create_symlink("rest.onnx.data", write_file("elsewhere/precious", "mine"))
    os.utime("elsewhere", (0, 0))
    model = save_model(
        make_model([make_node("Relu", "x", "a"), make_node("Neg", "a", "y")], {"x": X})
    )
    run_cli("convert", model, "--end", "a", "-o", "first.onnx", "--remainder", "rest.onnx")
    assert Path("elsewhere").stat().st_mtime == 0
    assert not list(Path().glob("*.old"))


def test_symlink_in_dump_directory_is_replaced():
    create_symlink("dump/y.npy", write_file("precious", "mine"))
    run_cli("run", save_model(make_single_node_model("Relu", {"x": X})), "--dump", "dump")
    assert Path("precious").read_text() == "mine"
    assert np.load("dump/y.npy").shape == X.shape
