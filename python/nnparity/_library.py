"""Finds and loads libnnparity and libnnparity-formats on first use."""

from __future__ import annotations

import ctypes
import os
import threading
from pathlib import Path
from typing import Any

from . import _abi
from ._errors import LibraryError

CORE_NAME = "libnnparity.so.1"
FORMATS_NAME = "libnnparity-formats.so.1"
BUNDLED = Path(__file__).resolve().parent / "_native"
_MAJOR = 1000000


def find_library_directory() -> Path | None:
    """Returns the directory of both libraries, or None to use the system's search path."""
    override = os.environ.get("NNPARITY_LIBRARY_PATH")
    if override:
        return Path(override).resolve()
    directories = [BUNDLED]
    checkout = BUNDLED.parent.parent.parent
    if (checkout / "include" / "nnparity").is_dir():
        directories.append(checkout / os.environ.get("NNPARITY_BUILD", "build") / "lib")
    return next((directory for directory in directories if (directory / CORE_NAME).exists()), None)


def _open_library(directory: Path | None, name: str) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(directory / name) if directory else name)
    except OSError as error:
        raise LibraryError(
            f"cannot load {name}: {error}. Install the wheel, run `make` in the checkout, or set "
            "NNPARITY_LIBRARY_PATH to the directory that contains it"
        ) from error


def _check_version(core: ctypes.CDLL) -> None:
    number = core.nnpar_version_number()
    if number < _abi.VERSION_NUMBER or number // _MAJOR != _abi.VERSION_NUMBER // _MAJOR:
        raise LibraryError(
            f"{core._name} has version {number // _MAJOR}.{number // 1000 % 1000}.{number % 1000}, "
            f"and this package requires {_abi.VERSION} or later, with the same major version"
        )


def _bind_functions(library: ctypes.CDLL, table: dict[str, list[Any]]) -> dict[str, Any]:
    functions = {}
    for name, (result, *arguments) in table.items():
        try:
            function = library[f"nnpar_{name}"]
        except AttributeError as error:
            raise LibraryError(
                f"{library._name} lacks nnpar_{name}; expected a library that exports every "
                f"function of version {_abi.VERSION}, so rebuild or reinstall the library"
            ) from error
        function.restype = result
        function.argtypes = arguments
        functions[name] = function
    return functions


class _Library:
    """`lib.foo` is the C function nnpar_foo."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._path = ""

    def __getattr__(self, name: str) -> Any:
        if name not in _abi.CORE and name not in _abi.FORMATS:
            raise AttributeError(name)
        self._load()
        return vars(self)[name]

    def _load(self) -> None:
        with self._lock:
            if self._path:
                return
            directory = find_library_directory()
            core = _open_library(directory, CORE_NAME)
            _check_version(core)
            functions = _bind_functions(core, _abi.CORE)
            functions.update(_bind_functions(_open_library(directory, FORMATS_NAME), _abi.FORMATS))
            if directory == BUNDLED:
                functions["blas_set_threads"](1)  # a wheel's OpenBLAS is private to it
            vars(self).update(functions)
            self._path = core._name

    def share_symbols(self) -> None:
        """Lets shared objects that are loaded later call the library without linking it."""
        self._load()
        ctypes.CDLL(self._path, mode=ctypes.RTLD_GLOBAL)


lib = _Library()


def library_version() -> str:
    """Returns the version of the loaded C library."""
    return str(lib.version().decode())


def set_blas_threads(count: int) -> None:
    """Sets the process-wide thread count of the OpenBLAS that the library links.

    nnparity is fastest with 1, which is the default for a wheel's bundled OpenBLAS.
    """
    if count < 1:
        raise ValueError(f"count, the OpenBLAS thread count, must be at least 1, got {count}")
    lib.blas_set_threads(count)
