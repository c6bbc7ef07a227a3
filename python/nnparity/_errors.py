"""Exception classes: one per library status, plus those specific to the package."""

from __future__ import annotations

from . import _abi


class Error(Exception):
    """The base class of nnparity's exceptions. A divergence is a result, not an exception."""


class InvalidArgumentError(Error, ValueError):
    """An argument is invalid, or an input does not match the model."""


class FileConflictError(InvalidArgumentError):
    """The output path is a file that was read to produce the result."""


class FileError(Error, OSError):
    """A file cannot be read or written."""


class MalformedError(Error, ValueError):
    """A file or graph violates its format specification."""


class UnsupportedError(Error, NotImplementedError):
    """The input is valid, but the library does not support it."""


class OverLimitError(Error):
    """A resource limit was exceeded; see the `limits` option."""


class OutOfMemoryError(Error, MemoryError):
    """A memory allocation failed."""


class CancelledError(Error):
    """The job was canceled. Ctrl-C raises KeyboardInterrupt instead."""


class CallbackError(Error):
    """A backend, runner or operator failed, or returned an invalid result."""


class NothingComparedError(Error):
    """No tensor of the dump could be compared with the model."""


class NotEquivalentError(Error):
    """A converted or repaired model could not be verified as equivalent to the original."""


class LibraryError(Error, ImportError):
    """The C library is missing, or of the wrong version."""


class ModelRefusedError(Error):
    """A runner raises this if its engine cannot run a model. The library may then try another."""


class ParityWarning(UserWarning):
    """A library warning that is not part of any report."""


BY_STATUS: dict[int, type[Error]] = {
    _abi.INVALID_ARGUMENT: InvalidArgumentError,
    _abi.IO_ERROR: FileError,
    _abi.MALFORMED: MalformedError,
    _abi.UNSUPPORTED: UnsupportedError,
    _abi.OVER_LIMIT: OverLimitError,
    _abi.OUT_OF_MEMORY: OutOfMemoryError,
    _abi.CANCELLED: CancelledError,
    _abi.CALLBACK_FAILED: CallbackError,
    _abi.NOTHING_COMPARED: NothingComparedError,
    _abi.FILE_CONFLICT: FileConflictError,
}
