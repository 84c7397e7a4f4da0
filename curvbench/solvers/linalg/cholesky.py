"""Sparse LDLᵀ of positive definite matrices, for eight samples at once.

SuperLU orders the unknowns, and factorises a matrix that all samples share. Its solves take the
samples one by one, and it cannot reuse a pattern, so those two loops are here.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from curvbench.core.arrays import Floats, Indices
from curvbench.solvers.linalg.simd import WIDTH, compiled, load, store


class Factor(NamedTuple):
    """L by columns, each with 1/D in place of its leading one."""

    order: Indices  # the unknown that each column eliminates
    starts: Indices
    rows: Indices
    values: Floats  # (entry,) if all lanes share the matrix, or else (entry, lane)


def factorize(matrix: sparse.sparray, dtype: DTypeLike = float) -> Factor:
    # On a subdivided mesh's numbering, SuperLU's own ordering fills far more, and can take minutes.
    banded = reverse_cuthill_mckee(matrix := sparse.csr_array(matrix), symmetric_mode=True)
    options = {"SymmetricMode": True, "DiagPivotThresh": 0.0}
    lu = splu(matrix[banded][:, banded].tocsc(), permc_spec="MMD_AT_PLUS_A", options=options)
    lower = lu.L.sorted_indices()
    lower.data[lower.indptr[:-1]] = 1 / lu.U.diagonal()
    indices = banded[lu.perm_c.argsort()], lower.indptr, lower.indices
    order, starts, rows = (np.ascontiguousarray(x, "i4") for x in indices)
    # Far entries would make subnormal products, which are slow.
    values = np.where(np.abs(lower.data) > 1e-20, lower.data, 0) if dtype == "f4" else lower.data
    return Factor(order, starts, rows, values.astype(dtype))


@compiled
def solve(factor: Factor, b: Floats) -> Floats:
    """For b (unknown, lane), in the factor's precision."""
    order, starts, rows, values = factor
    y, x = np.empty_like(b), np.empty_like(b)
    for j in range(len(b)):
        store(y, j, load(b, load(order, j)))
    for j in range(len(b)):
        known = load(y, j)
        for entry in range(load(starts, j) + 1, load(starts, j + 1)):
            i = load(rows, entry)
            store(y, i, load(y, i) - load(values, entry) * known)
    for j in range(len(b) - 1, -1, -1):
        first, end = load(starts, j), load(starts, j + 1)
        found = load(y, j) * load(values, first)
        for entry in range(end - 1, first, -1):  # One direction throughout, for the prefetcher.
            found -= load(values, entry) * load(y, load(rows, entry))
        store(y, j, found)
        store(x, load(order, j), found)
    return x


class Pattern:
    """What matrices with the same nonzero entries share, so that each lane can have its own."""

    def __init__(self, matrix: sparse.sparray) -> None:
        # A graph's Laplacian has a factor in which no entry cancels.
        links = sparse.csr_array(matrix, copy=True)
        links.data = np.ones(links.nnz)
        self._factor = factorize(sparse.diags_array(links.sum(axis=1) + 1e-3) - links)
        order, starts, rows, _ = self._factor
        self.size, self._place = len(rows), order.argsort()
        self._entries = sparse.csc_array((np.arange(self.size), rows, starts)).tocsr()
        by_rows = self._entries.indptr, self._entries.indices, self._entries.data
        self._by_rows = tuple(x.astype("i4") for x in by_rows)

    def entries(self, rows: Indices, columns: Indices) -> Indices:
        """Where these entries of the matrix belong. (i, j) and (j, i) are one entry."""
        i, j = self._place[rows.ravel()], self._place[columns.ravel()]
        return self._entries[np.maximum(i, j), np.minimum(i, j)].reshape(rows.shape)

    def factorize(self, values: Floats) -> Factor:
        """From the matrices' `entries` (size, lane), which are overwritten."""
        factor = self._factor._replace(values=values)
        _eliminate(factor, *self._by_rows)
        return factor


@compiled
def _eliminate(factor: Factor, row_starts: Indices, columns: Indices, entries: Indices) -> None:
    """Left-looking: each column takes the updates of the earlier ones that reach its row."""
    order, starts, rows, values = factor
    column = np.empty((len(order), WIDTH), values.dtype)
    for j in range(len(order)):
        first, end = load(starts, j), load(starts, j + 1)
        for entry in range(first, end):
            store(column, load(rows, entry), load(values, entry))
        for earlier in range(load(row_starts, j), load(row_starts, j + 1) - 1):
            k, reaching = load(columns, earlier), load(entries, earlier)
            multiple = load(values, reaching) / load(values, load(starts, k))
            for entry in range(reaching, load(starts, k + 1)):
                i = load(rows, entry)
                store(column, i, load(column, i) - multiple * load(values, entry))
        inverse = 1.0 / load(column, j)
        store(values, first, inverse)
        for entry in range(first + 1, end):
            store(values, entry, inverse * load(column, load(rows, entry)))
