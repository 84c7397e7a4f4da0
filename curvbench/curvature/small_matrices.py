"""A matrix of two columns at each place, times each of a batch's vectors there."""

from typing import Any

import torch
from torch import Tensor

from curvbench.core.arrays import Floats
from curvbench.layers.spans import arrays, keep_rolled, read, suit_loops, total, write
from curvbench.solvers.linalg.simd import WIDTH, compiled, zero


def transform(tensor: Tensor, vectors: Tensor) -> Tensor:
    """(row, 2, vertex, head) and (2, vertex, head, batch), to (row, vertex, head, batch)."""
    if suit_loops(tensor, vectors) and tensor.shape[1:] == vectors.shape[:-1] and len(vectors) == 2:
        products = _Transform.apply(tensor.flatten(2), vectors.flatten(1, 2).contiguous())
        return products.unflatten(1, vectors.shape[1:3])
    return (tensor[..., None] * vectors).sum(1)


class _Transform(torch.autograd.Function):
    """Torch's broadcasting along a short last axis is several times slower."""

    @staticmethod
    def forward(ctx: Any, matrices: Tensor, vectors: Tensor) -> Tensor:
        ctx.save_for_backward(matrices, vectors)
        products = vectors.new_empty(len(matrices), *vectors.shape[1:])
        _forward(*arrays(matrices, vectors, products))
        return products

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        matrices, vectors = ctx.saved_tensors
        if torch.is_grad_enabled():  # for a second derivative
            return (grad[:, None] * vectors).sum(-1), (grad[:, None] * matrices[..., None]).sum(0)
        for_matrices, for_vectors = matrices.new_empty(matrices.shape), torch.zeros_like(vectors)
        _backward(*arrays(matrices, vectors, grad, for_matrices, for_vectors))
        return for_matrices, for_vectors


@compiled
def _forward(matrices: Floats, vectors: Floats, products: Floats) -> None:
    for row in range(len(matrices)):
        for place in range(vectors.shape[1]):
            a, b = matrices[row, 0, place], matrices[row, 1, place]
            for lane in range(0, vectors.shape[2], WIDTH):
                keep_rolled()
                x, y = read(vectors, (0, place, lane)), read(vectors, (1, place, lane))
                write(products, (row, place, lane), a * x + b * y)


@compiled
def _backward(
    matrices: Floats, vectors: Floats, grad: Floats, for_matrices: Floats, for_vectors: Floats
) -> None:
    for row in range(len(matrices)):
        for column in range(2):
            for place in range(vectors.shape[1]):
                entry, for_entry = matrices[row, column, place], zero(grad)
                for lane in range(0, vectors.shape[2], WIDTH):
                    keep_rolled()
                    here, g = (column, place, lane), read(grad, (row, place, lane))
                    for_entry += g * read(vectors, here)
                    write(for_vectors, here, read(for_vectors, here) + entry * g)
                for_matrices[row, column, place] = total(for_entry)
