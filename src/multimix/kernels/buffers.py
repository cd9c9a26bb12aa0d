"""Flat buffers and calls by address.

Inside kernels a buffer is a bare pointer, which costs nothing to pass. With
`NUMBA_BOUNDSCHECK=1` it is an array of its exact extent, and every access is checked.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

CHECKED = bool(config.BOUNDSCHECK)
# Kernels never allocate. Reference counting is on only where helpers must return arrays.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": CHECKED}
Function = TypeVar("Function", bound=Callable[..., Any])


def helper(function: Function) -> Function:
    """Make a function callable from kernels, inlined into them."""
    return register_jitable(forceinline=True, no_cfunc_wrapper=True, **OPTIONS)(function)


def routine(function: Function) -> Function:
    """Make a function callable from kernels, for bodies too large to inline."""
    return register_jitable(no_cfunc_wrapper=True, **OPTIONS)(function)


def buffer_type(element: Any) -> Any:
    return element[::1] if CHECKED else types.CPointer(element)


def address_of(context: Any, builder: Any, kind: Any, buffer: Any, index: Any, size: Any) -> Any:
    """LLVM: a pointer to `size` elements of a pointer or a 1-D array, from `index` on."""
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, buffer)
        if CHECKED:
            end = builder.add(index, index.type(size) if isinstance(size, int) else size)
            before = builder.icmp_signed("<", index, index.type(0))
            beyond = builder.icmp_signed(">", end, array.nitems)
            with cgutils.if_unlikely(builder, builder.or_(before, beyond)):
                context.call_conv.return_user_exc(builder, IndexError, ("outside a buffer",))
        buffer = array.data
    return builder.gep(buffer, [index])


@intrinsic
def view(_: Any, buffer: Any, start: Any, size: Any) -> Any:
    """`buffer[start : start + size]`, as the kind of buffer that kernels take."""
    result = buffer_type(buffer.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = address_of(context, builder, buffer, *args)
        if not CHECKED:
            return pointer
        array = context.make_array(result)(context, builder)
        step = context.get_constant(types.intp, buffer.dtype.bitwidth // 8)
        context.populate_array(
            array, data=pointer, shape=[args[2]], strides=[step], itemsize=step, meminfo=None
        )
        return array._getvalue()

    return result(buffer, types.intp, types.intp), emit


@intrinsic
def call(_: Any, address: Any, arguments: Any) -> Any:
    """Call the compiled function at `address` with a tuple of arguments; it returns an int."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = cgutils.unpack_tuple(builder, args[1])
        kind = ir.FunctionType(ir.IntType(64), [value.type for value in values])
        return builder.call(builder.inttoptr(args[0], kind.as_pointer()), values)

    return types.int64(types.int64, arguments), emit


@intrinsic
def trailing_zeros(_: Any, word: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), emit


@helper
def whole(array: Any) -> Any:
    return view(array, 0, array.size)


@helper
def fill(target: Any, size: int, value: float) -> None:
    for i in range(size):
        target[i] = value


@helper
def copy(target: Any, source: Any, size: int) -> None:
    for i in range(size):
        target[i] = source[i]


@helper
def round_up(size: int, multiple: int) -> int:
    return (size + multiple - 1) // multiple * multiple
