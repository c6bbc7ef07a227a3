"""Job: one call into the package, with its context, callbacks and handles.

ctypes discards an exception that escapes a callback, and C then reads an undefined result. So
callbacks catch all exceptions, and the job raises them after the library returns. A signal handler
may raise before a callback enters its `try`, so the job also wraps the signal handlers.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import signal
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from ctypes import CDLL, byref, c_uint64, c_void_p, string_at
from types import FrameType
from typing import Any

from . import _abi
from ._errors import BY_STATUS, Error, InvalidArgumentError, OutOfMemoryError, ParityWarning
from ._library import lib
from ._types import Options, decode, look_up_choice

_SIGNALS = tuple(signal.valid_signals())
_PACKAGE = os.path.dirname(__file__) + os.sep
_sigaction = CDLL(None).sigaction
_SignalAction = c_uint64 * 64  # larger than struct sigaction on any platform


def _replace_handler(number: int, handler: Callable[..., object]) -> None:
    """Replaces only the Python handler. signal.signal() also resets a C handler and SA_RESTART."""
    action = _SignalAction()
    is_saved = _sigaction(int(number), None, action) == 0
    try:
        signal.signal(number, handler)
    finally:
        if is_saved:
            _sigaction(int(number), action, None)


class Handle:
    """A C object that outlives its job, with the Python objects that it may point to."""

    def __init__(self, pointer: int, free: Callable[[int], object], dependencies: object) -> None:
        self.pointer = pointer
        self.input_paths: list[bytes] = []
        self._free = free
        self._dependencies = dependencies

    def __del__(self) -> None:
        self._free(self.pointer)


class Job:
    """A context manager that frees the objects created through it, unless they are detached."""

    def __init__(
        self, options: Options | None = None, is_cancelled: Callable[[], bool] | None = None
    ) -> None:
        self.options: Options = options or {}
        for name in self.options.keys() - Options.__annotations__.keys():
            raise TypeError(
                f"got an unexpected keyword argument {name!r}; expected a parameter of the "
                f"function or one of {', '.join(Options.__annotations__)}"
            )
        self.warnings: list[str] = []
        self.has_image_input = False
        self._context = c_void_p()
        self._owned: list[tuple[c_void_p, Callable[..., object]]] = []
        self._references: list[object] = []
        self._functions: list[Callable[..., int | None]] = []
        self._temporary_directories = contextlib.ExitStack()
        self._handlers: dict[int, tuple[Any, Any]] = {}
        self._failure: BaseException | None = None
        self._in_library = False
        self._is_cancelled = is_cancelled

    def __enter__(self) -> Job:
        if lib.context_new(None, byref(self._context)) != _abi.OK:
            raise OutOfMemoryError("out of memory")
        self._owned.append((self._context, lib.context_free))
        try:
            self._configure()
        except BaseException:
            self._close()
            raise
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._close()
        if error is None:
            self._raise_failure()
            for message in dict.fromkeys(self.warnings):
                issue_warning(message)

    def call(self, function: str, *arguments: Any) -> None:
        """Calls nnpar_`function` with the context first, and raises if it fails."""
        self._in_library = True
        try:
            status = getattr(lib, function)(self._context, *arguments)
        finally:
            self._in_library = False
        self._raise_failure()
        if status != _abi.OK:
            lines = [decode(lib.context_message(self._context))]
            lines += [f"warning: {message}" for message in dict.fromkeys(self.warnings)]
            raise BY_STATUS.get(status, Error)("\n".join(lines))

    def create_object(self, kind: str, function: str, *arguments: Any) -> int:
        """Calls a function with a final output argument, which nnpar_`kind`_free() releases."""
        out = c_void_p()
        self._owned.append((out, getattr(lib, f"{kind}_free")))
        self.call(function, *arguments, byref(out))
        return out.value or 0

    def take_ownership(self, kind: str, pointer: int) -> None:
        """Adopts an object that nnpar_`kind`_free() releases."""
        self._owned.append((c_void_p(pointer), getattr(lib, f"{kind}_free")))

    def call_for_text(self, function: str, *arguments: Any) -> str:
        with self.scope():
            return string_at(self.create_object("memory", function, *arguments)).decode(
                "utf-8", "replace"
            )

    def release_ownership(self, pointer: int) -> Callable[..., object]:
        """Releases ownership of `pointer`, and returns the function that frees it."""
        for out, free in self._owned:
            if out.value == pointer:
                out.value = None
                return free
        raise LookupError(f"pointer must be an object that the job owns, got {pointer:#x}")

    def detach(self, pointer: int) -> Handle:
        handle = Handle(pointer, self.release_ownership(pointer), self._references)
        handle.input_paths = self.get_input_paths()
        return handle

    def get_input_paths(self) -> list[bytes]:
        """Returns the files that the job has read. Results store them for declare_inputs()."""
        paths = (lib.context_input_path(self._context, index) for index in itertools.count())
        return list(itertools.takewhile(bool, paths))

    def declare_inputs(self, paths: Iterable[bytes]) -> None:
        """Prevents this job from overwriting the files that an earlier job read."""
        for path in paths:
            self.call("context_declare_file", path, _abi.FILE_INPUT)

    def keep_alive(self, value: object) -> None:
        """Keeps an object that C points to alive as long as the job and its detached handles."""
        self._references.append(value)

    def create_temporary_path(self, name: str) -> str:
        """Returns a path in a new temporary directory, which is deleted when the job ends."""
        directory = self._temporary_directories.enter_context(
            tempfile.TemporaryDirectory(prefix="nnparity-")
        )
        return os.path.join(directory, name)

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Frees the objects that are created in the block when it exits."""
        count = len(self._owned)
        try:
            yield
        finally:
            self._free_down_to(count)

    def attach_callback(
        self,
        struct: _abi.Struct,
        field: str,
        function: Callable[..., int | None],
        failure_status: int = _abi.CANCELLED,
    ) -> None:
        """Sets `function` as a callback of `struct`. It does not receive the user pointer."""
        index = len(self._functions)
        self._functions.append(function)  # a handle retains the callback, but not this closure

        def invoke_callback(_user: object, *arguments: Any) -> int:
            if self._failure is not None:
                return failure_status
            try:
                try:
                    self._in_library = False
                    with self.scope():
                        return self._functions[index](*arguments) or 0
                finally:
                    self._in_library = True
            except BaseException as error:
                self._in_library = True
                self._failure = error
                return failure_status

        self.attach_unguarded_callback(struct, field, invoke_callback)

    def attach_unguarded_callback(
        self, struct: _abi.Struct, field: str, function: Callable[..., Any]
    ) -> None:
        """For a callback that cannot fail, and must run even after the job has failed."""
        callback = type(getattr(struct, field))(function)
        self.keep_alive(callback)
        setattr(struct, field, callback)

    def _configure(self) -> None:
        threads = self.options.get("threads")
        if threads is not None and threads < 1:
            raise InvalidArgumentError(f"threads= must be at least 1, got {threads}")
        self.call("context_guard_files")
        self.call("context_set_threads", threads or 0)
        for name, value in (self.options.get("limits") or {}).items():
            if isinstance(value, str) or not 0 <= value < 2**64:
                raise InvalidArgumentError(
                    f"the limit {name!r} must be a number in [0, 2**64), got {value!r}"
                )
            self.call("context_set_limit", look_up_choice(_abi.LIMITS, name, "limits="), int(value))
        callbacks = _abi.Callbacks()
        self.attach_unguarded_callback(
            callbacks, "log", lambda _, text: self.warnings.append(decode(text))
        )
        progress = self.options.get("progress")
        if progress and not callable(progress):
            raise TypeError(
                f"progress= expects a function of (task, done, total), got {progress!r}"
            )
        if progress:

            def report_progress(task: bytes, done: int, total: int) -> None:
                progress(decode(task), done, total)

            self.attach_callback(callbacks, "progress", report_progress)
        is_main = threading.current_thread() is threading.main_thread()
        if is_main:
            self._catch_signals()
        is_cancelled = self._is_cancelled or (lambda: False)
        if is_main or progress or self._is_cancelled:  # otherwise avoid taking the GIL per layer
            self.attach_unguarded_callback(
                callbacks, "cancel", lambda _: self._failure is not None or is_cancelled()
            )
        self.call("context_set_callbacks", byref(callbacks))

    def _catch_signals(self) -> None:
        def catch_signal(number: int, frame: FrameType | None) -> None:
            try:
                self._handlers[number][0](number, frame)
            except BaseException as error:
                if not self._in_library:
                    raise
                self._failure = error

        for number in _SIGNALS:
            handler = signal.getsignal(number)
            if callable(handler):
                self._handlers[number] = (handler, catch_signal)
                with contextlib.suppress(ValueError):  # a subinterpreter gets no signals
                    _replace_handler(number, catch_signal)

    def _raise_failure(self) -> None:
        failure, self._failure = self._failure, None
        if failure is not None:
            raise failure

    def _free_down_to(self, count: int) -> None:
        self._in_library = True
        try:
            while len(self._owned) > count:
                pointer, free = self._owned.pop()
                free(pointer)
        finally:
            self._in_library = False

    def _close(self) -> None:
        try:
            self._free_down_to(0)
        finally:
            self._references = []
            self._functions = []
            for number, (original, replacement) in self._handlers.items():
                if signal.getsignal(number) is replacement:
                    _replace_handler(number, original)
            self._temporary_directories.close()


def issue_warning(message: str) -> None:
    """Issues a ParityWarning, attributed to the nearest stack frame outside the package."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename.startswith((_PACKAGE, contextlib.__file__)):
        frame = frame.f_back
        level += 1
    warnings.warn(message, ParityWarning, stacklevel=level)
