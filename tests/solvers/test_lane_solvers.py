"""The compiled solvers, against the general ones: SciPy's matrices and SuperLU."""

from itertools import islice

import numpy as np
import pytest
from scipy import sparse

from curvbench.manifolds.operators import stiffness
from curvbench.manifolds.surfaces import SURFACES
from curvbench.pdes import make_equation
from curvbench.solvers.lane_elements import LaneElements
from curvbench.solvers.lane_solvers import MAX_VERTICES, lane_integrator, suits_lanes
from curvbench.solvers.linalg import conjugate_gradients
from curvbench.solvers.linalg.simd import rows_of
from curvbench.solvers.spaces.linear import FiniteElements
from curvbench.solvers.steppers.imex import Forcing, Integrator, SimulationFailed

MESH = SURFACES["wrinkle"].mesh(9)
X, Y = MESH.vertices.T[:2, :, None] / 3
PHASES = np.arange(8)
U = np.cos(X + Y + PHASES)[None]
FORCING = Forcing(
    source=lambda t: np.sin(X + 3 * t + PHASES),
    coefficient=lambda t: 2 + np.sin(Y + 2 * t + PHASES),
    boundary=lambda t: np.cos(X + Y + t + PHASES),
)


def final(integrator, u=U, forcing=FORCING):
    return next(islice(integrator.run(u, forcing), 3, None))


def test_forces_and_matrices_are_those_of_the_plain_elements():
    equation, a = make_equation("double-phase", pde_args={"q": 4.5}), FORCING.coefficient(0)
    ours, plain = LaneElements(MESH, equation), FiniteElements(MESH, equation)
    np.testing.assert_allclose(ours.implicit(U, a), plain.implicit(U, a), atol=1e-13)
    starts, columns, values = ours.matrices(U, a, 0.3, float)
    for lane in range(8):
        expected = plain.mass + 0.3 * plain.jacobian(U[..., [lane]], a[:, [lane]], "diffusion")
        matrix = sparse.csr_array((values[:, lane], columns, starts))
        np.testing.assert_allclose(matrix.toarray(), expected.toarray(), atol=1e-13)


@pytest.mark.parametrize("has_rim", [False, True])
@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        ({"pde": "heat", "reaction": "u - u^3"}, 1e-13),
        ({"pde": "heterogeneous-wave"}, 1e-13),
        ({"pde": "double-phase"}, 1e-6),
        ({"pde": "wave", "conductivity": "1 + slope^2"}, 1e-6),
    ],
)
def test_steps_are_those_of_the_general_solver(settings, tolerance, has_rim):
    equation, fixed = make_equation(**settings), MESH.on_boundary & has_rim
    expected = final(Integrator(FiniteElements(MESH, equation), fixed, 0.1))
    found = final(lane_integrator(MESH, equation, fixed, 0.1))
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


def test_a_quiet_lane_is_solved_to_its_own_tolerance_and_a_still_one_stays():
    equation, free = make_equation("heat", conductivity="1 + slope^2"), MESH.on_boundary & False
    u = U * [0, 1e-6, *[1e-1] * 6]
    found = final(lane_integrator(MESH, equation, free, 0.1), u, Forcing())
    linear = final(Integrator(FiniteElements(MESH, make_equation("heat")), free, 0.1), u, Forcing())
    np.testing.assert_allclose(found[..., :2], linear[..., :2], rtol=0, atol=1e-13)


@pytest.mark.parametrize("conductivity", ["-100", "100/(1 + 100*slope^2)"])
def test_indefinite_matrices_are_refused(conductivity):
    equation = make_equation("heat", conductivity=conductivity)
    with pytest.raises(SimulationFailed):
        final(lane_integrator(MESH, equation, MESH.on_boundary, 1.0))


def test_conjugate_gradients_reach_the_solution_or_give_none():
    matrix = stiffness(MESH) + sparse.diags_array(MESH.vertex_areas)
    b = np.random.default_rng(0).normal(size=(MESH.vertex_count, 8))
    scales = np.ones_like(b) / matrix.diagonal()[:, None]

    def solve(matrix, most):
        return conjugate_gradients.solve(rows_of(matrix, float), scales, b, 1e-12, most)

    np.testing.assert_allclose(solve(matrix, 81), np.linalg.solve(matrix.toarray(), b), atol=1e-9)
    assert solve(matrix, 3) is None
    assert solve(-matrix, 81) is None


def test_what_lanes_are_not_used_for():
    def suits(mesh=MESH, samples=8, **settings):
        return suits_lanes(FiniteElements(mesh, make_equation(**settings)), samples)

    assert suits(pde="gray-scott")
    assert suits(pde="p-laplacian", samples=1)
    assert not suits(pde="heat", samples=1)
    assert not suits(pde="heat", conductivity="1 + u^2")
    assert not suits(SURFACES["wrinkle"].mesh(int(MAX_VERTICES**0.5) + 1), pde="heat")
