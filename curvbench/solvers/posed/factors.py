"""The linear systems of a posed problem, with one matrix for all samples or one for each."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from curvbench.core.arrays import Floats, Mask
from curvbench.manifolds.mesh import Mesh
from curvbench.solvers.implicit import Solve, factorize

if TYPE_CHECKING:
    from curvbench.solvers.linalg.cholesky import Pattern

LANES, LEAST_IN_LANES = 8, 3  # samples. Empty lanes cost as much as full ones.
ASYMMETRY = 1e-12


class Factors:
    """Ax = b on the free nodes, where x is given on the fixed ones."""

    def __init__(
        self, matrices: Sequence[sparse.csr_array], mesh: Mesh, fixed: Mask, samples: int
    ) -> None:
        self._fixed = np.flatnonzero(fixed)
        self._near = np.flatnonzero(mesh.adjacency @ fixed * ~fixed)
        self._couplings = [matrix[self._near][:, self._fixed] for matrix in matrices]
        free, held = (sparse.diags_array(mask.astype(float)) for mask in (~fixed, fixed))
        inner = [(free @ matrix @ free + held).tocsr() for matrix in matrices]
        if samples >= LEAST_IN_LANES and all(map(_is_symmetric, matrices)):
            self._solve = _in_lanes(inner, mesh)
        else:
            solves = [factorize(matrix) for matrix in inner]
            self._solve = lambda b: np.hstack(
                [solve(x) for solve, x in zip(solves, np.hsplit(b, len(solves)), strict=True)]
            )

    def solve(self, b: Floats, given: Floats | None = None) -> Floats:
        """For b (1, node, sample), which is overwritten. Without `given`, x is zero there."""
        columns = b[0]
        columns[self._fixed] = 0 if given is None else given[0, self._fixed]
        if given is not None and len(self._fixed):
            parts = np.hsplit(columns[self._fixed], len(self._couplings))
            pulls = [coupling @ x for coupling, x in zip(self._couplings, parts, strict=True)]
            columns[self._near] -= np.hstack(pulls)
        return self._solve(columns)[None]


def _is_symmetric(matrix: sparse.csr_array) -> bool:
    return bool(abs(matrix - matrix.T).max() <= ASYMMETRY * abs(matrix).max())


def _in_lanes(matrices: Sequence[sparse.csr_array], mesh: Mesh) -> Solve:
    """Any number of samples may share a matrix, and up to eight may have their own."""
    from curvbench.solvers.linalg import cholesky  # numba is slow to import.

    if len(matrices) == 1:
        factor = cholesky.factorize(matrices[0])
    else:
        pattern = _pattern_of(mesh)
        entries = np.zeros((pattern.size, LANES))
        for lane in range(LANES):
            lower = sparse.tril(matrices[min(lane, len(matrices) - 1)])
            entries[pattern.entries(*lower.coords), lane] = lower.data
        factor = pattern.factorize(entries)

    def solve(b: Floats) -> Floats:
        if (count := b.shape[1]) == LANES:
            return cholesky.solve(factor, np.ascontiguousarray(b))
        blocks = np.hsplit(np.pad(b, [(0, 0), (0, -count % LANES)]), -(-count // LANES))
        return np.hstack([solve(block) for block in blocks])[:, :count]

    return solve


@lru_cache(4)
def _pattern_of(mesh: Mesh) -> "Pattern":
    from curvbench.solvers.linalg.cholesky import Pattern

    return Pattern(mesh.adjacency + sparse.eye_array(mesh.vertex_count))
