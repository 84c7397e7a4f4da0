from functools import cache

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.patches import Atlas, ring_patches
from curvbench.manifolds.stencils import fit_stencils
from curvbench.manifolds.surfaces import SURFACES
from curvbench.manifolds.surfaces.custom import CustomSurface
from curvbench.manifolds.triangulations import icosphere
from curvbench.solvers.spaces.differences import Differences
from curvbench.solvers.steppers.screening import screened

WAVE = np.array([1.1, -0.7, 0.9])
# Its turns lie closer together than its vertices do, and no plane sees it as a height field.
ROLL = CustomSurface.from_chart("(1 + u/50)*cos(u), (1 + u/50)*sin(u), v", "0:9,0:3")


def differences(mesh, high_order=True, fixed=None):
    fixed = mesh.on_boundary if fixed is None else fixed
    return Differences(mesh, fixed, fit_stencils(mesh) if high_order else [])


@cache
def errors(surface, resolution, irregular, high_order=True):
    """Relative, of the Laplacian, slope and Hessian's norm of cos k·x, against closed forms."""
    mesh, exact = surface.sample(resolution, irregular)
    found, phase = differences(mesh, high_order), mesh.vertices @ WAVE
    along = exact.frames @ WAVE
    hessian = -np.cos(phase)[:, None, None] * along[..., None] * along[:, None]
    hessian -= (np.sin(phase) * (exact.normals @ WAVE))[:, None, None] * exact.bending
    laplacian = found.laplacian @ np.cos(phase)
    xx, xy = (found.hessian @ np.cos(phase)).reshape(2, -1)
    pairs = [
        (laplacian, np.trace(hessian, axis1=1, axis2=2)),
        (
            np.hypot(*(found.gradient @ np.cos(phase)).reshape(2, -1)),
            np.abs(np.sin(phase)) * np.linalg.norm(along, axis=1),
        ),
        (np.sqrt(xx**2 + 2 * xy**2 + (laplacian - xx) ** 2), np.linalg.matrix_norm(hessian)),
    ]
    mass = mesh.vertex_areas * ~mesh.on_boundary
    return np.sqrt([mass @ (ours - truth) ** 2 / (mass @ truth**2) for ours, truth in pairs])


@pytest.mark.parametrize(("name", "coarse", "fine"), [("sphere", 3, 4), ("torus", 32, 64)])
def test_derivatives_converge_at_fourth_order_on_irregular_meshes(
    name, coarse, fine, record_property
):
    orders = np.log2(errors(SURFACES[name], coarse, True) / errors(SURFACES[name], fine, True))
    record_property("orders", orders)
    assert orders.min() >= 3.5


@pytest.mark.parametrize("surface", [SURFACES["wrinkle"], ROLL], ids=["ridges", "roll"])
def test_folds_do_not_cost_the_lead_over_linear_elements(surface):
    assert errors(surface, 30, False)[0] < errors(surface, 30, False, high_order=False)[0] / 3


def test_a_patch_holds_whole_rings_and_the_lattice_chart_is_the_grid():
    mesh = ROLL.mesh(15)
    (patch,) = ring_patches(mesh, np.array([7 * 15 + 7]), 30)
    grid = np.stack(np.divmod(patch[0], 15), axis=1) - 7
    assert len(grid) == 37
    assert np.abs([*grid.T, grid[:, 0] - grid[:, 1]]).max() == 3
    assert np.linalg.lstsq(grid, Atlas(mesh).chart(0, patch)[0])[1].max() < 1e-10


def test_the_laplacian_ignores_numbering_winding_units_and_rigid_motion():
    mesh, rng = SURFACES["torus"].sample(24, True)[0], np.random.default_rng(0)
    order, u = rng.permutation(mesh.vertex_count), np.cos(mesh.vertices @ WAVE)
    moved = 1000 * Rotation.random(rng=rng).apply(mesh.vertices) + 5000
    other = Mesh(moved[order], order.argsort()[mesh.faces[:, ::-1]])
    expected = (differences(mesh).laplacian @ u)[order]
    np.testing.assert_allclose(1e6 * differences(other).laplacian @ u[order], expected, atol=1e-4)


def test_stencils_that_would_grow_give_way_to_linear_elements():
    mesh = icosphere(2)
    stencils = fit_stencils(mesh)
    for fit in stencils:
        fit.weights[fit.centres == 40] *= -1

    def growth(laplacian):
        return np.linalg.eigvals(laplacian.toarray()).real.max()

    spoilt = Differences(mesh, mesh.on_boundary, stencils)
    mended = screened(spoilt, 1, 0.01, 0.0)
    assert growth(spoilt.laplacian) > 10
    assert growth(mended.laplacian) < 1e-8
    assert np.flatnonzero(mended.low).tolist() == [40]


def fan(spokes):
    angles = np.linspace(0, 2 * np.pi, spokes, endpoint=False)
    rim = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(spokes)])
    first = np.arange(spokes)
    faces = [np.column_stack([first, np.roll(first, -1), 0 * first + spokes + i]) for i in (0, 1)]
    return Mesh(np.vstack([rim, [[0, 0, 1], [0, 0, -1]]]), np.vstack([faces[0], faces[1][:, ::-1]]))


@pytest.mark.parametrize("spokes", [3, 6, 300])
def test_meshes_that_no_stencil_suits_still_have_a_stable_laplacian(spokes):
    spectrum = np.sort(np.linalg.eigvals(differences(fan(spokes)).laplacian.toarray()).real)
    assert spectrum[-1] == pytest.approx(0, abs=1e-6)
    assert spectrum[-2] < -1


def test_a_free_boundary_lets_no_heat_through():
    mesh = CustomSurface.from_height("0", "0:pi").mesh(20)
    laplacian = differences(mesh, fixed=np.zeros(400, bool)).laplacian.toarray()
    rates = np.sort(-np.linalg.eigvals(laplacian).real)
    np.testing.assert_allclose(rates[:4], [0, 1, 1, 2], atol=0.01)
