"""Parallel transport on the three surfaces of constant curvature, in closed form.

Equations are those of Liao et al., ICML 2025. Layers use `transport.edge_transport`, which
`model_space_transport` equals whatever its threshold.
"""

import numpy as np

from curvbench.core.arrays import Floats, Indices
from curvbench.manifolds.curvature import gaussian_curvature
from curvbench.manifolds.frames import Complexes, directed_edges, in_frames
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.transport import edge_headings


def sphere_transport(vectors: Floats, start: Floats, end: Floats) -> Floats:
    """Theorem 4.1, corrected: the rotation about start × end that takes start to end.

    All are (…, xyz). The points are on the unit sphere, and not opposite each other.
    """
    share = np.vecdot(vectors, end) / (1 + np.vecdot(start, end))
    return vectors - share[..., None] * (start + end)


def plane_transport(vectors: Complexes, start: Complexes, end: Complexes) -> Complexes:
    """The identity, on points and vectors written as complex numbers."""
    return vectors * np.ones_like(end - start)


def half_plane_transport(vectors: Complexes, start: Complexes, end: Complexes) -> Complexes:
    """Theorems 4.2 and 4.5, corrected, in Poincaré's half-plane: the pseudosphere's chart."""
    return vectors * (end.imag / start.imag) * (end - start.conjugate()) / (start - end.conjugate())


def model_spaces(mesh: Mesh, threshold: float = 1e-3) -> Indices:
    """Eq. 12 at each vertex: 1 for the sphere, 0 for the plane and −1 for the pseudosphere.

    The threshold is a fraction of 4π/area, the curvature of a sphere as large as the surface,
    so that the unit of length does not matter.
    """
    relative = gaussian_curvature(mesh) * mesh.area / (4 * np.pi)
    return (np.sign(relative) * (np.abs(relative) > threshold)).astype(np.int64)


def model_space_transport(mesh: Mesh, frames: Floats, threshold: float = 1e-3) -> Complexes:
    """Section 4.3 as written: lay each edge in its receiver's model space, and transport there."""
    receivers, senders = directed_edges(mesh)
    departure, arrival = edge_headings(mesh, frames)
    lengths = np.linalg.norm(mesh.vertices[receivers] - mesh.vertices[senders], axis=1)
    # In radii of the model space, and short of the sphere's antipode.
    arcs = np.minimum(lengths * np.sqrt(np.abs(gaussian_curvature(mesh)[receivers])), 3.0)
    spaces = model_spaces(mesh, threshold)[receivers]
    rotations = np.empty_like(arrival)
    for space, carry in ((1, _on_sphere), (0, _on_plane), (-1, _on_half_plane)):
        chosen = spaces == space
        rotations[chosen] = carry(departure[chosen].conj(), arrival[chosen], arcs[chosen])
    return rotations


# Each of these puts the receiver at a base point, whose axes are its frame, and the sender an arc
# behind it along the arrival direction. `relative` is the vector as seen from the geodesic.


def _on_plane(relative: Complexes, arrival: Complexes, arcs: Floats) -> Complexes:
    return plane_transport(relative * arrival, -arcs * arrival, np.zeros_like(arrival))


def _on_sphere(relative: Complexes, arrival: Complexes, arcs: Floats) -> Complexes:
    axes, pole = np.eye(3)[:2], np.eye(3)[2]
    ahead = np.stack([arrival.real, arrival.imag], axis=1) @ axes
    cos, sin = np.cos(arcs)[:, None], np.sin(arcs)[:, None]
    start, heading = cos * pole - sin * ahead, sin * pole + cos * ahead
    vectors = relative.real[:, None] * heading + relative.imag[:, None] * np.cross(start, heading)
    return in_frames(sphere_transport(vectors, start, pole), axes)


def _on_half_plane(relative: Complexes, arrival: Complexes, arcs: Floats) -> Complexes:
    # Geodesics through i are images of the unit disc's diameters under w ↦ (w + i)/(iw + 1).
    in_disc = -np.tanh(arcs / 2) * arrival
    start = (in_disc + 1j) / (1j * in_disc + 1)
    heading = arrival / (1j * in_disc + 1) ** 2
    vectors = relative * heading / np.abs(heading) * start.imag
    return half_plane_transport(vectors, start, np.full_like(start, 1j))
