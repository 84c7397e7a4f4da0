"""The steppers know only a system, which need not be of the form div(κ∇u) + r."""

from itertools import islice

import numpy as np
import pytest
from scipy import sparse

from curvbench.manifolds.operators import lumped_mass, stiffness
from curvbench.manifolds.triangulations import icosphere
from curvbench.solvers.steppers.imex import Forcing, Integrator
from curvbench.solvers.system import System

SPHERE = icosphere(4)
Z = SPHERE.vertices[:, 2:]  # −Δz = 2z


class Constrained(System):
    """u̇ = Δu + w, where w − Δw = u holds at every time. So z decays at the rate 2 − ⅓."""

    order, is_linear, has_explicit = 1, True, True

    def __init__(self, mesh):
        m, k = lumped_mass(mesh), stiffness(mesh)
        self.mass = sparse.block_diag([m, 0 * m], format="csr")
        self.matrix = sparse.block_array([[k, None], [-m, m + k]], format="csr")

    def implicit(self, u, a):
        return -(self.matrix @ u.reshape(-1, u.shape[-1])).reshape(u.shape)

    def explicit(self, u, a):
        return u[::-1]

    def jacobian(self, u, a, kind):
        return self.matrix

    def has_constant_jacobian(self, kind):
        return True


def test_a_singular_mass_matrix_keeps_the_second_order():
    def final(steps):
        integrator = Integrator(Constrained(SPHERE), SPHERE.on_boundary, 1 / steps)
        return next(islice(integrator.run(np.stack([Z, Z / 3]), Forcing()), steps, None))

    coarse, middle, fine = map(final, (8, 16, 32))
    np.testing.assert_allclose(fine, np.exp(-5 / 3) * np.stack([Z, Z / 3]), atol=1e-3)
    order = np.log2(np.linalg.norm(coarse - middle) / np.linalg.norm(middle - fine))
    assert order == pytest.approx(2, abs=0.2)
