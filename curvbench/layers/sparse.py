"""A constant sparse matrix, applied to a batch.

Like the kernels of `graph.py`, it takes the vertex as the *first* axis. One mesh serves the whole
batch, so each look-up of a vertex then moves one long contiguous row.
"""

import math
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any, cast

import torch
from scipy import sparse
from torch import Tensor
from torch.overrides import wrap_torch_function

from curvbench.core.errors import CurvbenchError
from curvbench.layers.geometry import Geometry
from curvbench.layers.precision import Function, widened, without_autocast


def sparse_operation(function: Function) -> Function:
    """It runs in single precision under autocast, and refuses an exporter that would garble it."""

    @wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        if torch.jit.is_tracing() and torch.onnx.is_in_onnx_export():
            raise CurvbenchError(
                "torch.onnx.export(dynamo=False) cannot follow this network's sparse operations. "
                "Use `curvbench export`, which also checks the file against the model."
            )
        return function(*arguments, **named)

    return without_autocast(cast(Function, call))


def row_sums(table: Tensor, columns: Tensor, starts: Tensor, weights: Tensor | None) -> Tensor:
    """A CSR matrix times a `table` (column, channel), without gradients. No weights mean ones.

    `embedding_bag` is this product by another name. It serves every device, and needs no buffer.
    """
    weights = None if weights is None else weights.to(table.dtype)
    return torch.embedding_bag(
        table, columns, starts, per_sample_weights=weights, include_last_offset=True
    )[0]


def as_table(x: Tensor) -> Tensor:
    """x (row, …) as a matrix, in single precision at least."""
    return widened(x).reshape(x.shape[0], math.prod(x.shape[1:])).contiguous()


def from_table(table: Tensor, like: Tensor) -> Tensor:
    """(row, …), with the further axes of `like`. As it is no view, it may be changed in place."""
    return torch.ops.aten._unsafe_view(table.to(like.dtype), (table.shape[0], *like.shape[1:]))


def row_starts(rows: Tensor, row_count: int) -> Tensor:
    """Where each row begins once the entries are sorted by row, and where the last one ends."""
    return torch.searchsorted(rows.sort().values, torch.arange(row_count + 1, device=rows.device))


def require_rows(x: Tensor, count: int) -> None:
    if x.shape[0] != count:  # Under torch.compile, `len` would fix the size.
        raise CurvbenchError(
            f"Expected {count} entries on the first axis, but the shape is {tuple(x.shape)}. "
            "Sparse kernels take the vertex or edge first, then the batch."
        )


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
        dtype = torch.int32 if max(csr.nnz, *csr.shape) < 2**31 else torch.int64
        starts, columns = (geometry.tensor(x).to(dtype) for x in (csr.indptr, csr.indices))
        return cls(starts, columns, geometry.tensor(csr.data), csr.shape[1])

    @cached_property
    def T(self) -> "SparseMatrix":
        """The transpose."""
        rows = torch.repeat_interleave(self.starts.diff(), output_size=self.columns.shape[0])
        order = self.columns.argsort(stable=True)
        values = None if self.values is None else self.values[order]
        starts = row_starts(self.columns.long(), self.column_count).to(rows.dtype)
        return SparseMatrix(starts, rows[order], values, self.starts.shape[0] - 1)

    @sparse_operation
    def __matmul__(self, x: Tensor) -> Tensor:
        require_rows(x, self.column_count)
        return _Product.apply(x, self)


@wrap_torch_function(lambda matrix, table: (table,))
def table_product(matrix: SparseMatrix, table: Tensor) -> Tensor:
    """`matrix @ table` without gradients."""
    return row_sums(table.detach(), matrix.columns, matrix.starts, matrix.values)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, matrix: SparseMatrix) -> Tensor:
        ctx.matrix = matrix
        return from_table(table_product(matrix, as_table(x)), x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.matrix.T @ grad, None
