"""Check that abi/pinned.c pins every public field and constant. With --add, append the rest.

abidiff ignores macros, and types and enums that no function references. The pins cover those.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

ABI_DIRECTORY = Path(__file__).resolve().parent
INCLUDE = ABI_DIRECTORY.parent / "include"
PINNED = ABI_DIRECTORY / "pinned.c"
UNPINNED_CONSTANTS = {"NNPAR_VERSION_NUMBER"}
PRINTER_SOURCE = """
#include <nnparity/formats.h>
#include <nnparity/nnparity.h>
#include <stdio.h>
#define FIELD(type, field) printf("FIELD(%s, %s, %zu, %zu);\\n", #type, #field, \\
    offsetof(type, field), sizeof ((type *)0)->field);
#define SIZE(type) printf("SIZE(%s, %zu);\\n", #type, sizeof(type));
#define VALUE(name) printf("VALUE(%s, %lld);\\n", #name, (long long)name);
"""


def parse_field_name(declaration: str) -> str:
    callback = re.search(r"\(\*(\w+)\)", declaration)
    return callback[1] if callback else re.findall(r"\w+", declaration.split("[")[0])[-1]


def list_pins(header: str) -> list[str]:
    code = re.sub(r"/\*.*?\*/", "", header, flags=re.DOTALL)
    constants = re.findall(r"^#define (NNPAR_\w+) \d", code, re.MULTILINE)
    for body in re.findall(r"\benum [\w ]*{(.*?)}", code, re.DOTALL):
        constants += re.findall(r"(NNPAR_\w+)[^,]*", body)
    pins = [f"VALUE({name}" for name in constants if name not in UNPINNED_CONSTANTS]
    for name, body in re.findall(r"\bstruct (\w+) {(.*?)}", code, re.DOTALL):
        fields = [parse_field_name(declaration) for declaration in body.split(";")[:-1]]
        pins += [f"FIELD({name}, {field}" for field in fields]
        if fields[0] != "size":  # without a `size` field, it must not grow
            pins.append(f"SIZE({name}")
    return pins


def evaluate_pins(pins: list[str]) -> str:
    source = PRINTER_SOURCE + "int main(void) {" + "".join(f"{pin})\n" for pin in pins) + "}"
    compiler = shlex.split(os.environ.get("CC", "cc"))
    with tempfile.TemporaryDirectory() as scratch:
        program = f"{scratch}/pins"
        command = [*compiler, f"-I{INCLUDE}", "-x", "c", "-", "-o", program]
        subprocess.run(command, input=source, text=True, check=True)
        return subprocess.check_output(program, text=True)


def reject_fields_in_padding(pinned: str, added: str) -> None:
    """An older caller's `size` includes the struct's trailing padding, which is uninitialized."""
    field = re.compile(r"^FIELD\((\w+), (\w+), (\d+), (\d+)\)", re.MULTILINE)
    ends = {name: int(offset) + int(size) for name, _, offset, size in field.findall(pinned)}
    for name, member, offset, _ in field.findall(added):
        if name in ends and int(offset) < ends[name] + -ends[name] % 8:
            sys.exit(f"{name}.{member} at offset {offset} is in the old padding; align it to 8")


def main() -> None:
    pinned = PINNED.read_text()
    headers = sorted(INCLUDE.glob("nnparity/*.h"))
    pins = [pin for header in headers for pin in list_pins(header.read_text())]
    missing = [pin for pin in pins if f"\n{pin}," not in pinned]
    if missing and sys.argv[1:] == ["--add"]:
        added = evaluate_pins(missing)
        reject_fields_in_padding(pinned, added)
        PINNED.write_text(pinned + added)
    elif missing:
        listing = ", ".join(f"{pin})" for pin in missing)
        sys.exit(f"Missing from abi/pinned.c; run `make abi-baseline`: {listing}")


if __name__ == "__main__":
    main()
