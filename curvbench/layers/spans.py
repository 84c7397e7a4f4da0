"""`Lanes` on torch's own arrays, whose last axis may have any length, and what a softmax needs."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from curvbench.core.arrays import Floats
from curvbench.layers.portable import is_portable
from curvbench.solvers.linalg.simd import WIDTH, Lanes


def suit_loops(*tensors: Tensor) -> bool:
    """Whether compiled loops take them: on the CPU, and all in float32 or all in float64."""
    kinds = {(x.device.type, x.dtype) for x in tensors}
    return not is_portable() and kinds in ({("cpu", torch.float32)}, {("cpu", torch.float64)})


def arrays(*tensors: Tensor) -> list[Floats]:
    """Contiguous tensors share their memory with these."""
    return [x.detach().contiguous().numpy() for x in tensors]


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [x.type for x in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _span(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[str, Any, Any, Any]:
    """LLVM's name for the lanes, their address and alignment, and which lie inside the array."""
    kind, index_kind = signature.args[:2]
    assert kind.layout == "C"
    assert len(index_kind) == kind.ndim
    array = context.make_array(kind)(context, builder, arguments[0])
    pairs = zip(cgutils.unpack_tuple(builder, arguments[1]), index_kind, strict=True)
    index = [context.cast(builder, *pair, types.intp) for pair in pairs]
    left = builder.sub(cgutils.unpack_tuple(builder, array.shape)[-1], index[-1])
    lanes = ir.VectorType(ir.IntType(32), WIDTH)
    first = builder.insert_element(
        lanes(None), builder.trunc(left, lanes.element), lanes.element(0)
    )
    limits = builder.shuffle_vector(first, first, lanes(None))
    return (
        f"v{WIDTH}f{kind.dtype.bitwidth}.p0",
        cgutils.get_item_pointer(context, builder, kind, array, index),
        lanes.element(kind.dtype.bitwidth // 8),
        builder.icmp_signed("<", lanes(list(range(WIDTH))), limits),
    )


@intrinsic
def _read(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name, *place = _span(context, builder, signature, arguments)
        lanes = context.get_value_type(signature.return_type)
        return _call(builder, f"llvm.masked.load.{name}", lanes, *place, lanes(None))

    return Lanes(array.dtype)(array, index), generate


@intrinsic
def _write(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name, *place = _span(context, builder, signature, arguments)
        _call(builder, f"llvm.masked.store.{name}", ir.VoidType(), arguments[2], *place)
        return context.get_dummy_value()

    return types.void(array, index, Lanes(array.dtype)), generate


@intrinsic
def _keep_rolled(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
        return context.get_dummy_value()

    return types.void(), generate


@intrinsic
def _total(typing: Any, x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (sums,), step = arguments, WIDTH
        while step := step // 2:
            partners = ir.VectorType(ir.IntType(32), WIDTH)([i ^ step for i in range(WIDTH)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, partners))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return x.dtype(x), generate


@intrinsic
def _greater(typing: Any, x: Any, y: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return x(x, x), generate


@intrinsic
def _sqrt(typing: Any, x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = f"llvm.sqrt.v{WIDTH}f{x.dtype.bitwidth}"
        return _call(builder, name, arguments[0].type, *arguments)

    return x(x), generate


@intrinsic
def _exp(typing: Any, x: Any) -> Any:
    """2ⁿ 2ᶠ, with the integer n written into an exponent's bits and a Taylor series for |f| ≤ ½."""
    number = np.finfo(x.dtype.name)
    # Adding this rounds to an integer, and leaves that integer's biased exponent in the last bits.
    rounder = 1.5 * 2.0**number.nmant + number.maxexp - 1
    terms = {32: 8, 64: 14}[number.bits]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        floats, integers = arguments[0].type, ir.VectorType(ir.IntType(number.bits), WIDTH)
        power = builder.fmul(arguments[0], floats(1 / math.log(2)))
        rounded = builder.fadd(power, floats(rounder))
        fraction = builder.fsub(power, builder.fsub(rounded, floats(rounder)))
        series, *rest = (floats(math.log(2) ** k / math.factorial(k)) for k in range(terms)[::-1])
        for coefficient in rest:
            product = builder.fmul(series, fraction, flags=["contract"])
            series = builder.fadd(product, coefficient, flags=["contract"])
        bits = builder.shl(builder.bitcast(rounded, integers), integers(int(number.nmant)))
        # Cut off well above the subnormal numbers, which are slow.
        vanishes = builder.fcmp_ordered("<", power, floats(number.minexp / 2))
        result = builder.fmul(series, builder.bitcast(bits, floats))
        return builder.select(vanishes, floats(None), result)

    return x(x), generate


# The lanes from an index on, along the last axis. Past that axis's end, they read as zeros and
# are not written. The index itself is not checked.
read: Callable[[Floats, tuple[int, ...]], Any] = _read
write: Callable[[Floats, tuple[int, ...], Any], None] = _write
total: Callable[[Any], Any] = _total  # of the lanes
greater: Callable[[Any, Any], Any] = _greater
exp: Callable[[Any], Any] = _exp  # of x ≤ 0
sqrt: Callable[[Any], Any] = _sqrt
# In a loop of a few turns, this keeps the compiler from unrolling it as though it were long.
keep_rolled: Callable[[], None] = _keep_rolled
