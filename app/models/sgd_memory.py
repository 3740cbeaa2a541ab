"""Keeping vectors close to the CPU, which decides how fast SGD is."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from app.data.arrays import Floats
from app.scoring.lanes import LANES, intrinsic


def padded_zeros(rows: int, columns: int) -> Floats:
    """A matrix whose rows are whole lanes, and start on a cache line."""
    width = -(-columns // LANES) * LANES
    room = np.zeros(rows * width + LANES, np.float32)
    start = -room.ctypes.data // room.itemsize % LANES
    return room[start : start + rows * width].reshape(rows, width)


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
