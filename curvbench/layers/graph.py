"""Message passing over one graph that the whole batch shares.

Tensors have the vertex or the edge as their *first* axis; "…" stands for any further axes, such as
(batch, head). Edge e runs from its sender j to its receiver i. Only `at_senders` and
`at_receivers` put channels on edges: the other kernels are sparse matrix products, forwards and
backwards.
"""

import math
import warnings
from functools import cache, cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import wrap_torch_function

from curvbench.core.errors import CurvbenchError
from curvbench.layers.geometry import Geometry, invariant
from curvbench.layers.precision import widened
from curvbench.layers.sparse import SparseMatrix, row_starts, row_sums, sparse_operation

CACHED_BATCH_SIZES = 3  # a full batch, the last of an epoch, and one for validation
SIMD_CHANNELS = 8  # with fewer, torch's sampled product is slower than gathering both ends


class _Blocks(NamedTuple):
    """The CSR pattern of several copies of a graph, with rows and columns (vertex, copy)."""

    starts: Tensor
    columns: Tensor
    to_entries: Tensor  # for each entry, its place in a flattened (edge, copy) array
    to_edges: Tensor  # the inverse


class Graph:
    """Directed edges, each from a sender j to a receiver i, with operations for message passing.

    Tensors have the vertex or the edge as their first axis, and "…" stands for any further axes,
    such as (batch, head). See docs/layers.md.

    Args:
        receivers (edge,): The vertex at which each edge ends. Edges may be in any order.
        senders (edge,): The vertex at which each edge starts.
        vertex_count: The number of vertices.
        sender_count: The number of senders, if they are another set of points.
    """

    def __init__(
        self, receivers: Tensor, senders: Tensor, vertex_count: int, sender_count: int | None = None
    ) -> None:
        self.receivers = receivers
        self.senders = senders
        self.vertex_count = vertex_count
        self.sender_count = vertex_count if sender_count is None else sender_count
        self._patterns: dict[int, _Blocks] = {}

    @classmethod
    def from_neighbours(cls, neighbours: Tensor) -> "Graph":
        """A class method that builds a graph from each vertex's `neighbours` (vertex, count).

        Its edge arrays can then be viewed as (vertex, count, …).
        """
        vertex_count, count = neighbours.shape
        receivers = torch.arange(vertex_count, device=neighbours.device).repeat_interleave(count)
        return cls(receivers, neighbours.flatten(), vertex_count)

    @cached_property
    def reversed(self) -> "Graph":
        """The same edges in the same order, each turned round."""
        return Graph(self.senders, self.receivers, self.sender_count, self.vertex_count)

    def at_receivers(self, x: Tensor) -> Tensor:
        """xᵢ on each edge, from `x` (vertex, …) to (edge, …)."""
        return self._incidence.T @ x

    def at_senders(self, x: Tensor) -> Tensor:
        """xⱼ on each edge, from `x` (vertex, …) to (edge, …)."""
        return self.reversed.at_receivers(x)

    def sum(self, messages: Tensor) -> Tensor:
        """The sum over each vertex's incoming edges, from `messages` (edge, …) to (vertex, …)."""
        return self._incidence @ messages

    @sparse_operation
    def softmax(self, scores: Tensor) -> Tensor:
        """The softmax of `scores` (edge, …) over each vertex's incoming edges, in that shape."""
        _check_shape("scores", scores, (len(self.senders), *scores.shape[1:]))
        return _Softmax.apply(scores, self)

    @wrap_torch_function(lambda self, queries, keys: (queries, keys))
    @sparse_operation
    def products(self, queries: Tensor, keys: Tensor) -> Tensor:
        """qᵢ·kⱼ on each edge, from `queries` and `keys` (vertex, …, channel) to (edge, …)."""
        _check_shape("queries", queries, (self.vertex_count, *queries.shape[1:]))
        _check_shape("keys", keys, (self.sender_count, *queries.shape[1:]))
        return _Products.apply(queries.contiguous(), keys.contiguous(), self)

    @wrap_torch_function(lambda self, weights, values: (weights, values))
    @sparse_operation
    def aggregate(self, weights: Tensor, values: Tensor) -> Tensor:
        """Σⱼ wᵢⱼ vⱼ, for `weights` (edge, …), in the shape of `values` (vertex, …, channel)."""
        _check_shape("values", values, (self.sender_count, *values.shape[1:]))
        _check_shape("weights", weights, (len(self.senders), *values.shape[1:-1]))
        return _Aggregate.apply(weights.contiguous(), values.contiguous(), self)

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Σⱼ softmaxⱼ(qᵢ·kⱼ/√d) vⱼ, for `queries`, `keys` and `values` (vertex, …, channel)."""
        scores = self.products(queries / math.sqrt(queries.shape[-1]), keys)
        return self.aggregate(self.softmax(scores), values)

    @cached_property
    def _incidence(self) -> SparseMatrix:
        """(vertex, edge): one where the vertex receives the edge. Rows are sorted by sender."""
        order = (self.receivers * self.sender_count + self.senders).argsort(stable=True)
        return SparseMatrix(row_starts(self.receivers, self.vertex_count), order, None, len(order))

    def _blocks(self, copies: int) -> _Blocks:
        blocks = self._patterns.pop(copies, None) or self._build_blocks(copies)
        self._patterns[copies] = blocks
        if len(self._patterns) > CACHED_BATCH_SIZES:
            del self._patterns[next(iter(self._patterns))]
        return blocks

    def _build_blocks(self, copies: int) -> _Blocks:
        order, starts = self._incidence.columns, self._incidence.starts
        size = copies * max(len(order), self.vertex_count, self.sender_count)
        dtype = torch.int32 if size < 2**31 else torch.int64
        rank = order.argsort() - starts[self.receivers]  # of each edge among its receiver's
        first, degree = starts[:-1, None].to(dtype), starts.diff()[:, None].to(dtype)
        copy = torch.arange(copies, dtype=dtype, device=order.device)
        row_first = first * copies + degree * copy
        to_edges = (row_first[self.receivers] + rank[:, None].to(dtype)).flatten()
        to_entries = torch.empty_like(to_edges)
        to_entries[to_edges] = torch.arange(len(to_edges), dtype=dtype, device=order.device)
        columns = (self.senders[:, None].to(dtype) * copies + copy).flatten()[to_entries]
        block_starts = torch.cat([row_first.flatten(), copy.new_full([1], len(columns))])
        return _Blocks(block_starts, columns, to_entries, to_edges)


def mesh_graph(geometry: Geometry, *, loops: bool = False) -> Graph:
    """The edges of a mesh as a `Graph`, built once for each shape.

    Args:
        geometry: The shape. The graph has its `edges`, in that order.
        loops: Whether to add, after those, an edge from each vertex to itself.
    """
    return geometry.derived(_mesh_graph, loops)


@invariant
def _mesh_graph(geometry: Geometry, loops: bool) -> Graph:
    edges = geometry.edges
    if loops:
        vertices = torch.arange(geometry.vertex_count, device=geometry.device)
        edges = torch.cat([edges, vertices.expand(2, -1)], dim=1)
    return Graph(edges[0], edges[1], geometry.vertex_count)


def _check_shape(name: str, tensor: Tensor, shape: tuple[int, ...]) -> None:
    if tensor.shape != shape:
        raise CurvbenchError(
            f"Expected {name} of shape {shape}, not {tuple(tensor.shape)}. "
            "Sparse kernels take the vertex or edge first, then the batch."
        )


@cache
def _spend_beta_warning() -> None:
    """Torch says once a process that CSR tensors are in beta, or unchecked. Let it, unheard."""
    with warnings.catch_warnings(action="ignore"):
        torch.sparse_csr_tensor(torch.arange(2), torch.arange(1), torch.zeros(1), (1, 1))


def _peaks(scores: Tensor, graph: Graph) -> Tensor:
    """The greatest score among each vertex's incoming edges."""
    index = graph.receivers.view(-1, *[1] * (scores.ndim - 1)).expand_as(scores)
    peaks = scores.new_full((graph.vertex_count, *scores.shape[1:]), -math.inf)
    return peaks.scatter_reduce_(0, index, scores, "amax")


class _Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, graph: Graph) -> Tensor:
        weights = graph.at_receivers(_peaks(scores.detach(), graph).neg_()).add_(scores).exp_()
        weights = weights * graph.at_receivers(graph.sum(weights).reciprocal_())
        ctx.graph = graph
        ctx.save_for_backward(weights)
        return weights

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (weights,) = ctx.saved_tensors
        weighted = weights * grad
        totals = ctx.graph.at_receivers(ctx.graph.sum(weighted))
        return weighted.addcmul(weights, totals, value=-1), None


class _Products(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, keys: Tensor, graph: Graph) -> Tensor:
        ctx.graph = graph
        ctx.save_for_backward(queries, keys)
        channels = queries.shape[-1]
        halved = min(queries.itemsize, keys.itemsize) < 4  # which the sampled product refuses
        # With repeated edges there may be more entries than places, which overruns its buffer.
        crowded = len(graph.senders) > graph.vertex_count * graph.sender_count
        if channels < SIMD_CHANNELS or halved or crowded:
            left, right = queries.movedim(-1, 1), keys.movedim(-1, 1)
            return graph.at_receivers(left).mul_(graph.at_senders(right)).sum(1)
        copies = queries.shape[1:-1]
        blocks = graph._blocks(math.prod(copies))
        left, right = queries.view(-1, channels), keys.view(-1, channels)
        _spend_beta_warning()
        zeros, shape = left.new_zeros(len(blocks.columns)), (len(left), len(right))
        pattern = torch.sparse_csr_tensor(
            blocks.starts, blocks.columns, zeros, shape, check_invariants=False
        )
        entries = torch.sparse.sampled_addmm(pattern, left, right.T, beta=0, out=pattern).values()
        return entries.index_select(0, blocks.to_edges).view(len(graph.senders), *copies).detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        queries, keys = ctx.saved_tensors
        return ctx.graph.aggregate(grad, keys), ctx.graph.reversed.aggregate(grad, queries), None


class _Aggregate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, values: Tensor, graph: Graph) -> Tensor:
        ctx.graph = graph
        ctx.save_for_backward(weights, values)
        blocks = graph._blocks(math.prod(weights.shape[1:]))
        entries = weights.detach().flatten().index_select(0, blocks.to_entries)
        table = widened(values.detach()).view(-1, values.shape[-1])
        sums = row_sums(table, blocks.columns, blocks.starts, entries).to(values.dtype)
        return sums.view(graph.vertex_count, *values.shape[1:]).detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        weights, values = ctx.saved_tensors
        grad = grad.contiguous()
        for_weights, for_values, _ = ctx.needs_input_grad
        return (
            ctx.graph.products(grad, values) if for_weights else None,
            ctx.graph.reversed.aggregate(weights, grad) if for_values else None,
            None,
        )
