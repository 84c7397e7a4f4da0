"""Derivatives on a mesh: high-order stencils where they are trusted, else linear elements."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from curvbench.core.arrays import Mask
from curvbench.manifolds import operators
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.stencils import LAPLACIAN, Stencils, as_matrix


@dataclass(frozen=True, eq=False)
class Differences:
    """All matrices have empty rows at the `fixed` vertices."""

    mesh: Mesh
    fixed: Mask
    stencils: Sequence[Stencils]

    def without(self, vertices: Mask) -> "Differences":
        kept = [fit.where(~vertices[fit.centres]) for fit in self.stencils]
        return Differences(self.mesh, self.fixed, kept)

    @cached_property
    def high(self) -> Mask:
        """Where a stencil serves."""
        high = np.zeros_like(self.fixed)
        for fit in self.stencils:
            high[fit.centres] = True
        return high & ~self.fixed

    @cached_property
    def low(self) -> Mask:
        return ~self.high & ~self.fixed

    @cached_property
    def cotangent(self) -> sparse.csr_array:
        """The Laplacian of lumped linear elements."""
        return _rows(operators.stiffness(self.mesh), -1 / self.mesh.vertex_areas * ~self.fixed)

    @cached_property
    def laplacian(self) -> sparse.csr_array:
        return self._of_stencils(LAPLACIAN) + _rows(self.cotangent, self.low)

    @cached_property
    def gradient(self) -> sparse.csr_array:
        """(2 · vertex, vertex): every ∂₁, then every ∂₂. It is zero except where `high`."""
        return sparse.vstack([self._of_stencils([axis]) for axis in (0, 1)], format="csr")

    @cached_property
    def hessian(self) -> sparse.csr_array:
        """Likewise ∂₁₁ and ∂₁₂. The Laplacian supplies ∂₂₂."""
        return sparse.vstack([self._of_stencils([entry]) for entry in (2, 3)], format="csr")

    def _of_stencils(self, derivatives: Sequence[int]) -> sparse.csr_array:
        return _rows(as_matrix(self.stencils, derivatives, self.mesh.vertex_count), self.high)


def _rows(matrix: sparse.csr_array, factors: np.ndarray) -> sparse.csr_array:
    return sparse.diags_array(factors.astype(float)) @ matrix
