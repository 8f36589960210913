"""Vector instructions on rows of totals, which Numba would otherwise work through one number at a time.

A row of totals holds a region's size and then its sum in each channel. `fields` is as long as such a row, and only its
length matters. A tuple's length is part of its type, so one instruction covers the row. For an array, each call covers
one field.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import models, register_model

from gpuseg.runtime.jit import instruction
from gpuseg.runtime.jit.signatures import Fields

LONGEST_VECTOR = 4


class Held(numba.types.Type):
    """A vector of float64 that stays in a register."""

    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Held({count})")


@register_model(Held)
class _HeldModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Held) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.DoubleType(), kind.count))


def fields_for(channels: int) -> Fields:
    """A tuple where a row fits in one vector, and otherwise an array."""
    return (0,) * (channels + 1) if channels < LONGEST_VECTOR else np.zeros(channels + 1, np.uint8)


def _count(fields: Any) -> int:
    return len(fields) if isinstance(fields, numba.types.BaseTuple) else 1


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any, count: int) -> Any:
    start = builder.gep(context.make_array(kind)(context, builder, array).data, [index])
    return builder.bitcast(start, ir.VectorType(context.get_data_type(kind.dtype), count).as_pointer())


def _load(context: Any, builder: Any, kind: Any, array: Any, index: Any, count: int, wanted: Any) -> Any:
    vector = builder.load(_address(context, builder, kind, array, index, count), align=1)
    if context.get_data_type(kind.dtype) == context.get_data_type(wanted):
        return vector
    result = ir.VectorType(context.get_data_type(wanted), count)
    if wanted != numba.float64:
        return (builder.zext if kind.dtype.bitwidth < wanted.bitwidth else builder.trunc)(vector, result)
    if kind.dtype == numba.int64:
        # AVX2 cannot convert these, but a total is below 2^52, and so can become the mantissa of that float.
        shifted = builder.bitcast(builder.or_(vector, vector.type([0x433 << 52] * count)), result)
        return builder.fsub(shifted, result([2.0**52] * count))
    return (builder.sitofp if kind.dtype.signed else builder.uitofp)(vector, result)


def _broadcast(builder: Any, value: Any, count: int) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, count)(None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(cgutils.int32_t, count)(None))


@instruction
def vector_length(_context: Any, fields: Any) -> Any:
    return numba.int64(fields), lambda *_: cgutils.intp_t(_count(fields))


@instruction
def add_vector(_context: Any, target: Any, i: Any, source: Any, j: Any, fields: Any) -> Any:
    """target[i:] += source[j:], in whole numbers."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        address = _address(context, builder, target, arguments[0], arguments[1], _count(fields))
        addend = _load(context, builder, source, arguments[2], arguments[3], _count(fields), target.dtype)
        add = builder.fadd if target.dtype == numba.float64 else builder.add
        builder.store(add(builder.load(address, align=1), addend), address, align=1)

    return numba.void(target, numba.int64, source, numba.int64, fields), generate


@instruction
def nothing_held(_context: Any, fields: Any) -> Any:
    return Held(_count(fields))(fields), lambda *_: ir.VectorType(ir.DoubleType(), _count(fields))(None)


@instruction
def add_held(_context: Any, target: Any, i: Any, source: Any, j: Any, held: Any, is_held: Any) -> Any:
    """target[i:] += source[j:], in float64, and return the sum. If `is_held`, then `held` is target[i:].

    Loading that again would wait for the last store, and a branch would often be mispredicted. So it loads zeros.
    """

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, target, arguments[0], arguments[1], held.count)
        addend = _load(context, builder, source, arguments[2], arguments[3], held.count, numba.float64)
        zeros = cgutils.global_constant(builder.module, f"zeros{held.count}", addend.type(None))
        rest = builder.select(arguments[5], zeros, address)
        rest.set_metadata("unpredictable", builder.module.add_metadata([]))
        mask = _broadcast(builder, builder.sext(arguments[5], cgutils.intp_t), held.count)
        kept = builder.bitcast(builder.and_(builder.bitcast(arguments[4], mask.type), mask), addend.type)
        total = builder.fadd(kept, builder.fadd(addend, builder.load(rest, align=1)))
        builder.store(total, address, align=1)
        return total

    return held(target, numba.int64, source, numba.int64, held, numba.boolean), generate


@instruction
def copy_vector(_context: Any, target: Any, i: Any, source: Any, j: Any, fields: Any) -> Any:
    """target[i:] = source[j:], in integers that are not negative."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        row = _load(context, builder, source, arguments[2], arguments[3], _count(fields), target.dtype)
        builder.store(row, _address(context, builder, target, arguments[0], arguments[1], _count(fields)), align=1)

    return numba.void(target, numba.int64, source, numba.int64, fields), generate


@instruction
def crosses_within(_context: Any, left: Any, i: Any, right: Any, j: Any, sizes: Any, limit: Any, fields: Any) -> Any:
    """Whether (left[i:] * sizes[1] - right[j:] * sizes[0])² <= limit in every field, in float64."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        count = _count(fields)
        left_size, right_size = cgutils.unpack_tuple(builder, arguments[4])
        products = [
            builder.fmul(
                _load(context, builder, kind, row[0], row[1], count, numba.float64), _broadcast(builder, size, count)
            )
            for kind, row, size in ((left, arguments[:2], right_size), (right, arguments[2:4], left_size))
        ]
        cross = builder.fsub(*products)
        over = builder.fcmp_ordered(">", builder.fmul(cross, cross), _broadcast(builder, arguments[5], count))
        return builder.icmp_unsigned("==", builder.bitcast(over, ir.IntType(count)), ir.IntType(count)(0))

    return numba.boolean(left, numba.int64, right, numba.int64, sizes, numba.float64, fields), generate


@instruction
def marked_bits(_context: Any, edges: Any, start: Any, mark: Any) -> Any:
    """A bit for each of the 64 uint16 from `start` on, set if it has `mark`."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        vector = _load(context, builder, edges, arguments[0], arguments[1], 64, edges.dtype)
        marks = builder.and_(vector, _broadcast(builder, arguments[2], 64))
        return builder.bitcast(builder.icmp_unsigned("!=", marks, vector.type(None)), ir.IntType(64))

    return numba.uint64(edges, numba.int64, numba.uint16), generate


@instruction
def lower_to(_context: Any, array: Any, index: Any, value: Any) -> Any:
    """Lower an unsigned element that threads share to at most `value`."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        builder.atomic_rmw("umin", builder.gep(data, [arguments[1]]), arguments[2], "monotonic")

    return numba.void(array, numba.int64, array.dtype), generate


@instruction
def lowest_bit(_context: Any, bits: Any) -> Any:
    """Its place, or 64 if no bit is set."""
    return numba.int64(numba.uint64), lambda _, builder, __, arguments: builder.cttz(arguments[0], cgutils.false_bit)


@instruction
def square_of_int16(_context: Any, value: Any) -> Any:
    """As int32. Numba would multiply in 64 bits, and a vectorised loop would then keep some of its lanes that wide."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        widened = builder.sext(arguments[0], cgutils.int32_t)
        return builder.mul(widened, widened)

    return numba.int32(numba.int16), generate
