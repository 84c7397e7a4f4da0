"""Kernels on batches of tangent fields.

Vectors are (2, vertex, head, batch) and tensors (row, 2, vertex, head), in the geometry's frames.
With the batch last, each step runs over contiguous samples.
"""

import math

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from curvbench.core.arrays import Floats
from curvbench.layers.geometry import Geometry, exact_frames, invariant
from curvbench.layers.graph import mesh_graph
from curvbench.layers.sparse import SparseMatrix
from curvbench.manifolds.frames import directed_edges, frame_gradient
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.transport import edge_transport, rotation_matrices


def gradients(scalars: Tensor, geometry: Geometry) -> Tensor:
    """(vertex, head, batch) to vectors. Lengths count in √area / 4π, so units do not matter."""
    return (geometry.derived(_gradient) @ scalars).unflatten(0, (2, -1))


def attend(
    h: Tensor, tensors: Tensor, gate_bias: Tensor, geometry: Geometry, transport: str = "parallel"
) -> Tensor:
    """Eq. 7–9 for three tensor fields A, W and W̃, stacked on a first axis.

    h′ᵢ = σ(W̃hᵢ + W Σⱼ αᵢⱼ Γhⱼ), with αᵢⱼ = softmaxⱼ ⟨Ahᵢ, Γhⱼ⟩ and σ(v) = v sigmoid(|v|² + b).
    """
    score, message, own = tensors.contiguous()
    graph, (a, b) = mesh_graph(geometry), transform(score, h)
    u, v = (component @ h.flatten(0, 1) for component in geometry.derived(_carriers, transport))
    weights = graph.softmax(torch.addcmul(graph.at_receivers(a) * u, graph.at_receivers(b), v))
    mean = torch.stack([graph.sum(weights * u), graph.sum(weights * v)])
    total = transform(own, h) + transform(message, mean)
    bias = gate_bias[:, None].expand(h.shape[-2:]).contiguous()
    return total * torch.sigmoid((total * total).sum(0) + bias)


def transform(tensor: Tensor, vectors: Tensor) -> Tensor:
    """(row, 2, vertex, head) times vectors, to (row, vertex, head, batch)."""
    return (tensor[..., None] * vectors).sum(1)


def as_channels(vectors: Tensor) -> Tensor:
    """(row, vertex, head, batch) to (batch, vertex, row · head)."""
    return vectors.transpose(1, 2).flatten(0, 1).permute(2, 1, 0)


def in_space(vectors: Tensor, geometry: Geometry) -> Tensor:
    """Their x, y and z, as channels (batch, vertex, 3 · head)."""
    u, v = vectors.flatten(2)[:, :, None]
    xyz = torch.addcmul(geometry.frames[:, 0, :, None] * u, geometry.frames[:, 1, :, None], v)
    return xyz.view(xyz.shape[0], -1, vectors.shape[-1]).permute(2, 0, 1)


@invariant
def _gradient(geometry: Geometry) -> SparseMatrix:
    matrix = frame_gradient(geometry.mesh, geometry.derived(exact_frames))
    matrix = sparse.vstack([matrix[0::2], matrix[1::2]])
    return SparseMatrix.from_scipy(matrix * math.sqrt(geometry.mesh.area) / (4 * math.pi), geometry)


def _parallel(mesh: Mesh, frames: Floats) -> Floats:
    return rotation_matrices(edge_transport(mesh, frames))


def _projection(mesh: Mesh, frames: Floats) -> Floats:
    receivers, senders = directed_edges(mesh)
    return frames[receivers] @ frames[senders].mT


def _none(mesh: Mesh, frames: Floats) -> Floats:
    return np.broadcast_to(np.eye(2), (mesh.adjacency.nnz, 2, 2))


# Γ (edge, 2, 2), from the sender's frame to the receiver's.
TRANSPORTS = {"parallel": _parallel, "projection": _projection, "none": _none}


@invariant
def _carriers(geometry: Geometry, transport: str) -> list[SparseMatrix]:
    """For each component of Γhⱼ on the edges, its matrix on rows (2, vertex)."""
    turns = TRANSPORTS[transport](geometry.mesh, geometry.derived(exact_frames))
    count, senders = geometry.vertex_count, directed_edges(geometry.mesh)[1]
    pattern = np.add.outer(senders, [0, count]).ravel(), 2 * np.arange(len(senders) + 1)
    rows = (
        sparse.csr_array((turns[:, a].ravel(), *pattern), (len(senders), 2 * count)) for a in (0, 1)
    )
    return [SparseMatrix.from_scipy(matrix, geometry) for matrix in rows]
