"""A surface as tensors, for networks."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from curvbench.core.arrays import Floats
from curvbench.manifolds.mesh import Mesh

T = TypeVar("T")

CACHE_ENTRIES = 128


class Geometry:
    """One shape, shared by all the samples of one call to a model.

    Each quantity is computed on first use and kept in a bounded cache. A layer caches its own
    with `derived`. Treat what comes back as read-only.
    """

    def __init__(
        self,
        mesh: Mesh,
        *,
        mass: Floats | None = None,
        grid_shape: tuple[int, ...] | None = None,
        device: torch.device | str = "cpu",
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self.mesh = mesh
        self.grid_shape = grid_shape
        self.device = torch.device(device)
        self.dtype = dtype
        self.positions = self.tensor(mesh.vertices)  # (vertex, xyz)
        self.faces = self.tensor(mesh.faces)  # (face, corner)
        self.mass = self.tensor(mesh.vertex_areas if mass is None else mass)  # (vertex,)
        self._cache: OrderedDict[Hashable, Any] = OrderedDict()

    def tensor(self, array: np.ndarray) -> Tensor:
        """A copy on this device: floats in this precision, integers as int64."""
        dtype = {"f": self.dtype, "i": torch.int64}.get(array.dtype.kind)
        return torch.tensor(np.ascontiguousarray(array), dtype=dtype, device=self.device)

    def derived(self, compute: Callable[..., T], *arguments: Hashable) -> T:
        """`compute(self, *arguments)`, remembered. Pass a module-level function, not a lambda."""
        key = (compute, arguments)
        if key not in self._cache:
            # What is first needed during inference may be needed again for training.
            with torch.inference_mode(False), torch.no_grad():
                self._cache[key] = compute(self, *arguments)
            if len(self._cache) > CACHE_ENTRIES:
                self._cache.popitem(last=False)
        self._cache.move_to_end(key)
        return self._cache[key]

    @property
    def vertex_count(self) -> int:
        return self.mesh.vertex_count

    @property
    def unit_positions(self) -> Tensor:
        """(vertex, xyz): centred, and scaled alike on all axes to fit [−1, 1]³."""
        return self.derived(_unit_positions)

    @property
    def edges(self) -> Tensor:
        """(2, edge): receivers, then senders. Each edge stands both ways, sorted by receiver."""
        return self.derived(_edges)

    @property
    def normals(self) -> Tensor:
        """(vertex, xyz), of unit length."""
        return self.derived(_normals)


def _unit_positions(geometry: Geometry) -> Tensor:
    vertices = geometry.mesh.vertices
    low, high = vertices.min(axis=0), vertices.max(axis=0)
    return geometry.tensor((2 * vertices - low - high) / (high - low).max())


def _edges(geometry: Geometry) -> Tensor:
    return geometry.tensor(np.stack(geometry.mesh.adjacency.tocoo().coords))


def _normals(geometry: Geometry) -> Tensor:
    return geometry.tensor(geometry.mesh.vertex_normals)
