"""Conjugate gradients for eight systems at once, each with its own matrix and step lengths."""

import numpy as np

from curvbench.core.arrays import Floats, Mask
from curvbench.solvers.linalg.simd import WIDTH, Rows, compiled, load, store, times, zero

TINY = 1e-37  # so that a lane whose residual is zero stays where it is
REDUCTION = 1e-2  # of the residual, in one of Newton's corrections
MAX_ITERATIONS = 300  # Past this many, factorising each sample's matrix is about as quick.


def roughly(matrix: Rows, diagonal: Floats, is_free: Mask, b: Floats) -> Floats | None:
    """In single precision, which suffices for Newton's method. Where x is not free, it is b."""
    lift: Floats | float = 0.0
    if not is_free.all():
        lift = np.where(is_free[:, None], 0, b)
        b = is_free[:, None] * (b - times(matrix, lift.astype("f4")))
    norms = np.sqrt(np.einsum("vs,vs->s", b, b)) + np.finfo(float).tiny
    unit = (b / norms).astype("f4")  # The squares of a small residual would underflow.
    x = solve(matrix, is_free[:, None] / diagonal, unit, REDUCTION, MAX_ITERATIONS)
    return None if x is None else lift + x * norms


@compiled
def solve(matrix: Rows, scales: Floats, b: Floats, tolerance: float, most: int) -> Floats | None:
    """x (unknown, lane), preconditioned by `scales`. It is zero wherever they are.

    None if a matrix proves indefinite, or `most` steps do not shrink all residuals by `tolerance`.
    """
    starts, columns, values = matrix
    x, r, p, q = np.zeros_like(b), b.copy(), scales * b, np.empty_like(b)
    seen = np.empty((2, WIDTH), b.dtype)  # Lanes cannot be compared, but arrays can.
    size = zero(b)
    for i in range(len(b)):
        size += load(r, i) * load(p, i)
    goal = tolerance**2 * size
    for _ in range(most):
        curvature = zero(b)
        for i in range(len(b)):
            product = zero(b)
            for entry in range(load(starts, i), load(starts, i + 1)):
                product += load(values, entry) * load(p, load(columns, entry))
            store(q, i, product)
            curvature += product * load(p, i)
        step, last, size = size / (curvature + TINY), size, zero(b)
        for i in range(len(b)):
            left = load(r, i) - step * load(q, i)
            store(r, i, left)
            size += left * load(scales, i) * left
        kept = size / (last + TINY)
        for i in range(len(b)):
            store(x, i, load(x, i) + step * load(p, i))
            store(p, i, load(scales, i) * load(r, i) + kept * load(p, i))
        store(seen, 0, curvature)
        store(seen, 1, goal - size)
        if not (seen[0] >= 0).all():
            return None
        if (seen[1] >= 0).all():
            return x
    return None
