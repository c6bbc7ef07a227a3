"""Checks the binding's structs, constants and prototypes against the C headers."""

import ctypes
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

import nnparity
from nnparity import _abi
from support import BUILD, ROOT, run_command

HEADERS = re.sub(
    r"/\*.*?\*/",
    "",
    "".join(path.read_text() for path in sorted((ROOT / "include" / "nnparity").glob("*.h"))),
    flags=re.S,
).replace("enum NNPAR_NODISCARD", "enum")
COMPILER = os.environ.get("CC", "cc").split()


def evaluate_c_expressions(expressions):
    """Return the value of each C expression."""
    lines = "".join(f'printf("%lld\\n", (long long)({text}));\n' for text in expressions)
    Path("evaluate.c").write_text(
        "#include <nnparity/nnparity.h>\n#include <nnparity/formats.h>\n#include <stdio.h>\n"
        f"int main(void) {{\n{lines}}}\n"
    )
    run_command(*COMPILER, "-I", ROOT / "include", "evaluate.c", "-o", "evaluate")
    return dict(zip(expressions, map(int, run_command("./evaluate").stdout.split()), strict=True))


def get_c_name(struct):
    return "nnpar" + re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), struct.__name__)


def parse_c_type(declaration):
    if "*" in declaration:
        return "pointer"
    name = declaration.replace("const", "").split()[0]
    kinds = {
        "void": None,
        "float": ctypes.c_float,
        "nnpar_window": _abi.Window,
        "double": ctypes.c_double,
        "size_t": ctypes.c_size_t,
        "int64_t": ctypes.c_int64,
        "uint64_t": ctypes.c_uint64,
        "int32_t": ctypes.c_int32,
        "int": ctypes.c_int,
        "unsigned": ctypes.c_uint,
    }
    return ctypes.c_int if f"enum {name} " in HEADERS else kinds[name]


def normalize_ctype(kind):
    pointers = (ctypes.c_void_p, ctypes.c_char_p, ctypes._Pointer, ctypes._CFuncPtr)
    if kind and issubclass(kind, ctypes.Array):
        return kind._type_
    return "pointer" if kind and issubclass(kind, pointers) else kind


def parse_c_prototype(result, parameters):
    parameters = re.sub(r"\)\([^)]*\)", ")", parameters)  # drop the parameter lists of callbacks
    return [parse_c_type(part) for part in [result, *parameters.split(",")] if part != "void"]


def test_structs_have_the_sizes_and_offsets_of_c():
    actual = {}
    for struct in _abi.Struct.__subclasses__():
        name = get_c_name(struct)
        actual[f"sizeof({name})"] = struct().size
        for field, _ in struct._fields_:
            actual[f"offsetof({name}, {field})"] = getattr(struct, field).offset
            actual[f"sizeof((({name} *)0)->{field})"] = getattr(struct, field).size
    assert len(actual) > 200
    assert evaluate_c_expressions(list(actual)) == actual


@pytest.mark.parametrize("struct", _abi.Struct.__subclasses__(), ids=get_c_name)
def test_fields_and_callbacks_have_the_types_of_c(struct):
    body = re.search(rf"struct {get_c_name(struct)} {{(.*?)}}", HEADERS, re.S)[1]
    for declaration, (_, kind) in zip(body.split(";")[:-1], struct._fields_, strict=True):
        assert normalize_ctype(kind) == parse_c_type(declaration), declaration
        if callback := re.match(r"(.*?)\(\*\w+\)\((.*)\)", declaration, re.S):
            actual = [normalize_ctype(part) for part in (kind._restype_, *kind._argtypes_)]
            assert actual == parse_c_prototype(*callback.groups()), declaration


def test_constants_have_the_values_of_c():
    actual = {
        f"NNPAR_{name}": value
        for name, value in vars(_abi).items()
        if name.isupper() and isinstance(value, int)
    }
    tables = {"": _abi.DTYPES, "LIMIT_": _abi.LIMITS, "SCRIPT_": _abi.SCRIPTS}
    for prefix, table in tables.items():
        actual |= {f"NNPAR_{prefix}{key.upper()}": value for key, value in table.items()}
    assert len(actual) > 50
    assert evaluate_c_expressions(list(actual)) == actual
    assert nnparity.__version__ == nnparity.library_version()


def test_functions_have_the_prototypes_of_c():
    declared = re.findall(r"NNPAR_API ([\w\s*]+?)\bnnpar_(\w+)\((.*?)\);", HEADERS, re.S)
    c_prototypes = {name: (result, parameters) for result, name, parameters in declared}
    for name, kinds in (_abi.CORE | _abi.FORMATS).items():
        assert [normalize_ctype(kind) for kind in kinds] == parse_c_prototype(
            *c_prototypes[name]
        ), name


def test_each_status_has_distinct_exception():
    body = re.search(r"enum nnpar_status {(.*?)}", HEADERS, re.S)[1]
    error_codes = {int(number) for number in re.findall(r"= (\d+)", body)} - {0}
    assert nnparity._errors.BY_STATUS.keys() == error_codes
    assert len(set(nnparity._errors.BY_STATUS.values())) == len(error_codes)


def load_library(directory, status):
    script = "import nnparity; nnparity.library_version(); print(open('/proc/self/maps').read())"
    environment = {"PYTHONPATH": str(ROOT / "python"), "NNPARITY_LIBRARY_PATH": directory}
    return run_command(sys.executable, "-c", script, env=os.environ | environment, status=status)


def test_library_path_variable_disables_other_search_paths():
    Path("chosen").mkdir()
    assert "LibraryError: cannot load libnnparity.so.1" in load_library("chosen", 1).stderr
    for name in ("libnnparity.so.1", "libnnparity-formats.so.1"):
        shutil.copy(BUILD / "lib" / name, "chosen")
    mapped = re.findall(r"\S+/libnnparity\S+", load_library("chosen", 0).stdout)
    assert {Path(path).parent.name for path in mapped} == {"chosen"}


@pytest.mark.parametrize(("number", "version"), [(9001, "0.9.1"), (2000000, "2.0.0")])
def test_other_major_version_is_rejected(number, version):
    Path("other.c").write_text(f"int nnpar_version_number(void) {{ return {number}; }}")
    run_command(*COMPILER, "-shared", "-fPIC", "other.c", "-o", "libnnparity.so.1")
    assert f"has version {version}, and this package requires" in load_library(".", 1).stderr
