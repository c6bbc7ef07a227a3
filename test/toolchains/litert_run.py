"""Run a .tflite file with LiteRT: litert_run.py RESOLVER MODEL [INPUT.npz] OUTPUT.npz

RESOLVER is a member of OpResolverType, such as BUILTIN_REF.
OUTPUT.npz holds the inputs and every operator's outputs, under the names that nnparity gives them.
Without INPUT.npz, the inputs are seeded noise. Exits with 3 if LiteRT cannot run the model.
"""

import sys

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType


def generate_input(details, generator):
    shape, dtype = details["shape"], np.dtype(details["dtype"])
    if dtype.kind == "f":
        return generator.uniform(-1, 1, shape).astype(dtype)
    if dtype.kind == "b" or not details["quantization"][0]:
        return generator.integers(0, 2, shape).astype(dtype)  # valid as indices
    return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def list_tensor_names(subgraph):
    names, seen = [], set()
    for index, tensor in enumerate(subgraph.tensors):
        name = (tensor.name or b"").decode()
        is_usable = name and "#" not in name and name not in seen
        names.append(name if is_usable else f"{name or 'tensor'}#{index}")
        seen.add(name)
    return names


def run_model(resolver, path, feed):
    with open(path, "rb") as file:
        subgraph = schema.ModelT.InitFromPackedBuf(file.read(), 0).subgraphs[0]
    names = list_tensor_names(subgraph)
    interpreter = Interpreter(
        path,
        experimental_op_resolver_type=OpResolverType[resolver],
        experimental_preserve_all_tensors=True,
        num_threads=1,
    )
    interpreter.allocate_tensors()
    generator = np.random.default_rng(0)
    for details in interpreter.get_input_details():
        name = names[details["index"]]
        value = feed[name] if feed else generate_input(details, generator)
        interpreter.set_tensor(details["index"], value)
    interpreter.invoke()
    indices = [*subgraph.inputs, *(index for op in subgraph.operators for index in op.outputs)]
    return {names[index]: interpreter.get_tensor(int(index)) for index in indices}


def main(resolver, path, *archives):
    feed = np.load(archives[0]) if len(archives) > 1 else None
    try:
        tensors = run_model(resolver, path, feed)
    except (RuntimeError, ValueError) as error:
        print(error, file=sys.stderr)
        sys.exit(3)
    np.savez(archives[-1], **tensors)


if __name__ == "__main__":
    main(*sys.argv[1:])
