"""Writes tensors in the dump formats of vendor toolchains, as their documentation specifies."""

import base64
import io
import json
import struct
from pathlib import Path

import numpy as np

from hailo_archive import write_tar


def write_file(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def format_trace_name(number, shape, form="11", subgraph="subgraph_0"):
    n, c, h, w = shape
    return {
        "2019": f"infer_cfg.txt_{number:04}_{c:05}_{w:05}x{h:05}",
        "08": f"tidl_trace{number:04}_{n:05}_{c:05}_{w:05}x{h:05}",
        "08 named": f"tidl_trace_191_{number:04}_{n:05}_{c:05}_{w:05}x{h:05}",
        "09": f"tidl_trace{number:04}_{n:04}_0001_00001_{c:05}_{w:05}x{h:05}",
        "11": f"tidl_trace_{subgraph}_{number:04}_{n:04}_0001_00001_{c:05}_{w:05}x{h:05}",
        "11.2": f"my_net_2_{subgraph}_{number:04}_{n:04}_0001_00001_{c:05}_{w:06}x{h:05}",
    }[form]


def write_trace(directory, number, array, core="", **naming):
    suffix = "_float.bin" if array.itemsize == 4 else ".y"
    name = core + format_trace_name(number, array.shape, **naming) + suffix
    return write_file(Path(directory) / name, array.tobytes())


def write_layer_info(directory, names, subgraph="subgraph_0", mode=""):
    """Data IDs start at 1 and differ from the layer indices."""
    rows = [(0, "source"), *enumerate(names, 1), (0, "wrongly_repeated")]
    text = "".join(f"{i + 3} {number} {mode}{name} \n" for i, (number, name) in enumerate(rows))
    return write_file(Path(directory) / f"{subgraph}_tidl_net.bin.layer_info.txt", text)


def write_tidl(directory, tensors, info=None, subgraph="subgraph_0", **naming):
    for number, array in enumerate(tensors.values(), 1):
        write_trace(directory, number, array, subgraph=subgraph, **naming)
    return write_layer_info(info or directory, tensors, subgraph)


def encode_hailo_network(layers):
    """`layers` maps each name to (type, inputs, original names)."""
    described = {
        f"net/{name}": {
            "type": kind,
            "input": [f"net/{source}" for source in inputs],
            "output": [f"net/{other}" for other in layers if name in layers[other][1]],
            "params": {"clip_max": float("inf")},
        }
        | ({"original_names": originals} if originals else {})
        for name, (kind, inputs, originals) in layers.items()
    }
    return json.dumps({"name": "net", "net_params": {}, "layers": described}, indent=1)


def encode_numpy(save, *arrays, **named):
    stream = io.BytesIO()
    save(stream, *arrays, **named)
    return stream.getvalue()


def write_har(path, network, parameters=None, stem="net"):
    members = {".native.hn": b'{"layers": {}}', ".hn": network.encode(), ".metadata.json": b"{}"}
    if parameters:
        members[".q.npz"] = encode_numpy(np.savez, **parameters, words=np.array("a8_w8"))
    return write_tar(path, {stem + suffix: content for suffix, content in members.items()})


def write_rknn(directory, stages, npy=False):
    rows = {}
    for stage, tensors in stages.items():
        for name, array in tensors.items():
            stem = rows[name] = name.replace("/", "_").replace(".", "_")
            write_file(f"{directory}/{stage}/{stem}.txt", "".join(f"{v:.6f}\n" for v in array.flat))
            if npy:
                write_file(f"{directory}/{stage}/npy/{stem}.npy", encode_numpy(np.save, array))
    write_file(f"{directory}/error_analysis.txt", "# simulator_error\n")
    lines = [f"{'layer_name':60} file_name", "-" * 90]
    lines += [f"{name:60} {stem}.txt   " for name, stem in rows.items()]
    return write_file(f"{directory}/map_name_to_file.txt", "\n".join(lines) + "\n")


def encode_ieb(array):
    dims = [*array.shape] + [0] * (7 - array.ndim)
    header = struct.pack("<4s4B7I4x4Q", b"IEB0", 0, 1, 4, array.ndim, *dims, 72, array.nbytes, 0, 0)
    return header + array.tobytes()


def encode_polygraphy_array(array):
    text = base64.b64encode(encode_numpy(np.save, array)).decode()
    return {"array": text, "polygraphy_class": "ndarray"}


def write_polygraphy(path, runners):
    def encode_iteration(tensors):
        return {"outputs": {n: {"values": encode_polygraphy_array(a)} for n, a in tensors.items()}}

    runs = [[name, [encode_iteration(t) for t in passes]] for name, passes in runners.items()]
    return write_file(path, json.dumps({"lst": runs, "polygraphy_class": "RunResults"}))
