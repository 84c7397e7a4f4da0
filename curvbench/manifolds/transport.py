"""Parallel transport along a mesh's edges: one rotation an edge."""

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.manifolds.frames import Complexes, directed_edges, in_frames
from curvbench.manifolds.mesh import Mesh


def edge_transport(mesh: Mesh, frames: Floats) -> Complexes:
    """For each directed edge, the rotation from its sender's frame to its receiver's.

    An edge stands for a geodesic, and transport along a geodesic keeps a vector's angle to it.
    So the rotation is the one that takes the edge as one end sees it to the edge as the other does.
    """
    departure, arrival = edge_headings(mesh, frames)
    return arrival / departure


def edge_headings(mesh: Mesh, frames: Floats) -> tuple[Complexes, Complexes]:
    """The unit direction from sender to receiver: in the sender's frame, and in the receiver's."""
    receivers, senders = directed_edges(mesh)
    chords = mesh.vertices[receivers] - mesh.vertices[senders]
    departure, arrival = (np.angle(in_frames(chords, frames[end])) for end in (senders, receivers))
    return np.exp(1j * departure), np.exp(1j * arrival)


def rotation_matrices(rotations: Complexes) -> Floats:
    """(…, 2, 2): the matrices that act on two real components as these numbers do on one."""
    cos, sin = rotations.real, rotations.imag
    return np.stack([cos, -sin, sin, cos], axis=-1).reshape(*rotations.shape, 2, 2)
