"""Dot-product attention to neighbours, for heads of few channels.

On a CPU, one compiled loop takes a vertex and eight samples through all the steps, with a slot of
scratch space for each neighbour. Only the weights are kept for each edge.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from curvbench.core.arrays import Floats, Indices
from curvbench.core.errors import CurvbenchError
from curvbench.layers.geometry import Geometry
from curvbench.layers.graph import Graph
from curvbench.layers.spans import arrays, exp, greater, keep_rolled, read, suit_loops, write
from curvbench.layers.sparse import row_starts
from curvbench.solvers.linalg.simd import WIDTH, compiled, inlined, load, store, zero

Place = tuple[int, int]  # a vertex, and the first of eight samples


class SlotAttention:
    """Σⱼ softmaxⱼ(qᵢ·xᵢⱼ) xᵢⱼ over each vertex's senders, where xᵢⱼ is the sender's hⱼ.

    With `maps` (edge, 2, 2) there are two channels, and xᵢⱼ is the edge's matrix times hⱼ.
    """

    def __init__(
        self, receivers: Indices, senders: Indices, geometry: Geometry, maps: Floats | None = None
    ) -> None:
        order = receivers.argsort(stable=True)
        receivers, senders = receivers[order], senders[order]
        self._graph = Graph(
            geometry.tensor(receivers), geometry.tensor(senders), geometry.vertex_count
        )
        self._maps = None if maps is None else geometry.tensor(maps[order])
        self._starts = row_starts(self._graph.receivers, geometry.vertex_count)

    def __call__(self, queries: Tensor, h: Tensor) -> Tensor:
        """All are (channel, vertex, …)."""
        graph, maps = self._graph, self._maps
        shape = (len(h) if maps is None else 2, graph.vertex_count, *h.shape[2:])
        if queries.shape != shape or h.shape != shape:  # The loops check no bounds.
            raise CurvbenchError(
                f"Expected queries and fields of shape (channel, vertex, …) = {shape}, "
                f"not {tuple(queries.shape)} and {tuple(h.shape)}."
            )
        queries, h = queries.flatten(2), h.flatten(2)
        if suit_loops(queries, h):
            edges = *arrays(self._starts, graph.senders), None if maps is None else maps.numpy()
            return _Attend.apply(queries.contiguous(), h.contiguous(), edges).view(shape)
        x = graph.at_senders(h.transpose(0, 1))
        x = x if maps is None else maps.to(x.dtype) @ x
        weights = graph.softmax((graph.at_receivers(queries.transpose(0, 1)) * x).sum(1))
        return graph.sum(weights[:, None] * x).transpose(0, 1).reshape(shape)


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, h: Tensor, edges: tuple) -> Tensor:
        weights = h.new_empty(len(edges[1]) * -(-h.shape[-1] // WIDTH), WIDTH)
        means = torch.empty_like(h)
        _forward(*edges, *arrays(queries, h, weights, means))
        ctx.edges = edges
        ctx.save_for_backward(queries, h, weights)
        return means

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        queries, h, weights = ctx.saved_tensors
        for_queries, for_h = torch.empty_like(h), torch.zeros_like(h)
        _backward(*ctx.edges, *arrays(queries, h, weights, grad, for_queries, for_h))
        return for_queries, for_h, None


@compiled
def _forward(
    starts: Indices,
    senders: Indices,
    maps: Floats | None,
    queries: Floats,
    h: Floats,
    weights: Floats,
    means: Floats,
) -> None:
    x, scores = _scratch(starts, h)
    kept = 0
    for vertex in range(h.shape[1]):
        first, degree = starts[vertex], starts[vertex + 1] - starts[vertex]
        for lane in range(0, h.shape[2], WIDTH):
            _fetch(senders, maps, first, degree, h, queries, (vertex, lane), x, scores)
            peak, mass = load(scores, 0), zero(h)
            for slot in range(degree):
                keep_rolled()
                peak = greater(peak, load(scores, slot))
            for slot in range(degree):
                keep_rolled()
                store(scores, slot, exp(load(scores, slot) - peak))
                mass += load(scores, slot)
            for slot in range(degree):
                keep_rolled()
                weight = load(scores, slot) * (1 / mass)
                store(scores, slot, weight)
                store(weights, kept + slot, weight)
            _combine(_channels(maps, h), degree, scores, x, means, (vertex, lane))
            kept += degree


@compiled
def _backward(
    starts: Indices,
    senders: Indices,
    maps: Floats | None,
    queries: Floats,
    h: Floats,
    weights: Floats,
    grad: Floats,
    for_queries: Floats,
    for_h: Floats,
) -> None:
    """A score gets α (g·x − Σ α g·x), and its x gets α g plus that times q."""
    x, for_scores = _scratch(starts, h)
    kept = 0
    for vertex in range(h.shape[1]):
        first, degree = starts[vertex], starts[vertex + 1] - starts[vertex]
        for lane in range(0, h.shape[2], WIDTH):
            here = vertex, lane
            _fetch(senders, maps, first, degree, h, grad, here, x, for_scores)
            usual = zero(h)
            for slot in range(degree):
                keep_rolled()
                usual += load(weights, kept + slot) * load(for_scores, slot)
            for slot in range(degree):
                keep_rolled()
                edge, weight = first + slot, load(weights, kept + slot)
                there, for_score = (load(senders, edge), lane), load(for_scores, slot) - usual
                for_score *= weight
                store(for_scores, slot, for_score)
                if maps is None:
                    for c in range(len(h)):
                        keep_rolled()
                        for_x = _blend(weight, grad, for_score, queries, (c, *here))
                        _add(for_h, (c, *there), for_x)
                else:
                    u = _blend(weight, grad, for_score, queries, (0, *here))
                    v = _blend(weight, grad, for_score, queries, (1, *here))
                    for c in range(2):
                        _add(for_h, (c, *there), maps[edge, 0, c] * u + maps[edge, 1, c] * v)
            _combine(_channels(maps, h), degree, for_scores, x, for_queries, here)
            kept += degree


@compiled
def _scratch(starts: Indices, h: Floats) -> tuple[Floats, Floats]:
    """For the busiest vertex's x (slot · channel, lane), and its scores (slot, lane)."""
    slots = max(np.diff(starts).max(), 1)
    return np.empty((slots * len(h), WIDTH), h.dtype), np.zeros((slots, WIDTH), h.dtype)


@inlined
def _channels(maps: Floats | None, h: Floats) -> int:
    """A constant where it can be, so that the compiler unrolls the loop."""
    return len(h) if maps is None else 2


@inlined
def _fetch(
    senders: Indices,
    maps: Floats | None,
    first: int,
    degree: int,
    h: Floats,
    y: Floats,
    here: Place,
    x: Floats,
    products: Floats,
) -> None:
    """Each slot's x, and its dot product with y at the receiver."""
    channels = _channels(maps, h)
    for slot in range(degree):
        keep_rolled()
        edge, product = first + slot, zero(h)
        there = load(senders, edge), here[1]
        for c in range(channels):
            keep_rolled()
            if maps is None:
                value = read(h, (c, *there))
            else:
                value = maps[edge, c, 0] * read(h, (0, *there))
                value += maps[edge, c, 1] * read(h, (1, *there))
            store(x, slot * channels + c, value)
            product += value * read(y, (c, *here))
        store(products, slot, product)


@inlined
def _combine(
    channels: int, degree: int, weights: Floats, x: Floats, result: Floats, here: Place
) -> None:
    for c in range(channels):
        keep_rolled()
        mean = zero(x)
        for slot in range(degree):
            keep_rolled()
            mean += load(weights, slot) * load(x, slot * channels + c)
        write(result, (c, *here), mean)


@inlined
def _blend(a: Any, x: Floats, b: Any, y: Floats, index: tuple[int, ...]) -> Any:
    return a * read(x, index) + b * read(y, index)


@inlined
def _add(x: Floats, index: tuple[int, ...], value: Any) -> None:
    write(x, index, read(x, index) + value)
