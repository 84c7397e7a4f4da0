import numpy as np
import pytest
from scipy import sparse

from curvbench.manifolds import operators
from curvbench.manifolds.triangulations import icosphere, shaken_sphere
from curvbench.solvers.linalg import factors
from curvbench.solvers.linalg.simd import from_lanes, rows_of, times, to_lanes
from curvbench.solvers.linalg.superlu import minimum_degree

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
    solution = factors.solve(factors.factorize(matrix, dtype), B.astype(dtype))
    np.testing.assert_allclose(solution, np.linalg.solve(matrix.toarray(), B), atol=tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize("is_symmetric", [False, True])
def test_a_pattern_solves_as_lapack_does(dtype, tolerance, is_shared, is_symmetric):
    """With some unknowns prescribed, and the diagonal listed twice."""
    rng, size, entries = np.random.default_rng(0), len(B), STIFFNESS.tocoo()
    rows, columns = (np.r_[x, np.arange(size)] for x in entries.coords)
    values = np.r_[entries.data[:, None] * np.ones(8), 0.5 + B**2]
    values *= 1 if is_symmetric else rng.uniform(0.9, 1.1, values.shape)
    values = values[:, 0] if is_shared else values
    order = (order := minimum_degree(STIFFNESS))[order % 10 > 0]
    pattern = factors.Pattern(rows, columns, order)
    solution = factors.Inverse(pattern, values.astype(dtype), is_symmetric, dtype)(B.astype(dtype))
    for lane, own in enumerate(np.broadcast_to(values.T, (8, len(values)))):
        matrix = sparse.coo_array((own, (rows, columns))).toarray()
        matrix[::10] = np.eye(size)[::10]
        np.testing.assert_allclose(
            solution[:, lane], np.linalg.solve(matrix, B[:, lane]), atol=tolerance
        )
