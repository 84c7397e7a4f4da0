"""A shape that is turned, without preparing it again."""

from collections import OrderedDict
from collections.abc import Callable, Hashable

from torch import Tensor

from curvbench.core.arrays import Floats
from curvbench.layers.eigenbasis import Eigenbasis
from curvbench.layers.geometry import Geometry, T
from curvbench.layers.precision import without_autocast
from curvbench.manifolds.mesh import Mesh


class RotatedGeometry(Geometry):
    """`original`, with each point p at Rp.

    What is marked `invariant` comes from the original's cache. Anything else that a layer derives
    is computed afresh, since it may depend on where the shape lies.
    """

    def __init__(self, original: Geometry, rotation: Floats) -> None:
        vars(self).update(vars(original))
        self.original, self.rotation = original, self.tensor(rotation)
        self.mesh = Mesh(original.mesh.vertices @ rotation.T, original.mesh.faces)
        self.positions, self.remembered = self._turned(original.positions), OrderedDict()

    def derived(self, compute: Callable[..., T], *arguments: Hashable) -> T:
        if getattr(compute, "is_invariant", False):
            return self.original.derived(compute, *arguments)
        return super().derived(compute, *arguments)

    def eigenbasis(self, count: int) -> Eigenbasis:
        return self.original.eigenbasis(count)

    @property
    def unit_positions(self) -> Tensor:
        points = self._turned(self.original.unit_positions)
        low, high = points.aminmax(dim=0)
        return (2 * points - low - high) / (high - low).max()

    @property
    def principal_curvatures(self) -> Tensor:
        return self.original.principal_curvatures

    @property
    def principal_directions(self) -> Tensor:
        return self._turned(self.original.principal_directions)

    @property
    def normals(self) -> Tensor:
        return self._turned(self.original.normals)

    @property
    def frames(self) -> Tensor:
        return self._turned(self.original.frames)

    @without_autocast
    def _turned(self, vectors: Tensor) -> Tensor:
        return vectors @ self.rotation.T
