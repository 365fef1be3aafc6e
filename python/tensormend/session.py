"""Runs a plan in this process, through python/native/session.cpp."""

import ctypes
import functools
import os
import threading
import warnings
import weakref
from collections.abc import Mapping
from ctypes import POINTER, c_bool, c_char, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any, NamedTuple, NoReturn

import numpy as np
import numpy.typing as npt

from tensormend.cores import all_cores
from tensormend.errors import Error, InputError, error_for
from tensormend.options import File
from tensormend.programs import NATIVE, default_ort_library

Array = npt.NDArray[Any]
INPUTS, OPTIONAL_INPUTS, OUTPUTS = range(3)
MAX_RANK = 32


class Port(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


class Failure(ctypes.Structure):
    _fields_ = (("status", c_int), ("message", c_char * 2048))

    def check(self) -> None:
        if self.status != 0:
            raise error_for(self.status, self.message.decode(errors="replace"))


class TensorView(ctypes.Structure):
    _fields_ = (
        ("name", c_void_p),
        ("name_size", c_size_t),
        ("shape", c_int64 * MAX_RANK),
        ("rank", c_size_t),
        ("element_size", c_size_t),
        ("element_type", c_int),
        ("data", c_void_p),
    )


@functools.cache
def library() -> ctypes.CDLL:
    """ctypes releases the GIL for each call."""
    # The library would set it too, but without the GIL, while other threads may read the variables.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        # Its OpenMP sees all cores, and leaves the caller's thread as it was.
        with all_cores():
            native = ctypes.CDLL(str(NATIVE / "lib/libtensormend-session.so"))
    except OSError as error:
        raise Error(f"cannot load the native runtime: {error}") from error
    views = POINTER(TensorView)
    signatures: list[tuple[Any, Any, list[Any]]] = [
        (native.tensormend_open, c_void_p, [c_char_p, c_char_p, POINTER(c_int), POINTER(Failure)]),
        (native.tensormend_close, None, [c_void_p]),
        (native.tensormend_is_dynamic, c_bool, [c_void_p]),
        (native.tensormend_warning, None, [c_void_p, c_size_t, POINTER(Failure)]),
        (native.tensormend_port, c_bool, [c_void_p, c_int, c_size_t, POINTER(TensorView)]),
        (native.tensormend_run, None, [c_void_p, views, views, POINTER(Failure)]),
    ]
    for function, result, arguments in signatures:
        function.restype, function.argtypes = result, arguments
    return native


def ports_of(handle: int, kind: int) -> list[tuple[str, Port]]:
    from onnx.helper import tensor_dtype_to_np_dtype

    ports: list[tuple[str, Port]] = []
    view = TensorView()
    while library().tensormend_port(handle, kind, len(ports), view):
        name = ctypes.string_at(view.name, view.name_size).decode(errors="surrogateescape")
        dtype = tensor_dtype_to_np_dtype(view.element_type)
        if dtype.itemsize != view.element_size:  # An old onnx gives float32 for bfloat16.
            raise Error(f"the type of {name!r} needs a later release of the package onnx")
        ports.append((name, Port(dtype, tuple(view.shape[: view.rank]))))
    return ports


def array_for(name: str, port: Port, data: npt.ArrayLike, dynamic: bool) -> Array:
    array = np.asarray(data, order="C")
    found = Port(array.dtype, array.shape)
    if found != port and not (
        dynamic and (found.dtype, array.ndim) == (port.dtype, len(port.shape))
    ):
        raise InputError(f"the input {name!r} must be {'like ' * dynamic}{port}, not {found}")
    return array


def view_of(array: Array | None) -> TensorView:
    if array is None:
        return TensorView()
    return TensorView(shape=array.shape, rank=array.ndim, data=array.ctypes.data)


def copy_of(view: TensorView, port: Port) -> Array:
    array = np.empty(view.shape[: view.rank], port.dtype)
    ctypes.memmove(array.ctypes.data, view.data, array.nbytes)
    return array


class Session:
    """A plan that is ready to run. A plan is code: open only those that you trust.

    Threads that share a session take turns. Several sessions of one plan run at once, and share its
    weights. `threads` are by default those that the plan is tuned for. `ort_library` is for a plan
    with operators that ONNX Runtime runs.
    """

    def __init__(
        self, plan: File, *, threads: int | None = None, ort_library: File | None = None
    ) -> None:
        failure = Failure()
        files = [os.fsencode(file) for file in (plan, ort_library or default_ort_library())]
        if any(b"\0" in file for file in files):
            raise InputError("a file's name cannot have a null character")
        count = None if threads is None else c_int(threads)
        if count is not None and count.value != threads:
            raise InputError(f"a plan cannot run on {threads} threads")
        with all_cores():
            self._handle = library().tensormend_open(*files, count, failure)
        failure.check()
        # At exit, another thread may still be in a run.
        closer = weakref.finalize(self, library().tensormend_close, self._handle)
        closer.atexit = False  # type: ignore[misc]
        self._lock = threading.Lock()
        self._dynamic: bool = library().tensormend_is_dynamic(self._handle)
        self._inputs = ports_of(self._handle, INPUTS)
        self._optional_inputs = ports_of(self._handle, OPTIONAL_INPUTS)
        self._outputs = ports_of(self._handle, OUTPUTS)
        self._warned = 0
        self._warn()

    def _warn(self) -> None:
        while True:
            warning = Failure()
            library().tensormend_warning(self._handle, self._warned, warning)
            if warning.status != 0 or not warning.message:
                return
            self._warned += 1
            warnings.warn(warning.message.decode(errors="replace"), RuntimeWarning, stacklevel=3)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Session cannot be copied or pickled; open its plan again")

    @property
    def dynamic(self) -> bool:
        """Whether it takes each shape that its model does. Its ports have those it is tuned for."""
        return self._dynamic

    @property
    def inputs(self) -> dict[str, Port]:
        return dict(self._inputs)

    @property
    def optional_inputs(self) -> dict[str, Port]:
        """The initializers that a run may override. One that does is no faster than the model."""
        return dict(self._optional_inputs)

    @property
    def outputs(self) -> dict[str, Port]:
        return dict(self._outputs)

    def run(self, inputs: Mapping[str, npt.ArrayLike]) -> dict[str, Array]:
        """Each input must have its type, and a shape that the plan takes. The outputs are new."""
        if not isinstance(inputs, Mapping):
            raise TypeError(f"run takes a mapping with the keys {list(self.inputs)}")
        for name in inputs.keys() - self.inputs.keys() - self.optional_inputs.keys():
            raise InputError(f"the plan has no input {name!r}; it has {list(self.inputs)}")
        for name, port in self._inputs:
            if name not in inputs:
                raise InputError(f"the input {name!r} is missing; it is {port}")
        given = [
            array_for(name, port, inputs[name], self._dynamic) if name in inputs else None
            for name, port in self._inputs + self._optional_inputs
        ]
        views = (TensorView * len(given))(*map(view_of, given))
        results = (TensorView * len(self._outputs))()
        failure = Failure()
        with self._lock:
            library().tensormend_run(self._handle, views, results, failure)
            failure.check()
            self._warn()
            outputs = zip(self._outputs, results, strict=True)
            return {name: copy_of(view, port) for (name, port), view in outputs}
