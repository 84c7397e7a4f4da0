"""Dot-product attention to neighbours, for heads of few channels.

Each vertex has as many slots as the others, filled with its senders. An array (slot, vertex, …)
then lines up with one on the vertices, so queries need no gathering and sums no scattering.
Channels are taken one at a time, which keeps those arrays in the processor's cache.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.autograd.function import once_differentiable

from curvbench.core.arrays import Indices
from curvbench.layers.geometry import Geometry
from curvbench.layers.sparse import SparseMatrix, row_sums

USUAL_SLOTS = 8  # Busier vertices are grouped apart, by powers of two, so that padding is bounded.


@dataclass(frozen=True, eq=False)
class _Group:
    vertices: Tensor
    fetches: list[SparseMatrix]  # with rows (slot, vertex)
    padding: Tensor  # (slot, vertex, 1): a score that the softmax ignores, where a slot is empty


class SlotAttention:
    """Σₑ softmaxₑ(qᵢ·xₑ) xₑ, over the edges e that each vertex i receives.

    Each of `fetches` is a matrix (edge, source), which takes a field of sources to one channel of
    x. It may simply pick each edge's sender, or transform what it picks as well.
    """

    def __init__(
        self, receivers: Indices, fetches: Sequence[sparse.sparray], geometry: Geometry
    ) -> None:
        degrees = np.bincount(receivers, minlength=geometry.vertex_count)
        ranks = receivers.argsort(stable=True).argsort() - (degrees.cumsum() - degrees)[receivers]
        sizes = np.ceil(np.log2(degrees.clip(min=USUAL_SLOTS)))
        self._groups = []
        for size in np.unique(sizes):
            vertices, edges = (
                np.flatnonzero(sizes == size),
                np.flatnonzero(sizes[receivers] == size),
            )
            rows = ranks[edges] * len(vertices) + np.searchsorted(vertices, receivers[edges])
            shape = (max(degrees[vertices].max(), 1) * len(vertices), len(receivers))
            place = sparse.csr_array((np.ones(len(edges)), (rows, edges)), shape=shape)
            padding = (1 - place.sum(axis=1)) * torch.finfo(geometry.dtype).min
            self._groups.append(
                _Group(
                    geometry.tensor(vertices),
                    [SparseMatrix.from_scipy(place @ fetch, geometry) for fetch in fetches],
                    geometry.tensor(padding.reshape(-1, len(vertices), 1)),
                )
            )
        self._order = torch.cat([group.vertices for group in self._groups]).argsort()

    def __call__(self, queries: Tensor, sources: Tensor) -> Tensor:
        """Queries and result are (field · fetch, vertex, …), and sources (field, source, …)."""
        shape, queries, sources = queries.shape, queries.flatten(2), sources.flatten(2).contiguous()
        if len(self._groups) == 1:
            return _Attend.apply(queries.contiguous(), sources, self._groups[0]).view(shape)
        means = [_Attend.apply(queries[:, g.vertices], sources, g) for g in self._groups]
        return torch.cat(means, dim=1)[:, self._order].view(shape)


def _times(matrix: SparseMatrix, x: Tensor) -> Tensor:
    """`matrix @ x`, without autograd's cost for each call."""
    return row_sums(x, matrix.columns, matrix.starts, matrix.values)


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, sources: Tensor, group: _Group) -> Tensor:
        shape = (len(group.padding), *queries.shape[1:])
        arrived = [
            _times(fetch, field).view(shape) for field, fetch in product(sources, group.fetches)
        ]
        scores = group.padding.expand(shape).clone()
        for query, x in zip(queries, arrived, strict=True):
            scores.addcmul_(query, x)
        weights, means = scores.softmax(0), queries.new_empty(queries.shape)
        for mean, x in zip(means, arrived, strict=True):
            torch.sum(torch.mul(weights, x, out=scores), 0, out=mean)
        ctx.fetches, ctx.source_shape = group.fetches, sources.shape
        ctx.save_for_backward(queries, weights, means, *arrived)
        return means

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        queries, weights, means, *arrived = ctx.saved_tensors
        grad = grad.contiguous()
        # For the scores it is α (g·x − g·mean), and for x it is α g plus that times q.
        for_scores = (grad * means).sum(0).neg_().expand_as(weights).clone()
        for g, x in zip(grad, arrived, strict=True):
            for_scores.addcmul_(g, x)
        for_scores *= weights
        for_queries, for_sources = torch.empty_like(grad), grad.new_zeros(ctx.source_shape)
        scratch = torch.empty_like(weights)
        for channel, (for_field, fetch) in enumerate(product(for_sources, ctx.fetches)):
            torch.mul(for_scores, arrived[channel], out=scratch)
            torch.sum(scratch, 0, out=for_queries[channel])
            torch.mul(weights, grad[channel], out=scratch).addcmul_(for_scores, queries[channel])
            for_field += _times(fetch.T, scratch.flatten(0, 1))
        return for_queries, for_sources, None
