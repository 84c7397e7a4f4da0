"""The finite-element operators that `curvformer` is built round, as differentiable maps.

Fields are (vertex, channel, batch). Tangent fields have a further axis of two components after the
first, in the frames of their vertices or faces.
"""

from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import splu
from torch import Tensor

from curvbench.core.arrays import Floats
from curvbench.layers.geometry import Geometry, exact_frames, invariant
from curvbench.layers.portable import require_not_portable
from curvbench.layers.sparse import SparseMatrix
from curvbench.manifolds.frames import frame_gradient
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.operators import face_gradient, stiffness


@invariant
class Calculus:
    """One mesh's operators, with lengths counted in `unit`. Get it through `geometry.derived`."""

    def __init__(self, geometry: Geometry, unit: float, time: float) -> None:
        mesh, frames = geometry.mesh, geometry.derived(exact_frames)
        areas, on_faces = mesh.vertex_areas / unit**2, unit * _face_frame_gradient(mesh)
        self.areas = geometry.tensor(areas)[:, None, None]
        self._rim = geometry.tensor(mesh.on_boundary)[:, None, None]
        self._vertex_gradient, self._face_gradient, self._face_mean, self._divergence = (
            SparseMatrix.from_scipy(matrix, geometry)
            for matrix in (
                unit * frame_gradient(mesh, frames),
                on_faces,
                mesh.incidence.T / 3,
                -on_faces.T * (mesh.face_areas.repeat(2) / unit**2),
            )
        )
        diffusion, rim = time * stiffness(mesh), mesh.on_boundary
        inner_rows = diffusion * ~rim[:, None]
        self._from_rim = SparseMatrix.from_scipy(
            inner_rows @ sparse.diags_array(-1.0 * rim), geometry
        )
        self._insulated = _factorise(areas, diffusion)
        self._held = _factorise(areas, inner_rows * ~rim) if rim.any() else self._insulated

    def vertex_gradient(self, u: Tensor) -> Tensor:
        return (self._vertex_gradient @ u).unflatten(0, (-1, 2))

    def face_gradient(self, u: Tensor) -> Tensor:
        return (self._face_gradient @ u).unflatten(0, (-1, 2))

    def face_mean(self, u: Tensor) -> Tensor:
        return self._face_mean @ u

    def divergence(self, flux: Tensor) -> Tensor:
        """−∫ ∇φᵢ·flux: the divergence of a field on faces, integrated round each vertex."""
        return self._divergence @ flux.flatten(0, 1)

    def diffuse(self, load: Tensor, rim_values: Tensor) -> Tensor:
        """The y with (M + tL) y = load: one implicit step of diffusion.

        Nothing is divided by a vertex's area, so the result is bounded however fine or thin the
        triangles. The first channels, as many as `rim_values` has, take those values on the rim.
        In the others nothing diffuses across it.
        """
        require_not_portable("solves sparse linear systems")
        count = rim_values.shape[1]
        held, insulated = load.split([count, load.shape[1] - count], dim=1)
        held = torch.where(self._rim, self.areas * rim_values, held + self._from_rim @ rim_values)
        parts = _Solve.apply(held, self._held), _Solve.apply(insulated, self._insulated)
        return torch.cat(parts, dim=1)


def _face_frame_gradient(mesh: Mesh) -> sparse.csr_array:
    """(2 · face, vertex): the gradient along each face's first edge, and across it."""
    along = np.subtract(*mesh.vertices[mesh.faces[:, :2].T])
    along /= np.linalg.norm(along, axis=1, keepdims=True)
    frames, count = np.stack([along, np.cross(mesh.face_normals, along)], axis=1), len(along)
    onto_frames = sparse.bsr_array((frames, np.arange(count), np.arange(count + 1)))
    return onto_frames.tocsr() @ face_gradient(mesh)


class _Factors:
    """SuperLU's cannot be pickled, so a copy factorises the matrix again."""

    def __init__(self, matrix: sparse.csc_array) -> None:
        self.matrix = matrix
        # It is positive definite, so it needs no pivoting, and the factors stay sparse.
        options = {"SymmetricMode": True}
        self.solve = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options).solve

    def __reduce__(self) -> tuple[type, tuple]:
        return _Factors, (self.matrix,)


def _factorise(areas: Floats, diffusion: sparse.sparray) -> _Factors:
    return _Factors(sparse.csc_array(sparse.diags_array(areas) + diffusion))


class _Solve(torch.autograd.Function):
    """Torch has no sparse factorisation, so this step runs on the CPU, in float64."""

    @staticmethod
    def forward(ctx: Any, load: Tensor, factors: _Factors) -> Tensor:
        ctx.factors = factors
        columns = load.detach().flatten(1).cpu().double().numpy()
        solution = torch.from_numpy(factors.solve(columns))
        return load.new_empty(load.shape).copy_(solution.view(load.shape))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _Solve.apply(grad, ctx.factors), None  # The matrix is symmetric.
