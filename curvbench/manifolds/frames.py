"""A frame of each vertex's tangent plane, in which a tangent vector is two numbers.

Here those two numbers are often one complex number, so that a rotation is a product.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from curvbench.core.arrays import Floats, Indices
from curvbench.core.errors import NotApplicable
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.operators import vertex_gradient

Complexes = NDArray[np.complexfloating]


def tangent_frames(mesh: Mesh) -> Floats:
    """(vertex, 2, xyz): orthonormal, and right-handed about the normal.

    The first axis leans towards the vertex's first neighbour, so frames move with the mesh.
    """
    require_faces(mesh, "Tangent frames")
    if not mesh.is_oriented:
        raise NotApplicable(
            "Tangent frames need a surface with two sides, but this mesh's faces disagree on "
            "which side is out. Use a model that needs no orientation."
        )
    normals = mesh.vertex_normals
    receivers, senders = directed_edges(mesh)
    edges = mesh.vertices[senders] - mesh.vertices[receivers]
    across = np.cross(normals[receivers], edges)
    lengths = np.linalg.norm(across, axis=1)
    usable = np.flatnonzero(lengths > 1e-6 * np.linalg.norm(edges, axis=1))
    framed, first = np.unique(receivers[usable], return_index=True)
    if len(framed) < mesh.vertex_count:
        vertex = np.setdiff1d(np.arange(mesh.vertex_count), framed)[0]
        raise NotApplicable(
            f"Vertex {vertex} has no tangent plane: it is in no face, or its faces fold back onto "
            "each other. Repair the mesh there, or use a model that needs no orientation."
        )
    second = (across[usable] / lengths[usable, None])[first]
    return np.stack([np.cross(second, normals), second], axis=1)


def directed_edges(mesh: Mesh) -> Indices:
    """(2, edge): receivers, then senders. Each edge stands both ways, sorted by receiver."""
    return np.stack(mesh.adjacency.tocoo().coords).astype(np.int64)


def in_frames(vectors: Floats, frames: Floats) -> Complexes:
    """The tangential parts of vectors (…, xyz) in frames (…, 2, xyz), as complex numbers."""
    return np.einsum("...x,...x->...", vectors, frames[..., 0, :] + 1j * frames[..., 1, :])


def frame_gradient(mesh: Mesh, frames: Floats) -> sparse.csr_array:
    """(2 · vertex, vertex): row 2v + a is the derivative at vertex v along its frame's axis a."""
    count = mesh.vertex_count
    onto_frames = sparse.bsr_array((frames, np.arange(count), np.arange(count + 1))).tocsr()
    return (onto_frames @ vertex_gradient(mesh)).tocsr().sorted_indices()


def require_faces(mesh: Mesh, what: str) -> None:
    if len(mesh.faces) == 0:
        raise NotApplicable(
            f"{what} cannot be computed without faces, and these data are a point cloud. "
            "Use a model that needs only points."
        )
