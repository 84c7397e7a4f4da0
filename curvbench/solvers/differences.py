"""Derivatives on a mesh: high-order stencils where they can be trusted, else linear elements."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from curvbench.core.arrays import Floats, Mask
from curvbench.manifolds import operators
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.stencils import LAPLACIAN, Stencils, as_matrix

QUIET_STEPS = 600  # Any mode that grows at a hundredth of the fastest decay rate shows by then.
OUTGROWN = 2.0  # times the greatest starting value


class Differences:
    """A free vertex is `low` if it lies on the boundary, where only the weak form knows that no
    flux passes; or if its stencil is missing, unstable, or has a misfit of `tolerance` or more."""

    def __init__(
        self, mesh: Mesh, fixed: Mask, stencils: Sequence[Stencils], tolerance: float
    ) -> None:
        self.mesh, self.fixed, self._stencils = mesh, fixed, stencils
        high = np.zeros(mesh.vertex_count, bool)
        for fit in stencils:
            high[fit.centres] = fit.misfit < tolerance
        self.high = high & ~fixed
        self.cotangent = _scaled(operators.stiffness(mesh), -1 / mesh.vertex_areas * ~fixed)
        self.high &= ~_unstable(self._of_stencils(LAPLACIAN), self.cotangent, mesh)
        self.low = ~self.high & ~fixed
        self.laplacian = self._of_stencils(LAPLACIAN) + _scaled(self.cotangent, 1.0 * self.low)

    @cached_property
    def gradient(self) -> sparse.csr_array:
        """(2 · vertex, vertex): every ∂₁, then every ∂₂. It is zero except where `high`."""
        return sparse.vstack([self._of_stencils([axis]) for axis in (0, 1)], format="csr")

    @cached_property
    def hessian(self) -> sparse.csr_array:
        """Likewise ∂₁₁ and ∂₁₂. The Laplacian supplies ∂₂₂."""
        return sparse.vstack([self._of_stencils([entry]) for entry in (2, 3)], format="csr")

    def _of_stencils(self, derivatives: Sequence[int]) -> sparse.csr_array:
        kept = [fit.where(self.high[fit.centres]) for fit in self._stencils]
        return as_matrix(kept, derivatives, self.mesh.vertex_count)


def fastest_rates(laplacian: sparse.csr_array) -> Floats:
    """By Gershgorin's theorem, no mode near a vertex decays faster."""
    return abs(laplacian).sum(axis=1)


def paced(laplacian: sparse.csr_array) -> sparse.csr_array:
    """With each row divided by its fastest rate."""
    return _scaled(laplacian, 1 / fastest_rates(laplacian).clip(min=np.finfo(float).tiny))


def _scaled(matrix: sparse.csr_array, by_row: Floats) -> sparse.csr_array:
    return sparse.diags_array(by_row) @ matrix


def _unstable(high: sparse.csr_array, low: sparse.csr_array, mesh: Mesh) -> Mask:
    """Let noise diffuse, each vertex at its own pace, and lower the order wherever it grows."""
    high_step, low_step = paced(high), paced(low)
    trusted = np.diff(high.indptr) > 0
    # Dealt out by position, so that the numbering of the vertices does not matter.
    by_position = np.lexsort(mesh.vertices.T).argsort()
    u, quiet = np.random.default_rng(0).uniform(-1, 1, mesh.vertex_count)[by_position], 0
    while quiet < QUIET_STEPS and trusted.any():
        u += np.where(trusted, high_step @ u, low_step @ u)
        quiet += 1
        if (grown := trusted & (np.abs(u) > OUTGROWN)).any():
            trusted, u, quiet = trusted & ~grown, u.clip(-1, 1), 0
    return ~trusted
