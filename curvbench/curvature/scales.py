"""The operators that `curvformer2` is built round: derivatives, and solves at three scales.

Scalar fields are (channel, vertex, batch). Tangent fields are (channel, 2, vertex, batch), in the
geometry's frames. Lengths count in a `radius`, and each operator is scaled so that a wave of
moderate length keeps about its size.
"""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from curvbench.core.arrays import Floats
from curvbench.curvature.lane_maps import matrix_map, resolvent_map, stencil_map
from curvbench.layers.geometry import Geometry, exact_frames, invariant
from curvbench.manifolds.derivatives import fitted_derivatives, linear_derivatives
from curvbench.manifolds.frames import directed_edges, in_frames
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.operators import stiffness
from curvbench.manifolds.transport import edge_transport

TIMES = np.array([4, 1 / 4, 1 / 64])  # of the solves: from the whole surface to about an edge
GAINS = 1 + 3**2 * TIMES
GRADIENT_SCALE, LAPLACIAN_SCALE = 6, 10**2


@invariant
class Operators:
    """Of one mesh. Get it through `geometry.derived`."""

    def __init__(
        self, geometry: Geometry, radius: float, with_vectors: bool, is_fitted: bool
    ) -> None:
        mesh, frames = geometry.mesh, geometry.derived(exact_frames)
        dtype = torch.empty(0, dtype=geometry.dtype).numpy().dtype
        *axes, laplacian = (fitted_derivatives if is_fitted else linear_derivatives)(mesh, frames)
        along, across = (axis * (radius / GRADIENT_SCALE) for axis in axes)
        laplacian *= radius**2 / LAPLACIAN_SCALE
        self.stencils = stencil_map([along, across, laplacian], dtype)
        areas = mesh.vertex_areas / radius**2
        self.solve = resolvent_map(areas, stiffness(mesh), TIMES, GAINS, True, dtype)
        self.curvature = torch.tanh(geometry.curvature * radius**2 / 4)
        if with_vectors:
            self._divergence_and_curl = matrix_map(
                _divergence_and_curl(along + 1j * across, frames), dtype
            )
            self._solve_vectors = resolvent_map(
                np.tile(areas, 2), _connection_stiffness(mesh, frames), TIMES, GAINS, False, dtype
            )

    def derivatives(self, u: Tensor) -> Tensor:
        """(channel, 3, vertex, batch): the two components of ∇u, and Δu."""
        return self.stencils(u).unflatten(1, (3, -1))

    def divergence_and_curl(self, v: Tensor) -> Tensor:
        """Two scalar channels for each tangent one."""
        return self._divergence_and_curl(v.flatten(1, 2)).view(-1, *v.shape[2:])

    def solve_vectors(self, v: Tensor) -> Tensor:
        """As `solve`, with the connection Laplacian."""
        return self._solve_vectors(v.flatten(1, 2)).view(v.shape)


def _divergence_and_curl(gradient: sparse.csr_array, frames: Floats) -> sparse.sparray:
    """In complex numbers, div v + i curl v = (∂₁ − i∂₂)v. Each stencil sees v in its own frame."""
    entries = gradient.tocoo()
    centres, points = entries.coords
    seen = in_frames(frames[points], frames[centres, None]).T * entries.data.conj()
    blocks = [sparse.coo_array((axis, entries.coords), entries.shape) for axis in seen]
    return sparse.block_array([[x.real for x in blocks], [x.imag for x in blocks]])


def _connection_stiffness(mesh: Mesh, frames: Floats) -> sparse.sparray:
    """The cotangent matrix, with each neighbour's vector transported along its edge."""
    scalar, (i, j) = stiffness(mesh), directed_edges(mesh)
    turned = sparse.csr_array((scalar[i, j] * edge_transport(mesh, frames), (i, j)), scalar.shape)
    real = turned.real + sparse.diags_array(scalar.diagonal())
    return sparse.block_array([[real, -turned.imag], [turned.imag, real]])
