"""Sparse LU for eight samples, which share one matrix or have one each."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import SuperLU, splu

from curvbench.core.arrays import Floats, Indices
from curvbench.solvers.linalg.simd import WIDTH, Rows, compiled, load, row_times, store


class Singular(ArithmeticError):
    pass


class Factors:
    """The last matrix serves any lanes that are left.

    Each has a block for each pair of fields. They are eliminated node by node, in the given order,
    and at each node the sparsest field goes first.
    """

    def __init__(self, matrices: Sequence[sparse.csr_array], nodes: Indices) -> None:
        fields = np.diff(matrices[0].indptr[:: len(nodes)]).argsort(kind="stable")
        self._order = order = (nodes[:, None] + len(nodes) * fields).ravel()
        self._own = [_factorized(matrix[order][:, order]) for matrix in matrices]
        if len(matrices) == 1:
            (lu,), self._own = self._own, []
            upper = lu.U.tocsr()
            self._shared = (
                *(order[x.argsort()] for x in (lu.perm_r, lu.perm_c)),
                _rows(sparse.tril(lu.L, -1, "csr")),
                _rows(sparse.triu(upper, 1, "csr")),
                1 / upper.diagonal(),
            )

    def solve(self, b: Floats) -> Floats:
        """For b (…, lane)."""
        columns = np.ascontiguousarray(b).reshape(-1, WIDTH)
        if not self._own:
            return _solve(*self._shared, columns).reshape(b.shape)
        x = np.empty_like(columns)
        for lane, lu in enumerate(self._own):
            x[self._order, lane] = lu.solve(columns[self._order, lane])
        x[:, len(self._own) :] = x[:, [len(self._own) - 1]]
        return x.reshape(b.shape)


def minimum_degree(graph: sparse.csr_array) -> Indices:
    """An order of elimination that keeps the factors sparse."""
    # On a subdivided mesh's own numbering, SuperLU can take minutes to find it.
    banded = reverse_cuthill_mckee(graph, True)
    dominant = graph + sparse.diags_array(graph.sum(axis=1))
    return banded[_factorized(dominant[banded][:, banded], "MMD_AT_PLUS_A").perm_c.argsort()]


def _factorized(matrix: sparse.csr_array, ordering: str = "NATURAL") -> SuperLU:
    """With pivots on the diagonal, which keep it sparse. Every caller iterates or checks."""
    options = {"SymmetricMode": True, "DiagPivotThresh": 0.0}
    try:
        return splu(matrix.tocsc(), ordering, relax=1, options=options)
    except RuntimeError:
        raise Singular from None


def _rows(matrix: sparse.csr_array) -> Rows:
    """Far entries would make subnormal products, which are slow."""
    values = np.where(np.abs(matrix.data) > 1e-100, matrix.data, 0)
    return matrix.indptr.astype("i4"), matrix.indices.astype("i4"), values


@compiled
def _solve(
    rows: Floats, columns: Floats, lower: Rows, upper: Rows, inverse_pivots: Floats, b: Floats
) -> Floats:
    y, x = np.empty_like(b), np.empty_like(b)
    for i in range(len(b)):
        store(y, i, load(b, load(rows, i)) - row_times(lower, i, y))
    for i in range(len(b) - 1, -1, -1):
        found = (load(y, i) - row_times(upper, i, y)) * load(inverse_pivots, i)
        store(y, i, found)
        store(x, load(columns, i), found)
    return x
