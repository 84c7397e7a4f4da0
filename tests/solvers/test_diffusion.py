"""The compiled solver's stages, against linear elements in NumPy."""

from itertools import islice

import numpy as np
import pytest
from scipy import sparse

from curvbench import CurvbenchError
from curvbench.manifolds.operators import stiffness
from curvbench.manifolds.surfaces import SURFACES
from curvbench.pdes import make_equation
from curvbench.solvers.diffusion import Diffusion
from curvbench.solvers.linalg import conjugate_gradients
from curvbench.solvers.linalg.simd import rows_of
from curvbench.solvers.spaces.linear import FiniteElements
from curvbench.solvers.steppers.ars import Histories, Integrator
from tests.solvers.grids import linear_grid

GRID, MESH = linear_grid(SURFACES["wrinkle"].mesh(9))
X, Y = MESH.vertices.T[:2, :, None] / 3
PHASES = np.arange(8)
U, A = np.cos(X + Y + PHASES), 2 + np.sin(Y + PHASES)
FREE = np.zeros(MESH.vertex_count, bool)


def final(equation, u, step=0.1):
    return next(
        islice(Integrator(equation, GRID, FREE, step).run(u[None], Histories(), 8), 3, None)
    )


@pytest.mark.parametrize("has_rim", [False, True])
@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        ({"pde": "heat"}, 1e-12),
        ({"pde": "heterogeneous-heat"}, 1e-12),
        ({"pde": "double-phase", "pde_args": {"q": 4.5}}, 1e-5),
        ({"pde": "heat", "conductivity": "1 + u^2"}, 1e-5),
    ],
)
def test_a_stage_solves_the_equations_of_plain_elements(settings, tolerance, has_rim):
    equation, fixed = make_equation(**settings), MESH.on_boundary & has_rim
    (stage := Diffusion(equation.terms()[0][0], GRID, fixed, 0.1)).begin(8)
    found = stage(U, U, A, U + 0.1, U)
    rate = FiniteElements(MESH, equation).implicit(found[None], A)[0] / MESH.vertex_areas[:, None]
    np.testing.assert_allclose(found[~fixed], (U + 0.1 * rate)[~fixed], rtol=0, atol=tolerance)
    np.testing.assert_allclose(found[fixed], U[fixed] + 0.1)


def test_a_quiet_lane_is_solved_to_its_own_tolerance_and_a_still_one_stays():
    u = U * [0, 1e-6, *[1e-1] * 6]
    found = final(make_equation("heat", conductivity="1 + slope^2"), u)
    linear = final(make_equation("heat"), u)
    np.testing.assert_allclose(found[..., :2], linear[..., :2], rtol=0, atol=1e-13)


@pytest.mark.parametrize("conductivity", ["-100", "u", "0.1 - slope"])
def test_a_negative_conductivity_is_refused(conductivity):
    with pytest.raises(CurvbenchError, match="ill-posed"):
        final(make_equation("heat", conductivity=conductivity), U)


def test_conjugate_gradients_reach_the_solution_or_give_none():
    matrix = stiffness(MESH) + sparse.diags_array(MESH.vertex_areas)
    b = np.random.default_rng(0).normal(size=(MESH.vertex_count, 8))
    scales = np.ones_like(b) / matrix.diagonal()[:, None]

    def solve(matrix, most):
        return conjugate_gradients.solve(rows_of(matrix, float), scales, b, 1e-12, most)

    np.testing.assert_allclose(solve(matrix, 81), np.linalg.solve(matrix.toarray(), b), atol=1e-9)
    assert solve(matrix, 3) is None
    assert solve(-matrix, 81) is None
