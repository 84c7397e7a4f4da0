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
from curvbench.curvature.small_matrices import transform
from curvbench.layers.geometry import Geometry, exact_frames, invariant
from curvbench.layers.slots import SlotAttention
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
    score, message, own = tensors
    mean = geometry.derived(_transported_mean, transport)(transform(score, h), h)
    total = transform(own, h) + transform(message, mean)
    bias = gate_bias.repeat_interleave(h.shape[-1]).view(h.shape[-2:])
    return total * torch.sigmoid((total * total).sum(0) + bias)


def as_channels(vectors: Tensor) -> Tensor:
    """(row, vertex, head, batch) to (batch, vertex, row · head)."""
    return vectors.transpose(1, 2).flatten(0, 1).permute(2, 1, 0)


def in_space(vectors: Tensor, geometry: Geometry) -> Tensor:
    """Their x, y and z, as channels (batch, vertex, 3 · head)."""
    axes = geometry.frames.permute(2, 1, 0)[..., None].expand(-1, -1, *vectors.shape[1:3])
    return as_channels(transform(axes, vectors))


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
def _transported_mean(geometry: Geometry, transport: str) -> SlotAttention:
    turns = TRANSPORTS[transport](geometry.mesh, geometry.derived(exact_frames))
    receivers, senders = directed_edges(geometry.mesh)
    return SlotAttention(receivers, senders, geometry, turns)
