"""Block-diagonal matrices, whose dense blocks are too small for BLAS to repay a call."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from curvbench.core.arrays import Floats, Indices
from curvbench.solvers.linalg.simd import WIDTH, compiled, inlined, load, store, zero

Blocks = tuple[Indices, Floats]  # each block's shape, and their entries in panels of four rows


def blocks_of(matrices: Sequence[Floats], dtype: DTypeLike) -> Blocks:
    panels = []
    for matrix in matrices:
        rows, depth = matrix.shape
        padded = np.zeros(((rows + 3) // 4, 4, depth), dtype)
        padded.reshape(4 * len(padded), depth)[:rows] = matrix
        panels.append(padded.mT.ravel())
    return np.array([matrix.shape for matrix in matrices]), np.concatenate(panels)


@compiled
def blocks_times(matrix: Blocks, x: Floats) -> Floats:
    """The product with x (row · column, lane), where the matrix sets the number of rows."""
    shapes, entries = matrix
    columns = len(x) // shapes[:, 1].sum()
    size = shapes[:, 0].sum() * columns
    # A block's last panel may spill three rows, which the next block overwrites.
    product = np.empty((size + 3 * columns, WIDTH), x.dtype)
    panel = source = target = 0
    for block in range(len(shapes)):
        rows, depth = shapes[block, 0], shapes[block, 1]
        for row in range(0, rows, 4):
            for left in range(0, columns, 2):
                right = min(left + 1, columns - 1)
                # Eight sums at once keep the multipliers busy.
                a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = zero(x)
                for k in range(depth):
                    i, j = source + k * columns, panel + 4 * k
                    a, b = load(x, i + left), load(x, i + right)
                    w0, w1 = load(entries, j), load(entries, j + 1)
                    w2, w3 = load(entries, j + 2), load(entries, j + 3)
                    a0, a1, a2, a3 = a0 + w0 * a, a1 + w1 * a, a2 + w2 * a, a3 + w3 * a
                    b0, b1, b2, b3 = b0 + w0 * b, b1 + w1 * b, b2 + w2 * b, b3 + w3 * b
                store_four(product, target + row * columns + left, columns, a0, a1, a2, a3)
                store_four(product, target + row * columns + right, columns, b0, b1, b2, b3)
            panel += 4 * depth
        source += depth * columns
        target += rows * columns
    return product[:size]


@inlined
def store_four(array: Floats, first: int, stride: int, a: Any, b: Any, c: Any, d: Any) -> None:
    store(array, first, a)
    store(array, first + stride, b)
    store(array, first + 2 * stride, c)
    store(array, first + 3 * stride, d)
