"""Cox and Matthews' exponential Runge–Kutta method of order four, for u̇ = Au + N(u).

A is integrated exactly, so it sets no limit on the step, and a steady state stays as it is.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

Function = Callable[[np.ndarray], np.ndarray]  # of complex numbers


def tableau(of_matrix: Callable[[Function], sparse.sparray], step: float) -> list[sparse.sparray]:
    """Four matrices, given `of_matrix(f)` = f(A).

    With u₀ the state, matrix i takes the stack of u₀, N(u₀), …, N(uᵢ) to uᵢ₊₁. The step ends at u₄.
    """

    def weight(f: Function) -> sparse.sparray:
        # The mean over a circle about z is f(z), without the formula's cancellation near zero.
        circle = 2 * np.exp(2j * np.pi * (np.arange(32) + 0.5) / 32)
        return of_matrix(lambda a: step * f(step * a[:, None] + circle).mean(axis=1))

    half, whole = of_matrix(lambda a: np.exp(step * a / 2)), of_matrix(lambda a: np.exp(step * a))
    stage = weight(lambda z: (np.exp(z / 2) - 1) / z)
    first = weight(lambda z: (np.exp(z) * (4 - 3 * z + z**2) - 4 - z) / z**3)
    middle = weight(lambda z: 2 * (np.exp(z) * (z - 2) + 2 + z) / z**3)
    last = weight(lambda z: (np.exp(z) * (4 - z) - 4 - 3 * z - z**2) / z**3)
    nothing = sparse.csr_array(half.shape)
    rows = [
        [half, stage],
        [half, nothing, stage],
        [whole, half @ stage - stage, nothing, 2 * stage],
        [whole, first, middle, middle, last],
    ]
    return [sparse.hstack(row, format="csr") for row in rows]
