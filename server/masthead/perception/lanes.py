"""Operations on several values at once, which Numba cannot make of a Python loop.

Neighbouring returns come in short runs, and a loop over each run would end with a mispredicted branch. The vectors here
are LLVM's own, so they compile for any processor.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types

from masthead.geometry import Flags, Floats32, Ints
from masthead.jit import kernel_no_alloc, subroutine
from masthead.perception.kernels import u32

MAX_RUN = 16
"""`run_extremes` takes this many values at once."""
_BYTE = 8
_SET_BITS = np.array([sorted(range(_BYTE), key=lambda bit: not byte >> bit & 1) for byte in range(256)], np.int32)
_intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic


def flagged(flags: Flags) -> Ints:
    """`np.flatnonzero` of contiguous flags, as int32."""
    indices = np.empty(len(flags), np.int32)
    return indices[: _list_flagged(flags, _SET_BITS, indices)]


def find_runs(keys: Ints) -> Ints:
    """The start of each run of equal keys, and then their length. Runs are cut so that none exceeds MAX_RUN."""
    is_start = np.empty(len(keys) + 1, np.bool_)
    _flag_starts(keys, is_start)
    return flagged(is_start)


@subroutine
def run_extremes(values: Floats32, start: Any, stop: Any) -> tuple[Any, Any]:
    """The least and the greatest of 1 to MAX_RUN contiguous values. They are meaningless if one is NaN."""
    if start + MAX_RUN <= len(values):
        return _extremes(values, start, stop - start)  # type: ignore[no-any-return]
    low = high = values[start]
    for i in range(start, stop):
        low, high = min(low, values[i]), max(high, values[i])
    return low, high


@kernel_no_alloc
def _flag_starts(keys: Ints, is_start: Flags) -> None:
    later, flags = keys[1:], is_start[1:]
    for i in range(len(later)):
        flags[i] = later[i] != keys[i]
    for cut in range(len(keys) // MAX_RUN + 1):
        is_start[cut * MAX_RUN] = True
    is_start[len(keys)] = True


@kernel_no_alloc
def _list_flagged(flags: Flags, set_bits: Ints, indices: Ints) -> int:
    count, whole = 0, len(flags) // _BYTE
    for byte in range(whole):  # `count` never passes the flags that were read, so there is room for eight more.
        count += _list_eight(flags, byte * _BYTE, set_bits, indices, count)
    for i in range(whole * _BYTE, len(flags)):
        indices[u32(count)] = i
        count += flags[i]
    return count


@_intrinsic
def assume_no_overlap(_typing: Any) -> Any:
    """Promises that what the calling kernel writes through one argument, it reaches through no other.

    Without it, a loop that looks values up cannot vectorize, since any store could change them.
    """

    def lower(context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        for argument in builder.function.args:
            if isinstance(argument.type, ir.PointerType):
                argument.add_attribute("noalias")
        return context.get_dummy_value()

    return types.none(), lower


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, lanes: int) -> Any:
    """A pointer to `lanes` items of a contiguous array, as one vector."""
    assert array_type.layout == "C"
    first = builder.gep(context.make_array(array_type)(context, builder, array).data, [index])
    return builder.bitcast(first, ir.VectorType(context.get_data_type(array_type.dtype), lanes).as_pointer())


def _lane_numbers(numbers: Any) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(32), len(numbers)), list(numbers))


def _broadcast(builder: Any, number: Any, lanes: int) -> Any:
    zeros = _lane_numbers([0] * lanes)
    single = builder.insert_element(zeros, builder.trunc(number, ir.IntType(32)), ir.IntType(32)(0))
    return builder.shuffle_vector(single, single, zeros)


@_intrinsic
def _extremes(_typing: Any, values: Any, start: Any, count: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        window = builder.load(_address(context, builder, values, arguments[0], arguments[1], MAX_RUN), align=1)
        is_used = builder.icmp_signed("<", _lane_numbers(range(MAX_RUN)), _broadcast(builder, arguments[2], MAX_RUN))
        first = builder.shuffle_vector(window, window, _lane_numbers([0] * MAX_RUN))
        window, found = builder.select(is_used, window, first), []
        for order in "<>":
            best = window
            while half := best.type.count // 2:
                a, b = (builder.shuffle_vector(best, best, _lane_numbers(range(k, k + half))) for k in (0, half))
                best = builder.select(builder.fcmp_ordered(order, a, b), a, b)
            found.append(builder.extract_element(best, ir.IntType(32)(0)))
        return context.make_tuple(builder, signature.return_type, found)

    return types.UniTuple(values.dtype, 2)(values, types.int64, types.int64), lower


@_intrinsic
def _list_eight(_typing: Any, flags: Any, start: Any, set_bits: Any, indices: Any, count: Any) -> Any:
    """Writes eight indices from `count` on, of which the flagged ones come first. Returns how many those are."""

    def lower(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        eight = builder.load(_address(context, builder, flags, arguments[0], arguments[1], _BYTE), align=1)
        bits = builder.bitcast(builder.icmp_unsigned("!=", eight, eight.type(None)), ir.IntType(_BYTE))
        byte = builder.zext(bits, ir.IntType(64))
        row = _address(context, builder, set_bits, arguments[2], builder.mul(byte, byte.type(_BYTE)), _BYTE)
        listed = builder.add(builder.load(row, align=1), _broadcast(builder, arguments[1], _BYTE))
        builder.store(listed, _address(context, builder, indices, arguments[3], arguments[4], _BYTE), align=1)
        return builder.ctpop(byte)

    return types.int64(flags, types.int64, set_bits, indices, types.int64), lower
