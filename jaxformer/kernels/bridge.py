"""Runs a Numba function as one operation of a compiled JAX program, through XLA's foreign function interface."""

import ctypes
import functools
import hashlib
import itertools
import math
import re
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any

import jax
import jax.numpy as jnp
import numba
import numpy as np
from jaxtyping import Array
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from jaxformer import devices
from jaxformer.kernels.lanes import LANES

Shape = jax.ShapeDtypeStruct
Buffer = np.ndarray
Buffers = tuple[np.ndarray, ...]
Kernel = Callable[[int, Buffers, Buffers, Buffers], None]

# Places in the structs of jaxlib's `xla/ffi/api/c_api.h`, in words of 8 bytes. They are fixed within a major version.
_FRAME_EXTENSION, _FRAME_OPERANDS, _FRAME_RESULTS = 1, 9, 14
_BUFFER_DATA, _BUFFER_SHAPE = 3, 5
_EXTENSION_TYPE, _EXTENSION_METADATA, _ASKS_FOR_METADATA, _METADATA_VERSION = 1, 3, 1, 3
_HEADER = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text(encoding="utf-8")
_VERSION = int(re.findall(r"define XLA_FFI_API_MINOR (\d+)", _HEADER)[0]) << 32  # and a major version of 0

# Numba's cache would miss a change in a file that a kernel only imports.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_ELEMENTS_WORTH_A_CORE = 2**17
_registering = threading.Lock()


def call(
    kernel: Kernel, inputs: Sequence[Array], results: Sequence[Shape], scratch: Sequence[Shape] = (), start: int = 0
) -> list[Array]:
    """Runs `kernel(start, inputs, results, scratch)`, which gets tuples of NumPy arrays, and fills the results."""
    groups = tuple(tuple((jnp.dtype(x.dtype).name, x.ndim) for x in group) for group in (inputs, results, scratch))
    with _registering:
        name, _ = _registered(kernel, groups)
    run = jax.ffi.ffi_call(name, [*results, *scratch], vmap_method="sequential")
    return list(run(np.int32(start), *inputs))[: len(results)]


def call_on_all_cores(
    kernel: Kernel, inputs: Sequence[Array], results: Sequence[Shape], scratch: Sequence[Shape] = ()
) -> list[Array]:
    """In several calls that XLA runs side by side. Each gets the results' rows from its `start` on, and all inputs."""
    rows = results[0].shape[0]
    parts = max(min(devices.cores(), rows, 16, math.prod(results[0].shape) // _ELEMENTS_WORTH_A_CORE), 1)
    found = [
        call(kernel, inputs, [Shape((len(part), *x.shape[1:]), x.dtype) for x in results], scratch, part[0])
        for part in np.array_split(range(rows), parts)
    ]
    return [jnp.concatenate(pieces) for pieces in zip(*found, strict=True)]


@functools.cache
def _registered(kernel: Kernel, groups: tuple) -> tuple[str, Any]:
    """The name that XLA knows the kernel by, for arrays of these types and ranks, and its code, to be kept alive."""
    variant = _SOURCES + repr((kernel.__module__, groups, LANES, devices.has_int8_products())).encode()
    name = f"jaxformer{kernel.__name__}_{hashlib.sha256(variant).hexdigest()[:12]}"
    # A closure would do, but Numba caches none that holds a compiled function.
    bound = {"_kernel": numba.njit(kernel, error_model="numpy", _nrt=False), "_arrays": _reader(groups)}
    handler = FunctionType(_handle.__code__, globals() | bound)
    handler.__qualname__ = name
    compiled = numba.cfunc(types.intp(types.intp), cache=True, _nrt=False)(handler)
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(ctypes.c_void_p(compiled.address)), platform="cpu")
    return name, compiled


_kernel: Any = None
_arrays: Any = None


def _handle(frame: int) -> int:
    """What XLA calls: once to ask for a version, and then for each run. It returns a null pointer for success."""
    extension = _words(frame)[_FRAME_EXTENSION]
    if extension and _words(extension)[_EXTENSION_TYPE] & 0xFFFFFFFF == _ASKS_FOR_METADATA:
        _words(_words(extension)[_EXTENSION_METADATA])[_METADATA_VERSION] = _VERSION
    else:
        (start,), inputs, results, scratch = _arrays(frame)
        _kernel(start.item(), inputs, results, scratch)
    return 0


@intrinsic
def _words(_: Any, address: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], cgutils.intp_t.as_pointer())

    return types.CPointer(types.intp)(address), code


def _reader(groups: tuple) -> Any:
    """An intrinsic that gives the buffers of a call as arrays: its start, inputs, results and scratch space."""
    kinds = [
        [types.Array(getattr(types, dtype.replace("bfloat", "uint")), rank, "C") for dtype, rank in group]
        for group in ([("int32", 0)], *groups)
    ]
    result = types.Tuple([types.Tuple(group) for group in kinds])

    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def word(address: Any, *places: int) -> Any:
            for place in places:
                words = builder.inttoptr(address, cgutils.intp_t.as_pointer())
                address = builder.load(cgutils.gep_inbounds(builder, words, place))
            return address

        def read(kind: types.Array, buffer: Any) -> Any:
            array, size = context.make_array(kind)(context, builder), cgutils.intp_t(kind.dtype.bitwidth // 8)
            shape = [word(buffer, _BUFFER_SHAPE, axis) for axis in range(kind.ndim)]
            strides = [functools.reduce(builder.mul, shape[axis + 1 :], size) for axis in range(kind.ndim)]
            data = builder.inttoptr(word(buffer, _BUFFER_DATA), array.data.type)
            context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
            return array._getvalue()

        operands = (word(values[0], _FRAME_OPERANDS, index) for index in itertools.count())
        results = (word(values[0], _FRAME_RESULTS, index) for index in itertools.count())
        tuples = [
            context.make_tuple(builder, group, [read(kind, next(buffers)) for kind in group])
            for group, buffers in zip(result, (operands, operands, results, results), strict=True)
        ]
        return context.make_tuple(builder, result, tuples)

    return intrinsic(lambda _, frame: (result(frame), code))
