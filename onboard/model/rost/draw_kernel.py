"""One Gibbs draw in portable LLVM vectors, which compile to AVX2 and NEON alike."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from adrost_base.jit import intrinsic

LANE_COUNT = 8

_I32 = ir.IntType(32)
_I64 = ir.IntType(64)
_FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)
_INT_VECTOR = ir.VectorType(_I32, LANE_COUNT)


def _broadcast_scalar(builder: Any, value: Any, vector_type: Any) -> Any:
    first_lane = builder.insert_element(ir.Constant(vector_type, None), value, _I32(0))
    return builder.shuffle_vector(first_lane, first_lane, _INT_VECTOR([0] * LANE_COUNT))


def _shift_lanes(builder: Any, vector: Any, shift: int) -> Any:
    """Shift towards higher lanes, filling with zeros."""
    mask = [lane - shift if lane >= shift else LANE_COUNT for lane in range(LANE_COUNT)]
    return builder.shuffle_vector(vector, _FLOAT_VECTOR([0.0] * LANE_COUNT), _INT_VECTOR(mask))


@intrinsic
def draw_topic(
    _typing_context: Any,
    weights: Any,
    word: Any,
    factors: Any,
    current_factors: Any,
    current_topic: Any,
    uniform: Any,
    unroll: Any,
) -> Any:
    """Draw topic k in proportion to `weights[word, k] * factors[k]`.

    `current_topic` has `(weights[word, k] - 1) * current_factors[k]`, which excludes the token's own count.
    There are `len(unroll) * LANE_COUNT` topics: a tuple's length is known at compile time, so the loop unrolls.
    """
    signature = types.int32(weights, types.int64, factors, current_factors, types.int32, types.float32, unroll)
    vector_count = len(unroll)

    def generate_ir(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        def load_vector(argument_index: int, offset: Any) -> Any:
            data = context.make_array(signature.args[argument_index])(context, builder, args[argument_index]).data
            pointer = builder.bitcast(builder.gep(data, [offset]), _FLOAT_VECTOR.as_pointer())
            return builder.load(pointer, align=4, typ=_FLOAT_VECTOR)

        row_start = builder.mul(args[1], _I64(vector_count * LANE_COUNT))
        current_topics = _broadcast_scalar(builder, args[4], _INT_VECTOR)
        lane_sums: list[Any] = []
        for first_topic in range(0, vector_count * LANE_COUNT, LANE_COUNT):
            offset = _I64(first_topic)
            weight = load_vector(0, builder.add(row_start, offset))
            current_mass = builder.fmul(builder.fsub(weight, _FLOAT_VECTOR([1.0] * LANE_COUNT)), load_vector(3, offset))
            topics = _INT_VECTOR(list(range(first_topic, first_topic + LANE_COUNT)))
            is_current = builder.icmp_signed("==", current_topics, topics)
            mass = builder.select(is_current, current_mass, builder.fmul(weight, load_vector(2, offset)))
            lane_sums.append(builder.fadd(lane_sums[-1], mass) if lane_sums else mass)

        # Summing within each lane first leaves one prefix sum across lanes, for any number of topics.
        prefix_sums = lane_sums[-1]
        for shift in (1, 2, 4):
            prefix_sums = builder.fadd(prefix_sums, _shift_lanes(builder, prefix_sums, shift))
        target = builder.fmul(builder.extract_element(prefix_sums, _I32(LANE_COUNT - 1)), args[5])
        targets = _broadcast_scalar(builder, target, _FLOAT_VECTOR)
        remaining = builder.fsub(targets, _shift_lanes(builder, prefix_sums, 1))
        below_counts = _INT_VECTOR([0] * LANE_COUNT)
        for lane_sum in lane_sums:
            is_below = builder.fcmp_ordered("<=", lane_sum, remaining)
            below_counts = builder.add(below_counts, builder.zext(is_below, _INT_VECTOR))
        reduce_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_I32, [_INT_VECTOR]), f"llvm.vector.reduce.add.v{LANE_COUNT}i32"
        )
        position = builder.call(reduce_add, [below_counts])
        max_position = _I32(vector_count * LANE_COUNT - 1)
        position = builder.select(builder.icmp_unsigned("<", position, max_position), position, max_position)
        lane, vector_index = builder.udiv(position, _I32(vector_count)), builder.urem(position, _I32(vector_count))
        return builder.add(builder.mul(vector_index, _I32(LANE_COUNT)), lane)

    return signature, generate_ir


@intrinsic
def prefetch_row(_typing_context: Any, table: Any, word: Any, unroll: Any) -> Any:
    """Start loading `table[word]`, of `len(unroll) * LANE_COUNT` floats, into the cache."""
    signature = types.void(table, types.int64, unroll)

    def generate_ir(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        byte_pointer = ir.IntType(8).as_pointer()
        data = context.make_array(table)(context, builder, args[0]).data
        prefetch = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(ir.VoidType(), [byte_pointer, _I32, _I32, _I32]), "llvm.prefetch.p0"
        )
        row_start = builder.mul(args[1], _I64(len(unroll) * LANE_COUNT))
        for offset in range(0, len(unroll) * LANE_COUNT, 2 * LANE_COUNT):
            address = builder.bitcast(builder.gep(data, [builder.add(row_start, _I64(offset))]), byte_pointer)
            builder.call(prefetch, [address, _I32(0), _I32(3), _I32(1)])

    return signature, generate_ir
