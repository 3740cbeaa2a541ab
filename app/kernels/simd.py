"""Sixteen floats as one value inside a kernel, which LLVM keeps in the CPU's vector registers.

Rows of factors are too short for Numba to vectorise well by itself. Arrays are C-contiguous
float32, and a one-dimensional array has only row 0. Lanes past the end of a row read as zero, and
are not written.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as untyped_intrinsic
from numba.extending import models, register_model

from app.data.aliases import Floats

LANES = 16

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = untyped_intrinsic
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_ZEROS = _VECTOR(None)
_ALIGNMENT = ir.IntType(32)(4)


class _Lanes(types.Type):  # type: ignore[misc]
    pass


_lanes = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def aligned_zeros(rows: int, columns: int) -> Floats:
    """A matrix that starts on a cache line, so that no load of lanes straddles two."""
    memory = np.zeros(rows * columns + LANES, np.float32)
    start = -(memory.ctypes.data // memory.itemsize) % LANES
    return memory[start : start + rows * columns].reshape(rows, columns)


def padded_zeros(rows: int, columns: int) -> Floats:
    """With rows of whole lanes."""
    return aligned_zeros(rows, -(-columns // LANES) * LANES)


def aligned(matrix: Floats) -> Floats:
    copy = aligned_zeros(*matrix.shape)
    copy[...] = matrix
    return copy


@intrinsic
def zeros(typing: Any) -> Any:
    return _lanes(), lambda *_: _ZEROS


@intrinsic
def element(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column]`, without the test for negative indices."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_locate(context, builder, array, *arguments)[0])

    return types.float32(_checked(array), types.intp, types.intp), build


@intrinsic
def load(typing: Any, array: Any, row: Any, column: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, room = _locate(context, builder, array, *arguments)
        address = builder.bitcast(address, _VECTOR.as_pointer())
        result = cgutils.alloca_once(builder, _VECTOR)
        with builder.if_else(builder.icmp_signed(">=", room, room.type(LANES))) as (whole, part):
            with whole:
                builder.store(builder.load(address, align=4), result)
            with part:
                masked = address, _ALIGNMENT, _first_lanes(builder, room), _ZEROS
                builder.store(_call(builder, "masked.load.v16f32.p0", _VECTOR, *masked), result)
        return builder.load(result)

    return _lanes(_checked(array), types.intp, types.intp), build


@intrinsic
def store(typing: Any, array: Any, row: Any, column: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, room = _locate(context, builder, array, *arguments[:3])
        address = builder.bitcast(address, _VECTOR.as_pointer())
        with builder.if_else(builder.icmp_signed(">=", room, room.type(LANES))) as (whole, part):
            with whole:
                builder.store(arguments[3], address, align=4)
            with part:
                masked = arguments[3], address, _ALIGNMENT, _first_lanes(builder, room)
                _call(builder, "masked.store.v16f32.p0", ir.VoidType(), *masked)

    return types.void(_checked(array), types.intp, types.intp, _lanes), build


@intrinsic
def add_scaled(typing: Any, lanes: Any, scale: Any, other: Any) -> Any:
    """`lanes + scale * other`, where `scale` is one number or lanes."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start, times, added = arguments
        times = times if scale == _lanes else _repeated(builder, times)
        return builder.fadd(start, builder.fmul(times, added, flags=["fast"]), flags=["fast"])

    return _lanes(_lanes, _lanes if scale == _lanes else types.float32, _lanes), build


@intrinsic
def total(typing: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zero = ir.FloatType()(0)
        return _call(builder, "vector.reduce.fadd.v16f32", zero.type, zero, *arguments)

    return types.float32(_lanes), build


@intrinsic
def registers(typing: Any, columns: Any) -> Any:
    """Room on the stack for lanes at each of a tuple's columns. LLVM turns it into registers."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        room = cgutils.alloca_once(builder, ir.ArrayType(ir.FloatType(), len(columns) * LANES))
        return builder.bitcast(room, ir.FloatType().as_pointer())

    return types.CPointer(types.float32)(columns), build


@intrinsic
def prefetch(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Starts to bring an element into the cache."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        parts = context.make_array(matrix)(context, builder, arguments[0])
        address = cgutils.get_item_pointer(context, builder, matrix, parts, arguments[1:])
        values = address, *map(ir.IntType(32), (1, 3, 1))  # to write, in the nearest data cache
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, values)

    return types.void(matrix, types.intp, types.intp), build


def _checked(array: Any) -> Any:
    if array.dtype != types.float32 or array.layout != "C":
        raise TypeError(f"Lanes need a C-contiguous float32 array, not {array}.")
    return array


def _locate(context: Any, builder: Any, kind: Any, array: Any, row: Any, column: Any) -> Any:
    """The element's address, and how many elements its row has from there on."""
    parts = context.make_array(kind)(context, builder, array)
    width = builder.extract_value(parts.shape, kind.ndim - 1)
    offset = builder.add(builder.mul(row, width), column)
    return builder.gep(parts.data, [offset]), builder.sub(width, column)


def _repeated(builder: Any, value: Any) -> Any:
    empty = ir.VectorType(value.type, LANES)(None)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), LANES)(None))


def _first_lanes(builder: Any, count: Any) -> Any:
    counts = _repeated(builder, builder.trunc(count, ir.IntType(32)))
    return builder.icmp_signed("<", counts.type(list(range(LANES))), counts)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), arguments
    )
