"""`FiniteElements` for exactly eight samples, with the loops over faces compiled."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from curvbench.core.arrays import Floats, Indices
from curvbench.pdes.base import State
from curvbench.solvers.linalg.simd import WIDTH, Rows, compiled, inlined, load, store
from curvbench.solvers.spaces.linear import FiniteElements, conductivity, growth


class LaneElements(FiniteElements):
    """For a constant κ, or else one field whose κ depends only on its slope and on a."""

    def implicit(self, u: Floats, a: Floats | None) -> Floats:
        if self.has_constant_conductivity:
            return super().implicit(u, a)
        kappa = conductivity(self._kappa[0], self._state(u, a))
        return _forces(*self._faces, u[0], np.ascontiguousarray(kappa))[None]

    def matrices(self, u: Floats, a: Floats | None, weight: float, dtype: DTypeLike) -> Rows:
        """B + weight·J, with values (entry, lane) in the order of `pattern`."""
        state, pattern = self._state(u, a), self.pattern
        terms = u[0], conductivity(self._kappa[0], state), growth(self._kappa[0], state)
        rounded = (np.ascontiguousarray(term, dtype) for term in terms)
        values = pattern.data.astype(dtype).repeat(WIDTH).reshape(-1, WIDTH)
        _add_jacobian(*self._faces, *rounded, weight, self._entries, values)
        return pattern.indptr, pattern.indices, values

    @cached_property
    def pattern(self) -> sparse.csr_array:
        """B, with a stored zero wherever only J has an entry."""
        links = (self.mesh.adjacency + self.mass).sorted_indices()
        values = self.mass[links.nonzero()]
        return sparse.csr_array((values, links.indices.astype("i4"), links.indptr.astype("i4")))

    def _state(self, u: Floats, a: Floats | None) -> tuple:
        assert u.shape == (1, self.mesh.vertex_count, WIDTH)  # The loops check no bounds.
        slope = 0.0
        if self._kappa[0].has(State().slope):
            slope = np.sqrt(_squared_slopes(*self._faces[:2], u[0]))
        return 0.0, 0.0, slope, 1.0 if a is None else self._mean @ a

    @cached_property
    def _faces(self) -> tuple[Indices, Floats, Floats]:
        return self.mesh.faces.astype("i4", "C"), self._hats.copy("C"), self.mesh.face_areas

    @cached_property
    def _entries(self) -> Indices:
        """(face, corner, corner): where each pair of corners is in the pattern."""
        pattern, faces = self.pattern, self.mesh.faces
        places = sparse.csr_array((np.arange(pattern.nnz), pattern.indices, pattern.indptr))
        return places[faces.repeat(3), np.tile(faces, 3).ravel()].astype("i4").reshape(-1, 3, 3)


@inlined
def _gradient(faces: Indices, hats: Floats, u: Floats, f: int) -> tuple:
    first = load(u, faces[f, 0])
    second, third = load(u, faces[f, 1]) - first, load(u, faces[f, 2]) - first
    return (
        hats[f, 1, 0] * second + hats[f, 2, 0] * third,
        hats[f, 1, 1] * second + hats[f, 2, 1] * third,
        hats[f, 1, 2] * second + hats[f, 2, 2] * third,
    )


@inlined
def _hat(hats: Floats, f: int, corner: int) -> tuple:
    return hats[f, corner, 0], hats[f, corner, 1], hats[f, corner, 2]


@inlined
def _dot(v: tuple, w: tuple) -> Any:
    return v[0] * w[0] + v[1] * w[1] + v[2] * w[2]


@compiled
def _squared_slopes(faces: Indices, hats: Floats, u: Floats) -> Floats:
    squares = np.empty((len(faces), WIDTH))
    for f in range(len(faces)):
        gradient = _gradient(faces, hats, u, f)
        store(squares, f, _dot(gradient, gradient))
    return squares


@compiled
def _forces(faces: Indices, hats: Floats, areas: Floats, u: Floats, kappa: Floats) -> Floats:
    """−∫ κ ∇φᵢ·∇u"""
    forces = np.zeros_like(u)
    for f in range(len(faces)):
        gradient = _gradient(faces, hats, u, f)
        for i in range(3):
            outflow = areas[f] * load(kappa, f) * _dot(_hat(hats, f, i), gradient)
            store(forces, faces[f, i], load(forces, faces[f, i]) - outflow)
    return forces


@compiled
def _add_jacobian(
    faces: Indices,
    hats: Floats,
    areas: Floats,
    u: Floats,
    kappa: Floats,
    growth: Floats,
    weight: float,
    entries: Indices,
    values: Floats,
) -> None:
    """weight · ∫ κ ∇φᵢ·∇φⱼ + growth (∇φᵢ·∇u)(∇φⱼ·∇u)"""
    for f in range(len(faces)):
        gradient = _gradient(faces, hats, u, f)
        for i in range(3):
            for j in range(3):
                one, other, entry = _hat(hats, f, i), _hat(hats, f, j), entries[f, i, j]
                local = load(kappa, f) * _dot(one, other)
                local += load(growth, f) * _dot(one, gradient) * _dot(other, gradient)
                store(values, entry, load(values, entry) + weight * areas[f] * local)
