"""What a compiled equation may call, on lanes or on numbers. A condition is one or zero."""

import numpy as np

from curvbench.solvers.linalg.simd import lanewise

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


FUNCTIONS = {name: _of_one(ufunc) for name, ufunc in UNARY.items()} | {
    "power": lanewise(lambda x, y: np.power(x, y)),
    "less": lanewise(lambda x, y: 1.0 if x < y else 0.0),
    "select": lanewise(lambda condition, x, y: x if condition else y),
}
