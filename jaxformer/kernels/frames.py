"""XLA's side of a call to a kernel: the structs of jaxlib's `xla/ffi/api/c_api.h`, as Numba intrinsics.

Places in them are counted in words of 8 bytes, and are fixed within a major version of that interface.
"""

import functools
import itertools
import re
from pathlib import Path
from typing import Any

import jax
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from jaxformer.kernels.lanes import compiled

API, CONTEXT, FUTURE = 2, 3, 21
_EXTENSION, _OPERANDS, _RESULTS = 1, 9, 14
_BUFFER_DATA, _BUFFER_SHAPE = 3, 5
_EXTENSION_TYPE, _EXTENSION_METADATA, _ASKS_FOR_METADATA, _METADATA_VERSION = 1, 3, 1, 3
SCHEDULE, NEW_FUTURE, FULFIL = 17, 19, 20  # ThreadPool_Schedule, Future_Create and Future_SetAvailable

HEADER = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text(encoding="utf-8")
_VERSION = int(re.findall(r"define XLA_FFI_API_MINOR (\d+)", HEADER)[0]) << 32  # and a major version of 0
_WORD = cgutils.intp_t


def pointer_to(kind: types.Type) -> Any:
    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(signature.return_type))

    return intrinsic(lambda _, address: (types.CPointer(kind)(address), code))


words = pointer_to(types.intp)


@compiled
def answers_for_version(frame: int) -> bool:
    """XLA first calls a handler just to ask which version of the interface it speaks."""
    extension = words(frame)[_EXTENSION]
    if not extension or words(extension)[_EXTENSION_TYPE] & 0xFFFFFFFF != _ASKS_FOR_METADATA:
        return False
    words(words(extension)[_EXTENSION_METADATA])[_METADATA_VERSION] = _VERSION
    return True


@intrinsic
def ask_xla(_: Any, api: Any, function: Any, fields: Any) -> Any:
    """Calls a function with a struct of these fields. Gives its error or 0, and the first field afterwards."""

    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        all_fields = [_WORD(8 * (2 + len(fields))), _WORD(0), *cgutils.unpack_tuple(builder, values[2])]
        struct = builder.ptrtoint(cgutils.alloca_once_value(builder, cgutils.pack_array(builder, all_fields)), _WORD)
        call = builder.inttoptr(_word(builder, *values[:2]), ir.FunctionType(_WORD, [_WORD]).as_pointer())
        return cgutils.pack_array(builder, [builder.call(call, [struct]), _word(builder, struct, 2)])

    return types.UniTuple(types.intp, 2)(types.intp, types.intp, fields), code


def reader(groups: types.BaseTuple) -> Any:
    """An intrinsic that gives a call's buffers as four tuples of arrays: two of operands, and two of results."""

    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def read(kind: types.Array, buffer: Any) -> Any:
            array, size = context.make_array(kind)(context, builder), _WORD(kind.dtype.bitwidth // 8)
            shape = [_word(builder, buffer, _BUFFER_SHAPE, axis) for axis in range(kind.ndim)]
            strides = [functools.reduce(builder.mul, shape[axis + 1 :], size) for axis in range(kind.ndim)]
            data = builder.inttoptr(_word(builder, buffer, _BUFFER_DATA), array.data.type)
            context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None)
            return array._getvalue()

        operands = (_word(builder, values[0], _OPERANDS, index) for index in itertools.count())
        results = (_word(builder, values[0], _RESULTS, index) for index in itertools.count())
        tuples = [
            context.make_tuple(builder, group, [read(kind, next(buffers)) for kind in group])
            for group, buffers in zip(groups, (operands, operands, results, results), strict=True)
        ]
        return context.make_tuple(builder, groups, tuples)

    return intrinsic(lambda _, frame: (groups(frame), code))


def address_of(symbol: str) -> Any:
    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(_WORD, [_WORD]), symbol)
        return builder.ptrtoint(function, _WORD)

    return intrinsic(lambda _: (types.intp(), code))


@intrinsic
def count_down(_: Any, address: Any) -> Any:
    """Takes one from the word there, safely among threads, and gives what is left."""

    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        before = builder.atomic_rmw("sub", builder.inttoptr(values[0], _WORD.as_pointer()), _WORD(1), "acq_rel")
        return builder.sub(before, _WORD(1))

    return types.intp(address), code


def _word(builder: Any, address: Any, *places: Any) -> Any:
    """Follows a chain of pointers."""
    for place in places:
        address = builder.load(cgutils.gep_inbounds(builder, builder.inttoptr(address, _WORD.as_pointer()), place))
    return address
