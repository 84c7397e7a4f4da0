from itertools import islice

import numpy as np
import pytest

from curvbench.generators.build import make_generator
from curvbench.generators.recipe import Recipe
from curvbench.generators.stored import Key
from curvbench.manifolds.operators import stiffness
from curvbench.manifolds.surfaces import SURFACES
from curvbench.pdes import EQUATIONS, make_equation
from curvbench.solvers.spaces.linear import FiniteElements
from curvbench.solvers.steppers.ars import Histories, Integrator
from curvbench.solvers.steppers.theta import ThetaScheme
from tests.solvers.grids import lanes, linear_grid

FORCED = [name for name, equation in EQUATIONS.items() if equation.natural_step is None]
RESOLUTIONS = {"sphere": (3, 4), "torus": (32, 64), "wrinkle": (49, 97)}


def manufactured(surface, pde, resolution, duration, steps):
    """The mesh, equation and fields (time, vertex, 1), at every half step."""
    recipe = Recipe(surface=surface, pde=pde, resolution=resolution)
    generator = make_generator(recipe)
    dt = duration / generator.family.frequency / steps
    generator.times = dt / 2 * np.arange(2 * steps + 1)
    fields = {k: x[0, :, :, None] for k, x in generator.trajectories([Key(0, 0)]).items()}
    return generator.domains([Key(0, 0)])[0].mesh, generator.family.equation, fields, dt


def errors_after_integration(surface, pde, resolution, steps):
    mesh, equation, fields, dt = manufactured(surface, pde, resolution, 1.0, steps)
    scheme = ThetaScheme(FiniteElements(mesh, equation), mesh.on_boundary, dt, 0.5, "newton")
    exact, order = fields["u"][::2, None], equation.order
    states = list(exact[:order])
    for step in range(order - 1, steps):
        centre = 2 * step + (order == 1)
        base = states[-1] if order == 1 else 2 * states[-1] - states[-2]
        a = fields["a"][centre] if "a" in fields else None
        given = exact[step + 1] - base
        states.append(base + scheme.difference(states[-1], fields["f"][centre], a, given))
    error = (states[-1] - exact[-1]).ravel()
    l2 = error**2 @ mesh.vertex_areas
    return np.sqrt([l2, l2 + error @ stiffness(mesh) @ error])


@pytest.mark.parametrize("pde", FORCED)
@pytest.mark.parametrize("surface", SURFACES)
def test_finite_elements_converge_to_the_manufactured_solution(surface, pde, record_property):
    coarse, fine = RESOLUTIONS.get(surface, (25, 49))
    ratio = errors_after_integration(surface, pde, coarse, 6)
    ratio /= errors_after_integration(surface, pde, fine, 12)
    l2_order, h1_order = np.log2(ratio)
    record_property("orders", [l2_order, h1_order])
    assert l2_order >= 1.8
    assert h1_order >= 0.9


@pytest.mark.parametrize(
    "settings",
    [
        {"pde": "double-phase", "pde_args": {"p": 2.5, "q": 4}},
        {"pde": "heat", "conductivity": "1 + u^2*slope", "reaction": "sin(u)"},
        {"pde": "gray-scott"},
    ],
)
def test_the_jacobian_is_the_derivative_of_the_force(settings):
    mesh, rng = SURFACES["wrinkle"].mesh(6), np.random.default_rng(0)
    elements = FiniteElements(mesh, equation := make_equation(**settings), "averaged")
    u, direction = rng.normal(size=(2, len(equation.fields), 36, 1))
    a = rng.uniform(1, 2, (36, 1))

    def force(state):
        return elements.residual(state, 0, a).ravel()

    expected = (force(u - 1e-6 * direction) - force(u + 1e-6 * direction)) / 2e-6
    actual = elements.jacobian(u, a, "newton") @ direction.ravel()
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize(
    "settings",
    [
        {"pde": "heat", "reaction": "u - u^3"},
        {"pde": "double-phase"},
        {"pde": "wave", "reaction": "-sin(u)"},
        {"pde": "wave", "conductivity": "1 + slope^2"},
    ],
)
def test_the_integrator_is_of_second_order_in_time(settings):
    grid, mesh = linear_grid(SURFACES["wrinkle"].mesh(7))
    x, y = lanes(mesh.vertices.T[:2, :, None] / 3)
    forcing = Histories(
        source=lambda t: np.sin(x + 3 * t),
        coefficient=lambda t: 2 + np.sin(y + 2 * t),
        boundary=lambda t: np.cos(x + y + t),
    )

    def final(steps):
        integrator = Integrator(make_equation(**settings), grid, mesh.on_boundary, 1 / steps)
        return next(islice(integrator.run(np.cos(x + y)[None], forcing, 1), steps, None))

    coarse, middle, fine = map(final, (8, 16, 32))
    order = np.log2(np.linalg.norm(coarse - middle) / np.linalg.norm(middle - fine))
    assert order == pytest.approx(2, abs=0.2)
    np.testing.assert_allclose(fine[0, mesh.on_boundary], np.cos(x + y + 1)[mesh.on_boundary])
