"""Vector instructions that reduce a short row to one number. Each is made for a row of one length."""

from collections.abc import Callable, Sequence
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils

from gpuseg.runtime.jit import instruction


def absolute_difference(length: int) -> Callable[..., int]:
    """Make `difference(one, i, other, j)`, the sum of |a - b| over `length` bytes from `one[i]` and from `other[j]`."""
    narrow = ir.VectorType(ir.IntType(8), length)
    broad = ir.VectorType(cgutils.int32_t, length)

    @instruction
    def difference(_context: Any, one: Any, i: Any, other: Any, j: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            def load(place: int) -> Any:
                data = context.make_array(signature.args[place])(context, builder, arguments[place]).data
                address = builder.bitcast(builder.gep(data, [arguments[place + 1]]), narrow.as_pointer())
                return builder.zext(builder.load(address, align=1), broad)

            signed = builder.sub(load(0), load(2))
            absolute = builder.select(builder.icmp_signed("<", signed, broad(None)), builder.neg(signed), signed)
            kind = ir.FunctionType(cgutils.int32_t, [broad])
            add_up = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.add.v{length}i32")
            return builder.call(add_up, [absolute])

        return numba.int32(one, numba.int64, other, numba.int64), generate

    return difference


def perceptron(units: int) -> Callable[..., float]:
    """Make `evaluate(weights, inputs)`, for a network with one hidden layer of so many rectified units.

    `inputs` is a tuple of floats. `weights` is float32, in rows of `units`: one for each input, the hidden biases, the
    output weights, and then the output bias alone. The order of the operations is fixed, and none is fused, so every
    processor rounds alike.
    """
    vector = ir.VectorType(ir.FloatType(), units)
    word = cgutils.int32_t

    @instruction
    def evaluate(_context: Any, weights: Any, inputs: Any) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            data = context.make_array(weights)(context, builder, arguments[0]).data

            def row(number: int, kind: Any = vector) -> Any:
                address = builder.bitcast(builder.gep(data, [word(number * units)]), kind.as_pointer())
                return builder.load(address, align=4)

            def pick(source: Any, places: Sequence[int]) -> Any:
                return builder.shuffle_vector(source, source, ir.VectorType(word, len(places))(list(places)))

            hidden = row(len(inputs))
            for number, value in enumerate(cgutils.unpack_tuple(builder, arguments[1])):
                first = builder.insert_element(vector(None), builder.fptrunc(value, vector.element), word(0))
                hidden = builder.fadd(hidden, builder.fmul(row(number), pick(first, [0] * units)))
            rectified = builder.select(builder.fcmp_ordered(">", hidden, vector(None)), hidden, vector(None))
            terms = builder.fmul(rectified, row(len(inputs) + 1))
            while half := terms.type.count // 2:
                terms = builder.fadd(pick(terms, range(half)), pick(terms, range(half, 2 * half)))
            total = builder.fadd(builder.extract_element(terms, word(0)), row(len(inputs) + 2, vector.element))
            return builder.fpext(total, ir.DoubleType())

        return numba.float64(weights, inputs), generate

    return evaluate
