"""A vector field as arrows that bend with it, spread evenly over the surface that can be seen."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from scipy.spatial import KDTree

from curvbench.core.arrays import Floats
from curvbench.manifolds.mesh import Mesh
from curvbench.plotting.visibility import project, visible_points

ARROWS_ACROSS = 22
FULL_LENGTH = 1.9  # in spacings between arrows
STEPS = 4  # along the field, each way from an arrow's middle
# From tail to tip: which of the 2 · STEPS + 1 points, and the half-width there in arrows' lengths.
JOINTS = [0, 1, 2, 3, 4, 5, 6, 6, 8]
WIDTHS = np.array([0.008, 0.012, 0.016, 0.02, 0.024, 0.028, 0.03, 0.11, 0])


class Arrows:
    """Their middles and their scale are the same in every frame."""

    def __init__(
        self, axes: Axes, view: Floats, mesh: Mesh, magnitudes: Floats, across: int = ARROWS_ACROSS
    ) -> None:
        """`view` projects onto `axes`. A tenth of the `magnitudes` get the full length."""
        self._view = view
        screen = project(mesh.vertices, self._view)
        spacing = np.ptp(screen[:, :2], axis=0).max() / across or 1
        self._middles = visible_points(screen, mesh.faces, spacing) @ mesh.vertices
        # The field and the depth are looked up at the nearest of many more points.
        self._weights = visible_points(screen, mesh.faces, spacing / 6)
        self._in_space = KDTree(self._weights @ mesh.vertices)
        self._seen = project(self._in_space.data, self._view)
        self._on_screen = KDTree(self._seen[:, :2])
        distance = self._view[3] @ [*mesh.vertices.mean(axis=0), 1]
        zoom = np.linalg.norm(self._view[0, :3] / distance)  # from lengths in space to the screen
        self._step = FULL_LENGTH * spacing / zoom / (2 * STEPS)
        self._full = np.quantile(magnitudes[magnitudes > 0], 0.9) if magnitudes.max() > 0 else 1
        # Matplotlib would draw a collection in space wholly before the surface, or wholly behind.
        self.artist = PolyCollection([], facecolor="#111", linewidth=0, transform=axes.transData)
        self.artist.set_in_layout(False)
        axes.figure.add_artist(self.artist)

    def show(self, vectors: Floats) -> None:
        """`vectors` are (vertex, xyz)."""
        vectors = self._weights @ vectors
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9 * self._full)
        # The colour gives the magnitude. An arrow has its square root, so a weak flow still shows.
        steps = self._step * vectors / lengths * np.sqrt(lengths / self._full).clip(max=1)
        paths = np.stack([*self._follow(-steps)[:0:-1], *self._follow(steps)], axis=1)
        line = project(paths, self._view) @ [1, 1j, 0]
        along = np.gradient(line, axis=1)
        across = 1j * np.sign(along[:, JOINTS]) * abs(along).sum(axis=1, keepdims=True) * WIDTHS
        outlines = np.hstack([line[:, JOINTS] + across, (line[:, JOINTS] - across)[:, ::-1]])
        self.artist.set_verts(list(np.dstack([outlines.real, outlines.imag])))

    def _follow(self, steps: Floats) -> list[Floats]:
        """From each middle, until another part of the surface would hide the way."""
        path = [self._middles]
        for _ in range(STEPS):
            ahead = path[-1] + steps[self._in_space.query(path[-1])[1]]
            screen = project(ahead, self._view)
            front = self._on_screen.query(screen[:, :2])[1]
            is_behind = screen[:, 2] > self._seen[front, 2]
            is_far = np.linalg.norm(ahead - self._in_space.data[front], axis=1) > 4 * self._step
            path.append(np.where((is_behind & is_far)[:, None], path[-1], ahead))
        return path
