"""Short vectors of float64 for Numba kernels.

Numba's loop vectoriser cannot keep a tile of sums in registers, and has no vector
exponential without SVML. These few primitives let kernels say both directly.

A `NARROW` vector is one of the processor's registers, a `WIDE` one is four, and a `STRIP` is 32
numbers on any processor. In arithmetic a scalar is repeated to the width of the other operand, and
so is a narrow vector beside a wide one.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from multimix.kernels.buffers import address_of, helper

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(
    ","
)
NARROW = 8 if "+avx512f" in _FEATURES else 4 if "+avx" in _FEATURES else 2  # NEON and SSE have 2
WIDE = 4 * NARROW
STRIP = 32  # tables are padded to a multiple of it
# How many wide sums fit in the registers beside their operands. AVX2 has 16, and the others 32.
WIDE_SUMS = 2 if NARROW == 4 else 4
_DOUBLE = ir.DoubleType()
_INDEX = ir.IntType(32)
_FUSE = ("contract",)


class Lanes(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Lanes{width}")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(_DOUBLE, lanes.width))


def _shuffle(builder: Any, left: Any, right: Any, picks: Any) -> Any:
    picks = list(picks)
    return builder.shuffle_vector(left, right, ir.VectorType(_INDEX, len(picks))(picks))


def _widest(*operands: Any) -> Lanes:
    return Lanes(max(getattr(operand, "width", 1) for operand in operands))


def _repeated(builder: Any, value: Any, width: int) -> Any:
    if not isinstance(value.type, ir.VectorType):
        value = builder.insert_element(ir.VectorType(_DOUBLE, 1)(None), value, _INDEX(0))
    return _shuffle(builder, value, value, (lane % value.type.count for lane in range(width)))


def _widened(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    """The arguments, each repeated to the width of the result."""
    floats = (
        value if isinstance(kind, Lanes) else context.cast(builder, value, kind, types.float64)
        for value, kind in zip(args, signature.args, strict=True)
    )
    return [_repeated(builder, value, signature.return_type.width) for value in floats]


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, args: emit(
        builder, *_widened(context, builder, signature, args)
    )


def _define_arithmetic(instruction: str, *operators: Any) -> None:
    def typer(left: Any, right: Any) -> Lanes | None:
        either = isinstance(left, Lanes) or isinstance(right, Lanes)
        return _widest(left, right) if either else None

    emit = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FUSE))
    for operation in operators:
        type_callable(operation)(lambda context: typer)
        for pair in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
            lower_builtin(operation, *pair)(emit)


_define_arithmetic("fadd", operator.add, operator.iadd)
_define_arithmetic("fsub", operator.sub, operator.isub)
_define_arithmetic("fmul", operator.mul, operator.imul)
_define_arithmetic("fdiv", operator.truediv)


def _vector_at(context: Any, builder: Any, kind: Any, buffer: Any, index: Any, width: int) -> Any:
    pointer = address_of(context, builder, kind, buffer, index, width)
    element = context.get_data_type(kind.dtype)
    return builder.bitcast(pointer, ir.VectorType(element, width).as_pointer())


def _loader(width: int) -> Any:
    @intrinsic
    def load(_: Any, buffer: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            vector = builder.load(
                _vector_at(context, builder, buffer, args[0], args[1], width), align=1
            )
            if buffer.dtype == types.float64:
                return vector
            return builder.sitofp(vector, ir.VectorType(_DOUBLE, width))

        return Lanes(width)(buffer, types.intp), emit

    return load


def _filler(width: int) -> Any:
    @intrinsic
    def fill(_: Any, value: Any) -> Any:
        return Lanes(width)(value), _lanewise(lambda builder, vector: vector)

    return fill


load_narrow, load_wide, load_strip = _loader(NARROW), _loader(WIDE), _loader(STRIP)
narrow, wide, strip = _filler(NARROW), _filler(WIDE), _filler(STRIP)


@intrinsic
def load_like(_: Any, vector: Any, buffer: Any, index: Any) -> Any:
    """A load as wide as `vector`, for code that is compiled at both widths."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source = _vector_at(context, builder, buffer, args[1], args[2], vector.width)
        return builder.load(source, align=1)

    return vector(vector, buffer, types.intp), emit


@intrinsic
def store(_: Any, buffer: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target = _vector_at(context, builder, buffer, args[0], args[1], vector.width)
        builder.store(args[2], target, align=1)

    return types.none(buffer, types.intp, vector), emit


@intrinsic
def load_tile(_: Any, buffer: Any, index: Any, stride: Any) -> Any:
    """Four narrow vectors, `stride` apart, side by side in a wide one."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        parts, at = [], args[1]
        for _ in range(4):
            source = _vector_at(context, builder, buffer, args[0], at, NARROW)
            parts.append(builder.load(source, align=1))
            at = builder.add(at, args[2])
        halves = [_shuffle(builder, a, b, range(2 * NARROW)) for a, b in (parts[:2], parts[2:])]
        return _shuffle(builder, halves[0], halves[1], range(WIDE))

    return Lanes(WIDE)(buffer, types.intp, types.intp), emit


def _halved(builder: Any, vector: Any, low: list[int], gap: int) -> Any:
    high = [lane + gap for lane in low]
    return builder.fadd(*(_shuffle(builder, vector, vector, picks) for picks in (low, high)))


@intrinsic
def add_tile_totals(_: Any, buffer: Any, index: Any, tile: Any) -> Any:
    """Add the totals of a tile's four parts to four adjacent numbers."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = args[2]
        for half in (half for half in (4, 2, 1) if half < NARROW):
            low = [2 * half * part + lane for part in range(4) for lane in range(half)]
            vector = _halved(builder, vector, low, half)
        target = _vector_at(context, builder, buffer, args[0], args[1], 4)
        builder.store(builder.fadd(builder.load(target, align=1), vector), target, align=1)

    return types.none(buffer, types.intp, tile), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = args[0]
        while (half := sums.type.count // 2) > 0:
            sums = _halved(builder, sums, list(range(half)), half)
        return builder.extract_element(sums, _INDEX(0))

    return types.float64(vector), emit


@intrinsic
def pick(_: Any, choices: Any, lanes: Any) -> Any:
    """`choices[lanes]` for a narrow vector of choices: one permutation where there is one."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        indices = builder.fptosi(args[1], ir.VectorType(ir.IntType(64), NARROW))
        picked = args[0].type(None)
        for lane in map(_INDEX, range(NARROW)):
            choice = builder.extract_element(args[0], builder.extract_element(indices, lane))
            picked = builder.insert_element(picked, choice, lane)
        return picked

    return Lanes(NARROW)(Lanes(NARROW), Lanes(NARROW)), emit


def _chooser(comparison: str) -> Any:
    @intrinsic
    def choose(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
        def emit(builder: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
            return builder.select(builder.fcmp_ordered(comparison, a, b), yes, no)

        operands = (left, right, then, otherwise)
        return _widest(*operands)(*operands), _lanewise(emit)

    return choose


# A comparison with NaN is false, so `if_equal(x, x, a, b)` asks whether x is observed.
if_equal, if_less = _chooser("=="), _chooser("<")


@intrinsic
def any_equal(_: Any, vector: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pair = _widened(context, builder, vector(*signature.args), args)
        bits = builder.bitcast(builder.fcmp_ordered("==", *pair), ir.IntType(vector.width))
        return cgutils.is_not_null(builder, bits)

    return types.boolean(vector, value), emit


def _llvm_call(name: str, kind: Lanes) -> Callable[..., Any]:
    def emit(builder: Any, *vectors: Any) -> Any:
        signature = ir.FunctionType(vectors[0].type, [vector.type for vector in vectors])
        full_name = f"llvm.{name}.v{kind.width}f64"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, signature, full_name), vectors
        )

    return _lanewise(emit)


@intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    return vector(vector), _llvm_call("sqrt", vector)


@intrinsic
def copysign(_: Any, size: Any, sign: Any) -> Any:
    return _widest(size, sign)(size, sign), _llvm_call("copysign", _widest(size, sign))


@helper
def absolute(x: Any) -> Any:
    return copysign(x, 1.0)


@helper
def smaller(x: Any, y: Any) -> Any:
    """Like `larger`, it gives y if either is NaN."""
    return if_less(x, y, x, y)


@helper
def larger(x: Any, y: Any) -> Any:
    return if_less(y, x, x, y)


def _on_bits(change: Callable[[Any, Any, Callable[[int], Any]], Any]) -> Any:
    @intrinsic
    def apply(_: Any, vector: Any) -> Any:
        def emit(builder: Any, x: Any) -> Any:
            words = ir.VectorType(ir.IntType(64), vector.width)
            changed = change(builder, builder.bitcast(x, words), lambda n: words([n] * words.count))
            return builder.bitcast(changed, x.type)

        return vector(vector), _lanewise(emit)

    return apply


def _never_unrolled(builder: Any, branch: Any) -> None:
    module = builder.module
    option = module.add_metadata(["llvm.loop.unroll.disable"])
    loop = ir.MDValue(module, [], name=str(len(module.metadata)))
    loop.operands = (loop, option)
    branch.set_metadata("llvm.loop", loop)


def polynomial(coefficients: Sequence[float]) -> Any:
    """A function of a vector, from an even number of coefficients, the lowest power first.

    Even and odd powers are summed apart, in a loop. Written out, the sums would be compiled one
    after the other, and each would wait for itself.
    """

    def emit(builder: Any, x: Any) -> Any:
        terms = ir.ArrayType(_DOUBLE, len(coefficients))(list(coefficients))
        table = cgutils.global_constant(builder, builder.module.get_unique_name("terms"), terms)
        square, before, loop = builder.fmul(x, x), builder.block, builder.append_basic_block()
        builder.branch(loop)
        builder.position_at_end(loop)
        at, sums = builder.phi(ir.IntType(64)), [builder.phi(x.type) for _ in range(2)]
        next_sums, next_at = [], builder.sub(at, at.type(2))
        for odd, so_far in enumerate(sums):
            term = builder.load(builder.gep(table, [at.type(0), builder.add(at, at.type(odd))]))
            scaled = builder.fmul(so_far, square, flags=_FUSE)
            next_sums.append(
                builder.fadd(scaled, _repeated(builder, term, x.type.count), flags=_FUSE)
            )
            so_far.add_incoming(x.type([coefficients[odd - 2]] * x.type.count), before)
            so_far.add_incoming(next_sums[odd], loop)
        at.add_incoming(at.type(len(coefficients) - 4), before)
        at.add_incoming(next_at, loop)
        after, going_on = builder.append_basic_block(), builder.icmp_signed(">", at, at.type(0))
        _never_unrolled(builder, builder.cbranch(going_on, loop, after))
        builder.position_at_end(after)
        return builder.fadd(next_sums[0], builder.fmul(next_sums[1], x, flags=_FUSE), flags=_FUSE)

    @intrinsic
    def evaluate(_: Any, vector: Any) -> Any:
        return vector(vector), _lanewise(emit)

    return evaluate


_exp_series = polynomial([1 / math.factorial(order) for order in range(2, 14)])
_log_series = polynomial([2 / (2 * term + 1) for term in range(1, 11)])
_ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, left in the lowest bits
_low_bits_as_exponent = _on_bits(lambda b, x, n: b.shl(x, n(52)))
_exponent_as_low_bits = _on_bits(lambda b, x, n: b.or_(b.lshr(x, n(52)), n(0x433 << 52)))
_mantissa = _on_bits(lambda b, x, n: b.or_(b.and_(x, n(2**52 - 1)), n(0x3FF << 52)))
_LN2, _LN2_HIGH, _LN2_LOW = 0.6931471805599453, 0.6931471803691238, 1.9082149292705877e-10


@helper
def exp(x: Any) -> Any:
    """For -700 < x < 700, to within two units in the last place."""
    shifted = x * (1 / _LN2) + (_ROUNDER + 1023)
    whole = shifted - (_ROUNDER + 1023)
    rest = x - whole * _LN2_HIGH - whole * _LN2_LOW
    return (1.0 + (rest + rest * rest * _exp_series(rest))) * _low_bits_as_exponent(shifted)


@helper
def log(x: Any) -> Any:
    """For positive, normal x."""
    mantissa = _mantissa(x)
    whole = _exponent_as_low_bits(x) - (2.0**52 + 1023)
    whole = if_less(mantissa, 2**0.5, whole, whole + 1.0)
    mantissa = if_less(mantissa, 2**0.5, mantissa, mantissa * 0.5)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    return whole * _LN2 + (square * _log_series(square) + 2.0) * ratio
