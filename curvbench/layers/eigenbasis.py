"""The lowest eigenfunctions of the Laplace–Beltrami operator: a Fourier basis for a surface."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import eigsh
from torch import Tensor

from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError, NotApplicable
from curvbench.layers.precision import without_autocast
from curvbench.manifolds.operators import stiffness

if TYPE_CHECKING:
    from curvbench.layers.geometry import Geometry

# Lanczos iteration finds the copies of a repeated eigenvalue late, so it is asked for extra pairs.
SPARE_MODES = 8


@dataclass(frozen=True, eq=False)
class Eigenbasis:
    """A surface's counterpart of the Fourier basis, from `Geometry.eigenbasis`.

    It solves LΦ = MΦΛ with ΦᵀMΦ = I, for the cotangent matrix L and the lumped mass M, with no
    flux through any boundary.

    Attributes:
        eigenvalues (mode,): Λ, ascending from zero. Each is a squared wavenumber.
        eigenvectors (vertex, mode): Φ.
        mass (vertex,): The diagonal of M.
    """

    eigenvalues: Tensor
    eigenvectors: Tensor
    mass: Tensor

    @without_autocast
    def to_modes(self, u: Tensor) -> Tensor:
        """ΦᵀMu, from `u` (…, vertex, channel) to coefficients (…, mode, channel)."""
        return self.eigenvectors.T @ (self.mass[:, None] * u)

    @without_autocast
    def to_vertices(self, coefficients: Tensor) -> Tensor:
        """Φc, from `coefficients` (…, mode, channel) to values (…, vertex, channel)."""
        return self.eigenvectors @ coefficients


def compute_eigenbasis(geometry: "Geometry", count: int) -> Eigenbasis:
    """The lowest `count` modes, or as many as there are vertices.

    The same mesh gives the same basis on one machine. Another machine may flip an eigenvector, or
    rotate those of a repeated eigenvalue: a model that depends on either must save its basis.
    """
    mesh = geometry.mesh
    if count < 1:
        raise CurvbenchError(f"An eigenbasis needs at least one mode, not {count}.")
    if not np.all(mesh.vertex_areas > 0):
        raise NotApplicable("An eigenbasis needs a mesh in which every vertex belongs to a face.")
    unweigh = sparse.diags_array(mesh.vertex_areas**-0.5)
    laplacian = (unweigh @ stiffness(mesh) @ unweigh).tocsr()  # symmetric, with Λ for spectrum

    # Each piece is solved alone, since equal pieces repeat every eigenvalue.
    modes: list[tuple[float, np.ndarray, Floats]] = []
    piece_count, piece_of = connected_components(mesh.adjacency, directed=False)
    for piece in range(piece_count):
        members = np.flatnonzero(piece_of == piece)
        values, vectors = _lowest_pairs(laplacian[members][:, members], count, 1 / mesh.area)
        modes += [(value, members, vector) for value, vector in zip(values, vectors.T, strict=True)]
    modes = sorted(modes, key=lambda mode: mode[0])[:count]

    eigenvalues = np.array([value for value, _, _ in modes]).clip(min=0)
    eigenvectors = np.zeros((mesh.vertex_count, len(modes)))
    for column, (_, members, vector) in enumerate(modes):
        eigenvectors[members, column] = vector
    arrays = eigenvalues, unweigh @ eigenvectors, mesh.vertex_areas
    return Eigenbasis(*map(geometry.tensor, arrays))


def _lowest_pairs(matrix: sparse.csr_array, count: int, shift: float) -> tuple[Floats, Floats]:
    """At least the lowest `count` eigenpairs of a positive semi-definite matrix, or all it has."""
    size, wanted = matrix.shape[0], count + SPARE_MODES
    if 4 * wanted >= size:
        return linalg.eigh(matrix.toarray(), subset_by_index=(0, min(count, size) - 1))
    start = np.random.default_rng(0).standard_normal(size)
    return eigsh(matrix.tocsc(), wanted, sigma=-shift, v0=start)
