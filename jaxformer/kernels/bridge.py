"""Runs a Numba function as one operation of a compiled JAX program, on XLA's own threads."""

import ctypes
import functools
import hashlib
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any

import jax
import jax.numpy as jnp
import llvmlite.binding
import numba
import numpy as np
from jaxtyping import Array
from numba import types

from jaxformer import devices
from jaxformer.kernels import frames
from jaxformer.kernels.frames import answers_for_version, ask_xla, count_down, words
from jaxformer.kernels.lanes import LANES, compiled

Shape = jax.ShapeDtypeStruct
Buffer = np.ndarray
Buffers = tuple[np.ndarray, ...]
Part = tuple[int, int]  # which, of how many
Kernel = Callable[[Part, Buffers, Buffers, Buffers], None]

_MOST_PARTS = 16
# Numba's cache would miss a change in a file that a kernel only imports.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_registering = threading.Lock()


def call(
    kernel: Kernel, inputs: Sequence[Array], results: Sequence[Shape], scratch: Sequence[Shape] = (), parts: int = 1
) -> list[Array]:
    """Runs `kernel(part, inputs, results, scratch)` for each part, side by side. Together they fill the results.

    The kernel gets tuples of NumPy arrays. Nothing checks its indices, and it can neither allocate nor raise.
    """
    groups = tuple(tuple((jnp.dtype(x.dtype).name, x.ndim) for x in group) for group in (inputs, results, scratch))
    with _registering:
        name, *_ = _registered(kernel, groups)
    run = jax.ffi.ffi_call(name, [*results, *scratch], vmap_method="sequential")
    return list(run(np.array([parts, min(parts, devices.cores())], np.int32), *inputs))[: len(results)]


def parts_for(work: float) -> int:
    """For work of about this many nanoseconds. It is the same on any number of cores, and so are sums over parts."""
    return min(2 ** max(int(work / 100_000).bit_length() - 1, 0), _MOST_PARTS)


@compiled
def share(part: Part, count: int, step: int) -> range:
    """This part's stretch of `range(0, count, step)`."""
    steps = count // step
    return range(steps * part[0] // part[1] * step, steps * (part[0] + 1) // part[1] * step, step)


@functools.cache
def _registered(kernel: Kernel, groups: tuple) -> tuple[str, Any, Any]:
    """The name that XLA knows the kernel by, for arrays of these types and ranks, and its code, to be kept alive."""
    variant = repr((kernel.__module__, groups, LANES, devices.has_int8_products(), frames.HEADER))
    name = f"jaxformer{kernel.__name__}_{hashlib.sha256(_SOURCES + variant.encode()).hexdigest()[:12]}"
    kinds = types.Tuple([types.Tuple([_array(*x) for x in group]) for group in ([("int32", 1)], *groups)])
    bound = {
        "_kernel": compiled(kernel),
        "_read": frames.reader(kinds),
        "_arrays": frames.pointer_to(kinds),
        "_task": types.ExternalFunction(f"{name}_work", _SIGNATURE),
        "_task_address": frames.address_of(f"{name}_work"),
    }

    def entry_point(template: Callable[[int], int]) -> Any:
        # A closure would do, but Numba caches none that holds a compiled function.
        function = FunctionType(template.__code__, globals() | bound)
        function.__qualname__ = name + template.__name__
        try:
            return numba.cfunc(_SIGNATURE, cache=True, _nrt=False)(function)
        except RuntimeError:  # no folder is writable
            return numba.cfunc(_SIGNATURE, _nrt=False)(function)

    llvmlite.binding.add_symbol(f"{name}_work", (work := entry_point(_work)).address)
    handle = entry_point(_handle)
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(ctypes.c_void_p(handle.address)), platform="cpu")
    return name, work, handle


def _array(dtype: str, rank: int) -> types.Array:
    return types.Array(getattr(types, dtype.replace("bfloat", "uint")), rank, "C")


# What follows is compiled for each kernel, with these names bound. A job is what the threads of one call share.
_kernel: Any = None
_read: Any = None
_arrays: Any = None
_task: Any = None
_task_address: Any = None
_SIGNATURE = types.intp(types.intp)
_malloc, _free = types.ExternalFunction("malloc", _SIGNATURE), types.ExternalFunction("free", types.void(types.intp))
_UNTAKEN_PARTS, _WORKERS, _API, _FUTURE, _ARRAYS = range(5)
_JOB_BYTES = 4096  # room for thirty arrays


def _handle(frame: int) -> int:
    """What XLA calls. It may return before the helpers are done; XLA then waits on a future."""
    if answers_for_version(frame):
        return 0
    arrays, job, api = _read(frame), _malloc(_JOB_BYTES), words(frame)[frames.API]
    parts, workers = arrays[0][0][0], arrays[0][0][1]
    _arrays(job + 8 * _ARRAYS)[0], state = arrays, words(job)
    state[_UNTAKEN_PARTS], state[_WORKERS], state[_API], state[_FUTURE] = parts, workers, api, 0
    if workers > 1:
        state[_FUTURE] = words(frame)[frames.FUTURE] = ask_xla(api, frames.NEW_FUTURE, (0,))[1]
    for _ in range(workers - 1):
        if ask_xla(api, frames.SCHEDULE, (words(frame)[frames.CONTEXT], _task_address(), job))[0]:
            count_down(job + 8 * _WORKERS)  # XLA was told to use no threads
    return _task(job)


def _work(job: int) -> int:
    (counts,), inputs, results, scratch = _arrays(job + 8 * _ARRAYS)[0]
    while True:  # Numba cannot type a walrus here
        part = count_down(job + 8 * _UNTAKEN_PARTS)
        if part < 0:
            break
        _kernel((part, np.intp(counts[0])), inputs, results, scratch)
    if count_down(job + 8 * _WORKERS) == 0:
        api, future = words(job)[_API], words(job)[_FUTURE]
        _free(job)
        if future:
            ask_xla(api, frames.FULFIL, (future,))
    return 0
