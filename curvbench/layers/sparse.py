"""A constant sparse matrix, applied to a batch.

Like the kernels of `graph.py`, it takes the vertex as the *first* axis. One mesh serves the whole
batch, so each look-up of a vertex then moves one long contiguous row.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag

from curvbench.core.errors import CurvbenchError
from curvbench.layers.geometry import Geometry
from curvbench.layers.portable import is_portable


def row_sums(x: Tensor, columns: Tensor, starts: Tensor, weights: Tensor | None = None) -> Tensor:
    """A CSR matrix times x (column, …), without gradients. No weights mean ones.

    `embedding_bag` is this product by another name, and on CPUs it is the faster of the two.
    """
    table = x.detach().reshape(len(x), math.prod(x.shape[1:])).contiguous()
    if weights is not None:
        weights = weights.detach().to(x.dtype)
    sums = embedding_bag(
        columns, table, starts, mode="sum", per_sample_weights=weights, include_last_offset=True
    )
    return sums.view(len(starts) - 1, *x.shape[1:])


def row_starts(rows: Tensor, row_count: int) -> Tensor:
    """Where each row begins once the entries are sorted by row, and where the last one ends."""
    counts = torch.bincount(rows, minlength=row_count)
    return torch.cat([counts.new_zeros(1), counts.cumsum(0)])


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """A constant sparse matrix, for which `matrix @ x` maps (column, …) to (row, …).

    Gradients reach x, but not the matrix.
    """

    starts: Tensor
    columns: Tensor
    values: Tensor | None  # None: all ones
    column_count: int

    @classmethod
    def from_scipy(cls, matrix: sparse.sparray, geometry: Geometry) -> "SparseMatrix":
        """A class method that copies a SciPy `matrix` to the device and precision of `geometry`."""
        csr = sparse.csr_array(matrix, dtype=float)
        starts, columns, values = map(geometry.tensor, (csr.indptr, csr.indices, csr.data))
        return cls(starts, columns, values, csr.shape[1])

    @cached_property
    def T(self) -> "SparseMatrix":
        """The transpose."""
        rows = torch.repeat_interleave(self.starts.diff())
        order = self.columns.argsort(stable=True)
        values = None if self.values is None else self.values[order]
        starts = row_starts(self.columns, self.column_count)
        return SparseMatrix(starts, rows[order], values, len(self.starts) - 1)

    def __matmul__(self, x: Tensor) -> Tensor:
        if len(x) != self.column_count:
            raise CurvbenchError(
                f"Expected {self.column_count} entries on the first axis, but the shape is "
                f"{tuple(x.shape)}. Sparse kernels take the vertex or edge first, then the batch."
            )
        return self._by_gathering(x) if is_portable() else _Product.apply(x, self)

    def _by_gathering(self, x: Tensor) -> Tensor:
        terms = x.index_select(0, self.columns)
        if self.values is not None:
            terms = terms * self.values.to(x.dtype).view(-1, *[1] * (x.ndim - 1))
        rows = self._rows.view(-1, *[1] * (x.ndim - 1)).expand_as(terms)
        return x.new_zeros(len(self.starts) - 1, *x.shape[1:]).scatter_add(0, rows, terms)

    @cached_property
    def _rows(self) -> Tensor:
        return torch.repeat_interleave(self.starts.diff())


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: SparseMatrix) -> Tensor:
        ctx.matrix = matrix
        # Detached, the result is no view, and so may be changed in place.
        return row_sums(x, matrix.columns, matrix.starts, matrix.values).detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.matrix.T @ grad, None
