"""The inverse of a sparse positive definite matrix, as a few sparse products on any device.

A triangular solve goes row by row, which suits neither torch nor a GPU. But in A = LDLᵀ, separate
branches of the elimination tree do not depend on each other. So the tree is cut into levels of
small branches, L is inverted within each branch, and a whole level is solved at once. That is
exact, and keeps L nearly as sparse as it was. It is known as a partitioned inverse.
"""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from curvbench.core.arrays import Indices
from curvbench.layers.geometry import Geometry
from curvbench.layers.sparse import (
    SparseMatrix,
    as_table,
    from_table,
    require_rows,
    sparse_operation,
    table_product,
)
from curvbench.solvers.linalg.superlu import superlu

BRANCH = 64  # unknowns at most. Larger branches make fewer levels, and fuller ones.


class SparseInverse:
    """`inverse @ b` solves Ax = b, for b (unknown, …). A is factorised in double precision."""

    def __init__(self, matrix: sparse.sparray, geometry: Geometry) -> None:
        lu, banded = superlu(matrix)
        lower = sparse.csc_array(sparse.tril(lu.L, -1))
        levels = _levels(lower)
        by_level = levels.argsort(stable=True)
        order, levels = banded[lu.perm_c.argsort()][by_level], levels[by_level]
        lower = lower[by_level][:, by_level].tocoo()
        within = lower.copy()
        within.data *= levels[lower.row] == levels[lower.col]
        between, branches = lower - within, _unit_inverse(sparse.csr_array(within))
        one, pivots = sparse.eye_array(len(order)), lu.U.diagonal()[by_level]

        def sweep(spans: list[slice], *factors: sparse.sparray) -> list[tuple[slice, SparseMatrix]]:
            by_rows = [sparse.csr_array(factor) for factor in factors]
            return [(s, SparseMatrix.from_scipy(x[s], geometry)) for s in spans for x in by_rows]

        # What is this small counts for nothing, and would lead to slow subnormal numbers.
        for factor in between, branches:
            factor.data[abs(factor.data) < torch.finfo(geometry.dtype).eps ** 2] = 0
            factor.eliminate_zeros()
        spans = [slice(*x) for x in pairwise([0, *np.cumsum(np.unique_counts(levels)[1]).tolist()])]
        up = sweep(spans, one - between, branches)[1:]  # Nothing lies beneath the first level.
        down = sweep(spans[::-1], sparse.diags_array(1 / pivots) - between.T, branches.T)
        self.steps = up + down
        self.order, self.places = geometry.tensor(order), geometry.tensor(order.argsort())

    @sparse_operation
    def __matmul__(self, b: Tensor) -> Tensor:
        require_rows(b, len(self.order))
        return _Solve.apply(b, self)


class _Solve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, b: Tensor, inverse: SparseInverse) -> Tensor:
        ctx.inverse = inverse
        x = as_table(b).index_select(0, inverse.order)
        for rows, factor in inverse.steps:
            x[rows] = table_product(factor, x)
        return from_table(x.index_select(0, inverse.places), b)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.inverse @ grad, None  # The matrix is symmetric.


def _levels(lower: sparse.csc_array) -> Indices:
    """Each unknown's level, from L without its diagonal. None depends on a higher one."""
    count = lower.shape[0]
    rows, columns = lower.tocoo().coords
    parents = np.full(count, count, rows.dtype)
    np.minimum.at(parents, columns, rows)
    level, size = [0] * (count + 1), [0] * (count + 1)  # of the branch beneath each unknown
    for child, parent in enumerate(parents.tolist()):
        size[child] += 1
        if size[child] > BRANCH:
            level[child], size[child] = level[child] + 1, 1
        if level[child] > level[parent]:
            level[parent], size[parent] = level[child], 0
        if level[child] == level[parent]:
            size[parent] += size[child]
    levels = np.array(level[:count])
    while (levels[rows] < levels[columns]).any():  # An entry that cancelled has hidden a parent.
        np.maximum.at(levels, rows, levels[columns])
    return levels


def _unit_inverse(lower: sparse.csr_array) -> sparse.csr_array:
    """(1 + N)⁻¹ = (1 − N)(1 + N²)(1 + N⁴)…, which ends, since N lies below the diagonal."""
    inverse, power = sparse.eye_array(lower.shape[0], format="csr") - lower, lower
    while (power := power @ power).nnz:
        inverse = inverse + inverse @ power
    return inverse
