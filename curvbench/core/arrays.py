"""Names for array types, whose axes the docstrings give, and small operations on arrays."""

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from array_api_compat import array_namespace, device
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy import sparse

Floats: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = Any  # NumPy's or torch's


def like(values: np.ndarray, other: Array) -> Array:
    """A copy in the library, and on the device, of `other`."""
    return array_namespace(other).asarray(values.copy(), device=device(other))


def mapped(matrix: "sparse.csr_array", values: Array) -> Array:
    """(sample, row, …) from `values` (sample, column, …). On a tensor it is differentiable."""
    if isinstance(values, np.ndarray):
        return np.stack([matrix @ sample for sample in values])
    rows, columns = (like(x.astype(np.int64), values) for x in matrix.tocoo().coords)
    weights = like(matrix.data.reshape(-1, *[1] * (values.ndim - 2)), values).to(values.dtype)
    zeros = values.new_zeros(values.shape[0], matrix.shape[0], *values.shape[2:])
    return zeros.index_add(1, rows, values.index_select(1, columns) * weights)


def unit(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
