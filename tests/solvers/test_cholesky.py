import numpy as np
import pytest
from scipy import sparse

from curvbench.manifolds import operators
from curvbench.manifolds.triangulations import icosphere, shaken_sphere
from curvbench.solvers.linalg import cholesky
from curvbench.solvers.linalg.simd import from_lanes, rows_of, times, to_lanes

PRECISIONS = [("f4", 2e-4), ("f8", 1e-12)]
MESH = shaken_sphere(icosphere(2), np.random.default_rng(0))
STIFFNESS = operators.stiffness(MESH)
B = np.random.default_rng(1).normal(size=(MESH.vertex_count, 8))


@pytest.mark.parametrize("samples", [1, 8, 11])
def test_samples_go_into_lanes_and_come_back(samples):
    values = np.random.default_rng(0).normal(size=(samples, 5, 3))
    blocks = to_lanes(values, float)
    assert blocks[-1, 4, 2, (samples - 1) % 8] == values[-1, 4, 2]
    np.testing.assert_array_equal(from_lanes(blocks, samples), values)


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
def test_a_product_is_scipys(dtype, tolerance):
    matrix = sparse.random_array((40, len(B)), density=0.02, rng=np.random.default_rng(0))
    product = times(rows_of(matrix, dtype), B.astype(dtype))
    np.testing.assert_allclose(product, matrix @ B, atol=tolerance)
    unfilled = (rows := matrix.tocsr()).indptr, rows.indices, rows.data.astype(dtype)
    np.testing.assert_allclose(times(unfilled, B.astype(dtype)), matrix @ B, atol=tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
def test_a_shared_matrix_is_solved_as_by_lapack(dtype, tolerance):
    matrix = STIFFNESS + sparse.diags_array(MESH.vertex_areas)
    solution = cholesky.solve(cholesky.factorize(matrix, dtype), B.astype(dtype))
    np.testing.assert_allclose(solution, np.linalg.solve(matrix.toarray(), B), atol=tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
def test_each_lane_may_have_its_own_matrix(dtype, tolerance):
    matrices = [STIFFNESS + sparse.diags_array(0.1 + diagonal**2) for diagonal in B.T]
    pattern, (rows, columns) = cholesky.Pattern(STIFFNESS), STIFFNESS.nonzero()
    values = np.zeros((pattern.size, 8), dtype)
    values[pattern.entries(rows, columns)] = np.transpose([x[rows, columns] for x in matrices])
    solution = cholesky.solve(pattern.factorize(values), B.astype(dtype))
    expected = [np.linalg.solve(x.toarray(), b) for x, b in zip(matrices, B.T, strict=True)]
    np.testing.assert_allclose(solution.T, expected, atol=tolerance)
