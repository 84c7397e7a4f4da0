"""The layers' sparse operations as gathers and scatters, which every format of file has.

Their own kernels keep index arrays for each size of batch, and a file must take any size. Each is
marked with `wrap_torch_function`, which lets a mode stand in for it.
"""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import count
from typing import Any, Self

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from curvbench.layers.blocks import number_in
from curvbench.layers.graph import Graph
from curvbench.layers.sparse import SparseMatrix, table_product


class Lowering(TorchFunctionMode):
    """Enter it for each forward pass. The first reads the values that a traced one cannot."""

    def __init__(self) -> None:
        self._rows = cache(lambda matrix: torch.repeat_interleave(matrix.starts.diff().long()))
        self._numbers: list[float] = []
        self._lowered: dict[Callable, Callable] = {
            table_product: self._product,
            Graph.products: _products,
            Graph.aggregate: _aggregate,
            number_in: self._number,
        }

    def __enter__(self) -> Self:
        self._places: Iterator[int] = count()
        return super().__enter__()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._lowered.get(func, func)(*args, **kwargs or {})

    def _product(self, matrix: SparseMatrix, table: Tensor) -> Tensor:
        terms = table.index_select(0, matrix.columns)
        if matrix.values is not None:
            terms = terms * matrix.values[:, None].to(table.dtype)
        return _sums(terms, self._rows(matrix), len(matrix.starts) - 1)

    def _number(self, saved: Tensor) -> float:
        if (place := next(self._places)) == len(self._numbers):
            self._numbers.append(saved.item())
        return self._numbers[place]


def _products(graph: Graph, queries: Tensor, keys: Tensor) -> Tensor:
    return (queries.index_select(0, graph.receivers) * keys.index_select(0, graph.senders)).sum(-1)


def _aggregate(graph: Graph, weights: Tensor, values: Tensor) -> Tensor:
    messages = weights[..., None] * values.index_select(0, graph.senders)
    return _sums(messages, graph.receivers, graph.vertex_count)


def _sums(terms: Tensor, rows: Tensor, row_count: int) -> Tensor:
    zeros = terms.new_zeros(row_count, *terms.shape[1:])
    index = rows.view(-1, *[1] * (terms.ndim - 1)).expand_as(terms)
    return zeros.scatter_add(0, index, terms)
