"""SciPy's sparse LU, as it suits the matrices of finite elements."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import SuperLU, splu

from curvbench.core.arrays import Indices


def superlu(matrix: sparse.sparray, pivoting: float = 0.0) -> tuple[SuperLU, Indices]:
    """The factors of the matrix with its unknowns in another order, and that order.

    On a subdivided mesh's own numbering, SuperLU fills far more, and can take minutes. Telling it
    that the pattern is symmetric halves the fill.
    """
    banded = reverse_cuthill_mckee(matrix := sparse.csr_array(matrix), symmetric_mode=True)
    options = {"SymmetricMode": True, "DiagPivotThresh": pivoting}
    return splu(matrix[banded][:, banded].tocsc(), "MMD_AT_PLUS_A", options=options), banded


def minimum_degree(graph: sparse.csr_array) -> Indices:
    """An order of elimination that keeps the factors sparse."""
    links = sparse.csr_array((np.ones(graph.nnz), graph.indices, graph.indptr))
    lu, banded = superlu(sparse.diags_array(links.sum(axis=1) + 1e-3) - links)
    return banded[lu.perm_c.argsort()]
