"""A 16-lane vector type for Numba kernels.

Numba's own vectoriser gives up on the short loops of a point network (20 neighbours, 32 channels)
and keeps accumulators in memory. LLVM lowers these vectors to whatever the processor has.

Arrays must be C-contiguous and are addressed by flat offset. A `uint16` array holds bfloat16 and
loads as float32. A scalar operand is broadcast and takes the vector's type.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, models, overload, register_model

from .launch import Array, inlined

LANES = 16
HAS_AVX512 = "+avx512f" in (config.CPU_FEATURES or codegen.get_host_cpu_features())
_I8, _I16, _I32 = ir.IntType(8), ir.IntType(16), ir.IntType(32)
# For each mask of 8 lanes: the lanes that it selects, and then the others.
_UNSELECTED = 1 - (np.arange(256)[:, None] >> np.arange(8) & 1)
_SELECTIONS = _UNSELECTED.argsort(axis=1, kind="stable").astype(np.uint8)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector_of(manager.lookup(vector.dtype).get_value_type()))


_MASK = Vector(types.boolean)


def vector_of(element: Any) -> Any:
    return ir.VectorType(element, LANES)


def _constant(value: int) -> Any:
    return ir.Constant(vector_of(_I32), [value] * LANES)


def _loaded(array: Any) -> Vector:
    return Vector(types.float32 if array.dtype == types.uint16 else array.dtype)


def _first_vector(*operands: Any) -> Any:
    return next((operand for operand in operands if isinstance(operand, Vector)), None)


def broadcast(context: Any, builder: Any, value: Any, source: Any, target: Vector) -> Any:
    if isinstance(source, Vector):
        return value
    scalar = context.cast(builder, value, source, target.dtype)
    single = builder.insert_element(ir.Constant(vector_of(scalar.type), None), scalar, _I32(0))
    return builder.shuffle_vector(single, single, _constant(0))


def call(builder: Any, name: str, element: Any, result: Any, *args: Any) -> Any:
    """Call the LLVM intrinsic whose name has `{}` where the vector type goes."""
    signature = ir.FunctionType(result, [argument.type for argument in args])
    name = name.format(f"v{LANES}{element.intrinsic_name}")
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def address_of(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])


def _lanes_below(context: Any, builder: Any, count: Any) -> Any:
    limit = broadcast(context, builder, count, types.intp, Vector(types.int32))
    return builder.icmp_signed("<", ir.Constant(vector_of(_I32), list(range(LANES))), limit)


def _masked_load(context: Any, builder: Any, element: Any, address: Any, count: Any) -> Any:
    zero = vector_of(element)(None)
    address = builder.bitcast(address, zero.type.as_pointer())
    operands = address, _I32(1), _lanes_below(context, builder, count), zero
    return call(builder, "llvm.masked.load.{}.p0", element, zero.type, *operands)


@intrinsic
def load(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """Read up to 16 of `count` elements; the other lanes are zero."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        element = context.get_data_type(array.dtype)
        address = builder.bitcast(
            address_of(context, builder, array, *args[:2]), vector_of(element).as_pointer()
        )
        result = cgutils.alloca_once(builder, vector_of(element))
        with builder.if_else(builder.icmp_signed(">=", args[2], args[2].type(LANES))) as branches:
            with branches[0]:
                builder.store(builder.load(address, align=1), result)
            with branches[1]:
                builder.store(_masked_load(context, builder, element, address, args[2]), result)
        value = builder.load(result)
        if array.dtype == types.uint16:
            bits = builder.shl(builder.zext(value, vector_of(_I32)), _constant(16))
            return builder.bitcast(bits, vector_of(ir.FloatType()))
        return value

    return _loaded(array)(array, types.intp, types.intp), build


@intrinsic
def store(_: Any, array: Any, offset: Any, count: Any, vector: Any) -> Any:
    """Write up to 16 of `count` elements."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        value = args[3]
        if array.dtype == types.uint16:  # Round to nearest, ties to even.
            bits = builder.bitcast(value, vector_of(_I32))
            odd = builder.and_(builder.lshr(bits, _constant(16)), _constant(1))
            bits = builder.add(bits, builder.add(odd, _constant(0x7FFF)))
            value = builder.trunc(builder.lshr(bits, _constant(16)), vector_of(_I16))
        address = builder.bitcast(
            address_of(context, builder, array, *args[:2]), value.type.as_pointer()
        )
        with builder.if_else(builder.icmp_signed(">=", args[2], args[2].type(LANES))) as branches:
            with branches[0]:
                builder.store(value, address, align=1)
            with branches[1]:
                operands = value, address, _I32(1), _lanes_below(context, builder, args[2])
                name = "llvm.masked.store.{}.p0"
                call(builder, name, value.type.element, ir.VoidType(), *operands)

    return types.void(array, types.intp, types.intp, _loaded(array)), build


@intrinsic
def store_selected(_: Any, array: Any, offset: Any, mask: Any, vector: Any) -> Any:
    """Write the lanes that `mask` selects, one after another. All 16 places may be written to."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> None:
        address, value = address_of(context, builder, array, *args[:2]), args[3]
        if HAS_AVX512 and array.dtype.bitwidth == 32:  # LLVM miscompiles it for two registers.
            operands = value, args[2], value
            name = "llvm.experimental.vector.compress.{}"
            packed = call(builder, name, value.type.element, value.type, *operands)
            builder.store(packed, builder.bitcast(address, value.type.as_pointer()), align=1)
        else:
            _store_selected_by_table(context, builder, address, args[2], value)

    return types.void(array, types.intp, _MASK, Vector(array.dtype)), build


def _store_selected_by_table(
    context: Any, builder: Any, address: Any, mask: Any, value: Any
) -> None:
    """LLVM's own way has a branch for each lane. This becomes one permutation for each half."""
    half = LANES // 2
    table = context.insert_const_bytes(builder.module, _SELECTIONS.tobytes(), "sggnets.selections")
    table = builder.bitcast(table, ir.VectorType(_I8, half).as_pointer())
    for start in (0, half):
        lanes = ir.VectorType(_I32, half)(list(range(start, start + half)))
        part = builder.shuffle_vector(value, value, lanes)
        bits = builder.zext(builder.bitcast(builder.shuffle_vector(mask, mask, lanes), _I8), _I32)
        sources = builder.zext(builder.load(builder.gep(table, [bits]), align=1), lanes.type)
        packed = part.type(None)
        for lane in map(_I32, range(half)):
            chosen = builder.extract_element(part, builder.extract_element(sources, lane))
            packed = builder.insert_element(packed, chosen, lane)
        builder.store(packed, builder.bitcast(address, part.type.as_pointer()), align=1)
        address = builder.gep(address, [builder.ctpop(bits)])


@intrinsic
def lookup(_: Any, array: Any, offsets: Any) -> Any:
    """The element at each lane's own offset."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        result = vector_of(context.get_data_type(array.dtype))(None)
        for lane in map(_I32, range(LANES)):
            offset = builder.extract_element(args[1], lane)
            value = builder.load(address_of(context, builder, array, args[0], offset))
            result = builder.insert_element(result, value, lane)
        return result

    return Vector(array.dtype)(array, offsets), build


@intrinsic
def transposed(_: Any, rows: Any) -> Any:
    """A tuple of 16 vectors, with rows and lanes exchanged: four rounds of perfect shuffles."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        vectors, half = cgutils.unpack_tuple(builder, args[0]), LANES // 2
        zipped = [lane // 2 + lane % 2 * LANES for lane in range(LANES)]
        masks = [vector_of(_I32)([lane + start for lane in zipped]) for start in (0, half)]
        for _round in range(4):
            pairs = zip(vectors[:half], vectors[half:], strict=True)
            vectors = [builder.shuffle_vector(a, b, mask) for a, b in pairs for mask in masks]
        return context.make_tuple(builder, rows, vectors)

    return rows(rows), build


@intrinsic
def load_rows(_: Any, array: Any, offset: Any, step: Any, rows: Any, count: Any) -> Any:
    """A tuple of 16 vectors, `step` apart, of `count` elements. Those past `rows` are zero."""
    result = types.UniTuple(Vector(array.dtype), LANES)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        element, number, vectors = context.get_data_type(array.dtype), args[1].type, []
        for row in map(number, range(LANES)):
            at = builder.add(args[1], builder.mul(row, args[2]))
            address = address_of(context, builder, array, args[0], at)
            lanes = builder.select(builder.icmp_signed("<", row, args[3]), args[4], number(0))
            vectors.append(_masked_load(context, builder, element, address, lanes))
        return context.make_tuple(builder, result, vectors)

    return result(array, *[types.intp] * 4), build


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        element = args[0].type.element
        result = call(builder, "llvm.vector.reduce.fadd.{}", element, element, element(0), args[0])
        result.fastmath.add("reassoc")
        return result

    return vector.dtype(vector), build


@intrinsic
def full(_: Any, array: Any, value: Any) -> Any:
    """`value` in every lane, in the type that `array` loads as."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return broadcast(context, builder, args[1], value, signature.return_type)

    return _loaded(array)(array, value), build


@intrinsic
def lane_numbers(_: Any) -> Any:
    """0 to 15, as int32."""
    return Vector(types.int32)(), lambda *_: ir.Constant(vector_of(_I32), list(range(LANES)))


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    vector = _first_vector(chosen, otherwise)

    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        left = broadcast(context, builder, args[1], chosen, vector)
        return builder.select(
            args[0], left, broadcast(context, builder, args[2], otherwise, vector)
        )

    return vector(mask, chosen, otherwise), build


@intrinsic
def count_true(_: Any, mask: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
        bits = builder.zext(builder.bitcast(args[0], _I16), context.get_value_type(types.intp))
        return builder.ctpop(bits)

    return types.intp(mask), build


def _unary(name: str, *, reduces: bool = False) -> Any:
    @intrinsic
    def function(_: Any, vector: Any) -> Any:
        def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
            element = args[0].type.element
            result = call(builder, name, element, element if reduces else args[0].type, args[0])
            if reduces and isinstance(vector.dtype, types.Float):
                result.fastmath.add("nnan")  # Callers give it no NaN, and it is far quicker so.
            return result

        return (vector.dtype if reduces else vector)(vector), build

    return function


sqrt = _unary("llvm.sqrt.{}")
absolute = _unary("llvm.fabs.{}")
largest = _unary("llvm.vector.reduce.fmax.{}", reduces=True)
smallest = _unary("llvm.vector.reduce.fmin.{}", reduces=True)
smallest_integer = _unary("llvm.vector.reduce.smin.{}", reduces=True)


def _binary(emit: Callable[..., Any], *, compares: bool = False) -> Any:
    @intrinsic
    def function(_: Any, left: Any, right: Any) -> Any:
        vector = _first_vector(left, right)

        def build(context: Any, builder: Any, _: Any, args: Any) -> Any:
            a = broadcast(context, builder, args[0], left, vector)
            b = broadcast(context, builder, args[1], right, vector)
            return emit(builder, isinstance(vector.dtype, types.Float), a, b)

        return (_MASK if compares else vector)(left, right), build

    return function


def _arithmetic(name: str) -> Any:
    return _binary(lambda builder, real, a, b: getattr(builder, "f" * real + name)(a, b))


def _comparison(symbol: str) -> Any:
    def emit(builder: Any, real: bool, a: Any, b: Any) -> Any:
        if not real:
            return builder.icmp_signed(symbol, a, b)
        return (builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered)(symbol, a, b)

    return _binary(emit, compares=True)


def _extreme(symbol: str) -> Any:
    return _binary(lambda build, _, a, b: build.select(build.fcmp_ordered(symbol, a, b), a, b))


# Both give their second operand where either is NaN.
minimum, maximum = _extreme("<"), _extreme(">")


def _overload(function: Any, *operators: Any) -> None:
    def select(left: Any, right: Any) -> Any:
        if _first_vector(left, right) is not None:
            return lambda left, right: function(left, right)
        return None

    select.__annotations__.clear()  # Numba wants the same signature on both functions.
    for each in operators:
        overload(each)(select)


_overload(_arithmetic("add"), operator.add, operator.iadd)
_overload(_arithmetic("sub"), operator.sub, operator.isub)
_overload(_arithmetic("mul"), operator.mul, operator.imul)
_overload(_arithmetic("div"), operator.truediv)
_overload(_arithmetic("and_"), operator.and_)
_overload(_arithmetic("or_"), operator.or_)
_overload(_comparison("<"), operator.lt)
_overload(_comparison("<="), operator.le)
_overload(_comparison(">"), operator.gt)
_overload(_comparison(">="), operator.ge)
_overload(_comparison("=="), operator.eq)
_overload(_comparison("!="), operator.ne)


@inlined
def add_to(array: Array, offset: int, count: int, vector: Any) -> None:
    store(array, offset, count, load(array, offset, count) + vector)


@inlined
def leaky(value: Any, slope: float) -> Any:
    return where(value < 0, value * slope, value)


@inlined
def padded(count: int) -> int:
    """Up to a whole number of vectors."""
    return -(-count // LANES) * LANES
