"""What a compiled equation may call, on lanes or on numbers. A condition is one or zero."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from curvbench.solvers.linalg.simd import WIDTH, Lanes, as_lanes, lanewise

UNARY = {
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "Abs": np.abs,
    "sign": np.sign,
}


def _of_one(ufunc: np.ufunc) -> object:
    return lanewise(lambda x: ufunc(x))


def _at_once(instructions: Callable[..., Any]) -> object:
    """Like `lanewise`, but from LLVM's instructions, which serve all lanes together."""

    @intrinsic
    def apply(typing: Any, given: Any) -> Any:
        kind = next((x for x in given if isinstance(x, Lanes)), types.float64)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            def widened(value: Any, own: Any) -> Any:
                if isinstance(kind, Lanes):
                    return as_lanes(context, builder, value, own, kind)
                return context.cast(builder, value, own, kind)

            values = (
                widened(builder.extract_value(arguments[0], i), x) for i, x in enumerate(given)
            )
            return instructions(builder, *values)

        return kind(given), generate

    return apply


def _less(builder: Any, x: Any, y: Any) -> Any:
    return builder.uitofp(builder.fcmp_ordered("<", x, y), x.type)


def _select(builder: Any, condition: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.fcmp_unordered("!=", condition, condition.type(None)), x, y)


def _shuffled(builder: Any, x: Any, y: Any, lanes: range) -> Any:
    return builder.shuffle_vector(x, y, ir.VectorType(ir.IntType(32), len(lanes))([*lanes]))


@intrinsic
def _joined(typing: Any, x: Any, y: Any) -> Any:
    """Two points as one number, which some processors treat in the time of one."""
    lanes = x if isinstance(x, Lanes) else Lanes(x)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, second = (as_lanes(context, builder, value, x, lanes) for value in arguments)
        return _shuffled(builder, first, second, range(2 * WIDTH))

    return Lanes(lanes.dtype, 2 * WIDTH)(x, y), generate


@intrinsic
def _parted(typing: Any, x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (whole,) = arguments
        halves = [_shuffled(builder, whole, whole, range(k, k + WIDTH)) for k in (0, WIDTH)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(Lanes(x.dtype), 2)(x), generate


FUNCTIONS = {name: _of_one(ufunc) for name, ufunc in UNARY.items()} | {
    "power": lanewise(lambda x, y: np.power(x, y)),
    "less": _at_once(_less),
    "select": _at_once(_select),
    "joined": _joined,
    "parted": _parted,
}
