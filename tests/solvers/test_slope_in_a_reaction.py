from dataclasses import dataclass

import numpy as np
import pytest

from curvbench.manifolds.stencils import fit_stencils
from curvbench.manifolds.surfaces import SURFACES
from curvbench.manifolds.triangulations import icosphere
from curvbench.pdes.base import Equation
from curvbench.solvers.spaces.collocation import Collocation
from curvbench.solvers.spaces.differences import Differences
from curvbench.solvers.spaces.linear import FiniteElements

SPHERE = icosphere(3)
Z = SPHERE.vertices[None, :, 2:]  # Δz = −2z, and |∇z|² = 1 − z²


@dataclass(frozen=True)
class Growth(Equation):
    name = "growth"
    text = ("dt(u) = lap(u) + norm(grad(u))^2",)


def test_finite_elements_give_the_reaction_its_slope():
    reaction = FiniteElements(SPHERE, Growth()).explicit(Z, None)
    np.testing.assert_allclose(reaction, 1 - Z**2, atol=0.02)


def test_so_do_stencils():
    collocation = Collocation(
        Differences(SPHERE, SPHERE.on_boundary, fit_stencils(SPHERE)), Growth()
    )
    np.testing.assert_allclose(collocation.operator(Z, None), 1 - Z**2 - 2 * Z, atol=0.01)


def test_newtons_jacobian_follows_the_slope():
    mesh = SURFACES["wrinkle"].mesh(8)
    system = FiniteElements(mesh, Growth())
    u, step = np.random.default_rng(0).normal(size=(2, 1, mesh.vertex_count, 1))
    ahead, behind = (system.residual(u + h * step, 0.0, None) for h in (1e-5, -1e-5))
    product = system.jacobian(u, None, "newton") @ step.ravel()
    assert product == pytest.approx((behind - ahead).ravel() / 2e-5, abs=1e-6)
