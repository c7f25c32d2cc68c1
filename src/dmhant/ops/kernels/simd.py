"""SIMD vectors for Numba kernels.

Numba's loop vectoriser gives up on the short, ragged loops of graphs and cascades, and has no vector
exponential. This gives kernels a value that holds several numbers, with ordinary arithmetic on it; LLVM
maps it to the registers of whatever processor it runs on. Offsets count an array's elements from its start.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

FAST = ("contract", "nsz")


class Vector(types.Type):
    """The Numba type of `size` numbers that are worked on at once."""

    def __init__(self, dtype: Any, size: int) -> None:
        self.dtype, self.size = dtype, size
        super().__init__(f"Vector({dtype}, {size})")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.size))


def _splat(builder: Any, scalar: Any, size: int) -> Any:
    vector = builder.insert_element(ir.VectorType(scalar.type, size)(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), size)([0] * size))


def _as(context: Any, builder: Any, value: Any, kind: Any, wanted: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    return _splat(builder, context.cast(builder, value, kind, wanted.dtype), wanted.size)


def _llvm(builder: Any, name: str, vector: Any, returns: Any, *arguments: Any, fast: Any = ()) -> Any:
    suffix = f"v{vector.count}{vector.element.intrinsic_name}"
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, arguments, fastmath=fast)


def _first(builder: Any, count: Any, size: int) -> Any:
    """The mask of elements below `count`, which may be negative or past the end."""
    places = ir.VectorType(ir.IntType(32), size)(list(range(size)))
    return builder.icmp_signed("<", places, _splat(builder, builder.trunc(count, ir.IntType(32)), size))


def _stored(array: Any) -> Any:
    """The element type of an array's vectors: uint16 arrays hold bfloat16, which is widened to float32."""
    return types.float32 if array.dtype == types.uint16 else array.dtype


def _access(context: Any, builder: Any, kind: Any, array: Any, offset: Any, size: int) -> tuple[Any, Any]:
    vector = ir.VectorType(context.get_value_type(kind.dtype), size)
    address = builder.gep(context.make_array(kind)(context, builder, array).data, [offset])
    return vector, builder.bitcast(address, vector.as_pointer())


@intrinsic(prefer_literal=True)
def fill(_: Any, like: Any, value: Any, size: Any) -> Any:
    """`fill(like, value, size)`: a vector of equal elements, of the type of the array `like`."""
    kind = Vector(_stored(like), size.literal_value)
    return kind(like, value, size), lambda c, b, _, values: _as(c, b, values[1], value, kind)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, count: Any, size: Any) -> Any:
    """`load(array, offset, count, size)`: `size` elements; those from `count` on are 0, and are not read."""
    kind = Vector(_stored(array), size.literal_value)

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        vector, address = _access(context, builder, array, values[0], values[1], kind.size)
        result = cgutils.alloca_once(builder, vector)
        with builder.if_else(builder.icmp_signed(">=", values[2], values[2].type(kind.size)), True) as branch:
            with branch[0]:
                builder.store(builder.load(address, align=1), result)
            with branch[1]:
                rest = (ir.IntType(32)(1), _first(builder, values[2], kind.size), vector(None))
                builder.store(_llvm(builder, "masked.load", vector, vector, address, *rest), result)
        elements = builder.load(result)
        if array.dtype != types.uint16:
            return elements
        wide = ir.VectorType(ir.IntType(32), kind.size)
        return builder.bitcast(
            builder.shl(builder.zext(elements, wide), wide(16)), context.get_value_type(kind)
        )

    return kind(array, types.int64, types.int64, size), build


@intrinsic
def store(_: Any, array: Any, offset: Any, count: Any, kind: Any) -> Any:
    """`store(array, offset, count, vector)`: write at most `count` elements."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        vector, address = _access(context, builder, array, values[0], values[1], kind.size)
        elements = values[3]
        if array.dtype == types.uint16:
            wide = ir.VectorType(ir.IntType(32), kind.size)
            rounded = builder.add(builder.bitcast(elements, wide), wide(0x8000))
            elements = builder.trunc(builder.lshr(rounded, wide(16)), vector)
        with builder.if_else(builder.icmp_signed(">=", values[2], values[2].type(kind.size)), True) as branch:
            with branch[0]:
                builder.store(elements, address, align=1)
            with branch[1]:
                rest = (ir.IntType(32)(1), _first(builder, values[2], kind.size))
                _llvm(builder, "masked.store", vector, ir.VoidType(), elements, address, *rest)

    return types.void(array, types.int64, types.int64, kind), build


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """`prefetch(array, offset)`: start bringing an element into the cache. Any offset is safe."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        arguments = [address, *map(ir.IntType(32), (0, 3, 1))]  # To read, into every level, as data
        signature = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        builder.call(cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0"), arguments)

    return types.void(array, types.int64), build


@intrinsic
def between(_: Any, start: Any, stop: Any, kind: Any) -> Any:
    """`between(start, stop, like)`: true in elements `start` to `stop − 1`."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.xor(_first(builder, values[0], kind.size), _first(builder, values[1], kind.size))

    return Vector(types.boolean, kind.size)(types.int64, types.int64, kind), build


@intrinsic
def where(_: Any, mask: Any, kind: Any, other: Any) -> Any:
    """`where(mask, vector, other)`, where `other` may be a scalar."""
    return kind(mask, kind, other), lambda c, b, _, v: b.select(v[0], v[1], _as(c, b, v[2], other, kind))


def _binary(emit: Callable[..., Any], boolean: bool = False) -> Any:
    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> Any:
        kind = left if isinstance(left, Vector) else right

        def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
            a, b = (_as(context, builder, v, k, kind) for v, k in zip(values, (left, right), strict=True))
            return emit(builder, a, b, isinstance(kind.dtype, types.Float))

        return (Vector(types.boolean, kind.size) if boolean else kind)(left, right), build

    return operation


def _arithmetic(name: str) -> Any:
    return _binary(
        lambda b, x, y, real: getattr(b, f"f{name}")(x, y, flags=FAST) if real else getattr(b, name)(x, y)
    )


def _comparison(sign: str) -> Any:
    return _binary(lambda b, x, y, real: (b.fcmp_ordered if real else b.icmp_unsigned)(sign, x, y), True)


def _register(operation: Any, *symbols: Any) -> None:
    def choose(left: Any, right: Any) -> Any:
        def apply(left: Any, right: Any) -> Any:
            return operation(left, right)

        return apply if isinstance(left, Vector) or isinstance(right, Vector) else None

    for symbol in symbols:
        overload(symbol, jit_options={"forceinline": True})(choose)


_register(_arithmetic("add"), operator.add, operator.iadd)
_register(_arithmetic("sub"), operator.sub, operator.isub)
_register(_arithmetic("mul"), operator.mul, operator.imul)
_register(_arithmetic("div"), operator.truediv)
_register(_arithmetic("xor"), operator.xor)
_register(_arithmetic("and_"), operator.and_)
_register(_comparison(">"), operator.gt)
_register(_comparison(">="), operator.ge)
_register(_comparison("=="), operator.eq)
maximum = _binary(lambda b, x, y, _: b.select(b.fcmp_ordered(">", y, x), y, x))  # A NaN on the left stays.
minimum = _binary(lambda b, x, y, _: b.select(b.fcmp_ordered("<", y, x), y, x))


@intrinsic
def total(_: Any, kind: Any) -> Any:
    """The sum of the elements."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        vector = values[0].type
        start = vector.element(-0.0)
        return _llvm(
            builder, "vector.reduce.fadd", vector, vector.element, start, values[0], fast=("reassoc",)
        )

    return kind.dtype(kind), build


@intrinsic
def largest(_: Any, kind: Any) -> Any:
    """The largest element."""
    return kind.dtype(kind), lambda c, b, _, v: _llvm(
        b, "vector.reduce.fmax", v[0].type, v[0].type.element, v[0]
    )


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    value = x.type(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        value = builder.fadd(builder.fmul(value, x, flags=FAST), x.type(coefficient), flags=FAST)
    return value


@intrinsic
def exp(_: Any, kind: Any) -> Any:
    """eˣ for x ≤ 88, to within float32 rounding; exactly 0 below −60, so no product turns denormal."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        (x,) = values
        real, whole = x.type, ir.VectorType(ir.IntType(32), kind.size)
        if kind.dtype == types.float64:
            return _llvm(builder, "exp", real, real, x)
        # eˣ = 2ⁿ·eʳ with n = round(x / ln 2). Adding 1.5·2²³ leaves n in the low bits.
        shifted = builder.fadd(
            builder.fmul(x, real(1 / math.log(2)), flags=FAST), real(1.5 * 2**23), flags=FAST
        )
        n = builder.fsub(shifted, real(1.5 * 2**23))
        r = builder.fsub(x, builder.fmul(n, real(math.log(2)), flags=FAST), flags=FAST)
        series = _polynomial(builder, r, [1 / math.factorial(k) for k in range(7)])
        power = builder.shl(builder.add(builder.bitcast(shifted, whole), whole(127)), whole(23))
        result = builder.fmul(series, builder.bitcast(power, real))
        return builder.select(builder.fcmp_ordered("<", x, real(-60.0)), real(0.0), result)

    return kind(kind), build


@intrinsic
def fade(_: Any, kind: Any) -> Any:
    """2ˣ for a float32 x ≤ 0, to 3e-6 of itself: a cheaper `exp`. Exactly 1 at 0, and 0 below −80."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        (x,) = values
        real, whole = x.type, ir.VectorType(ir.IntType(32), kind.size)
        shifted = builder.fadd(x, real(1.5 * 2**23 + 127))  # Its low bits are the exponent of 2^round(x).
        rest = builder.fsub(x, builder.fsub(shifted, real(1.5 * 2**23 + 127)))
        series = _polynomial(builder, rest, [1.0, 0.69312422, 0.24024113, 0.05590634, 0.0095823])
        power = builder.bitcast(builder.shl(builder.bitcast(shifted, whole), whole(23)), real)
        return builder.select(
            builder.fcmp_ordered("<", x, real(-80.0)), real(0.0), builder.fmul(series, power)
        )

    return kind(kind), build


@intrinsic
def log(_: Any, kind: Any) -> Any:
    """ln x for a positive float32 vector, to about 1e-6."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        real, whole = values[0].type, ir.VectorType(ir.IntType(32), kind.size)
        # x = 2ⁿ·m with m within √2 of 1, and ln m = 2 artanh((m − 1) / (m + 1)).
        bits = builder.bitcast(values[0], whole)
        n = builder.ashr(builder.sub(bits, whole(0x3F3504F3)), whole(23))
        m = builder.bitcast(builder.sub(bits, builder.shl(n, whole(23))), real)
        z = builder.fdiv(builder.fsub(m, real(1.0)), builder.fadd(m, real(1.0)))
        series = builder.fmul(
            z, _polynomial(builder, builder.fmul(z, z), [2, 2 / 3, 2 / 5, 2 / 7]), flags=FAST
        )
        return builder.fadd(
            builder.fmul(builder.sitofp(n, real), real(math.log(2)), flags=FAST), series, flags=FAST
        )

    return kind(kind), build
