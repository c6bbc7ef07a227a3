"""Checks that includes follow the dependency order of the directories in lib/."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A directory may include itself and those before it. An unlisted subdirectory ranks as its parent.
# docs/development.md describes each.
ORDER = [
    "core",
    "kernels",
    "graph",
    "ops",
    "analysis",
    "exec",
    "numerics",
    "onnx",
    "dumps/container",
    "dumps/readers",
    "vendors",
    "dumps",
    "faults",
    "transform/edit",
    "transform/passes",
    "transform/layout",
    "transform/rewrites",
    "transform/opset",
    "transform/verify",
    "targets",
    "backends",
    "heatmap",
    "tasks",
    "compare/numerics",
    "compare/result",
    "compare/replay",
    "compare/pairing",
    "compare/verdict",
    "compare/causes",
    "compare/summary",
    "compare",
    "quant",
    "jobs/converted",
    "jobs/samples",
    "jobs/live",
    "jobs/convert",
    "jobs/distributed",
    "jobs/reduce",
    "jobs/fault_model",
    "jobs/probe",
    "report",
]
PUBLIC_API_CLIENTS = ("include", "cli", "examples", "python")
# They declare no symbol, so libnnparity-formats still links only the public ones.
SHARED_HEADERS = (
    "core/hash.h",
    "core/lower_bound.h",
    "dumps/format_table.h",
    "dumps/layer_sources.h",
)
INCLUDE_PATTERN = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)
PROTOBUF_PATTERN = re.compile(r"pb-c\.h$|^protobuf-c/|^onnx/(protobuf|import)\.h$")


def find_directory(path: Path) -> str | None:
    """Returns the innermost entry of ORDER that contains `path`, which is relative to lib/."""
    return next((str(parent) for parent in path.parents if str(parent) in ORDER), None)


def check_include(file: Path, header: str) -> str | None:
    """Returns why `file`, which is relative to the root, may not include `header`."""
    if ".." in header:
        return "paths start at lib/"
    is_formats_header = "formats" in Path(header).parent.parts
    header_directory = find_directory(Path(header))
    if "formats" in file.parent.parts and (is_formats_header or header in SHARED_HEADERS):
        return None
    if file.parts[0] in PUBLIC_API_CLIENTS or "formats" in file.parent.parts:
        is_private = header_directory or is_formats_header
        return "only the public headers may be used here" if is_private else None
    directory = find_directory(file.relative_to("lib"))
    if directory is None:
        return f"{file.parent} is not in ORDER"
    if is_formats_header:
        return "libnnparity does not link libnnparity-formats"
    if directory != "onnx" and PROTOBUF_PATTERN.search(header):
        return "protobuf-c stays in lib/onnx"
    if header_directory and ORDER.index(header_directory) > ORDER.index(directory):
        return f"{header_directory} comes after {directory}"
    return None


def find_violations(root: Path) -> Iterator[str]:
    for top in ("lib", *PUBLIC_API_CLIENTS):
        for file in sorted((root / top).rglob("*.[ch]")):
            for header in INCLUDE_PATTERN.findall(file.read_text()):
                if reason := check_include(file.relative_to(root), header):
                    yield f"{file.relative_to(root)}: includes {header}, but {reason}"


if __name__ == "__main__":
    root_directory = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent.parent
    violations = list(find_violations(root_directory))
    print("\n".join(violations) or "The includes follow the directory order.")
    sys.exit(bool(violations))
