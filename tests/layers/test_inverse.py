"""The partitioned inverse, against SciPy's solver and NumPy's."""

import pickle

import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.sparse.linalg import spsolve

from curvbench import CurvbenchError, Geometry
from curvbench.layers import inverse
from curvbench.layers.inverse import SparseInverse
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.operators import stiffness
from curvbench.manifolds.surfaces import SURFACES
from curvbench.manifolds.triangulations import icosphere

SINGLE, DOUBLE = (Geometry(icosphere(0), dtype=x) for x in (torch.float32, torch.float64))


def strip(count):
    """Right triangles, whose diagonals weigh nothing. Its elimination tree is one long chain."""
    k = np.arange(2 * count)
    faces = np.c_[k[:-2], k[1:-1], k[2:]]
    return Mesh(np.c_[k // 2, k % 2, 0 * k].astype(float), faces)


def fan(count):
    angles, k = np.linspace(0, 6, count), np.arange(1, count)
    points = np.r_[np.zeros((1, 3)), np.c_[np.cos(angles), np.sin(angles), 0 * angles]]
    return Mesh(points, np.c_[0 * k, k, k + 1])


def diffusion(mesh, time=4):
    return sparse.csc_array(sparse.diags_array(mesh.vertex_areas) + time * stiffness(mesh))


def entries(solver):
    return sum(len(factor.columns) + len(factor.starts) for _, factor in solver.steps)


MESHES = {
    "tiny": lambda: icosphere(0),
    "sphere": lambda: icosphere(4),
    "open": lambda: SURFACES["wrinkle"].mesh(30),
    "strip": lambda: strip(700),
    "fan": lambda: fan(500),
}


@pytest.mark.parametrize("name", MESHES)
@pytest.mark.parametrize(("geometry", "tolerance"), [(DOUBLE, 1e-9), (SINGLE, 1e-5)])
def test_it_solves_as_scipy_does_forwards_and_backwards(name, geometry, tolerance):
    matrix = diffusion(MESHES[name]())
    loads = np.random.default_rng(0).normal(size=(2, matrix.shape[0], 2, 3))
    b, grad = map(geometry.tensor, loads)
    x = SparseInverse(matrix, geometry) @ b.requires_grad_()
    for found, load in zip((x, *torch.autograd.grad(x, b, grad)), loads, strict=True):
        expected = spsolve(matrix, load.reshape(-1, 6)).reshape(load.shape)
        assert abs(found.detach().numpy() - expected).max() < tolerance * abs(expected).max()


@pytest.mark.parametrize("branch", [1, 2, 5])
def test_a_factor_whose_entries_cancel(monkeypatch, branch):
    """In whole numbers much of the fill cancels, so L's pattern no longer shows the tree."""
    monkeypatch.setattr(inverse, "BRANCH", branch)
    rng = np.random.default_rng(0)
    for _ in range(10):
        lower = sparse.csc_array(np.tril(rng.random((30, 30)) < 0.1, -1))
        levels, (rows, columns) = inverse._levels(lower), lower.tocoo().coords
        assert (levels[rows] >= levels[columns]).all()
        root = np.eye(30) + lower * rng.choice([-1, 1], (30, 30))
        matrix = root @ root.T
        solver = SparseInverse(sparse.csr_array(matrix), DOUBLE)
        np.testing.assert_allclose(solver @ torch.tensor(matrix), np.eye(30), atol=1e-7)


@pytest.mark.parametrize("mesh", [icosphere(5), strip(5000), fan(10000)])
def test_its_size_stays_near_that_of_the_mesh(mesh):
    assert entries(SparseInverse(diffusion(mesh), SINGLE)) < 130 * mesh.vertex_count


def test_it_is_differentiable_twice_and_can_be_pickled():
    solver = pickle.loads(pickle.dumps(SparseInverse(diffusion(icosphere(0)), DOUBLE)))
    b = torch.randn(12, 2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(lambda b: (solver @ b).sin(), b)
    with pytest.raises(CurvbenchError, match="Expected 12 entries"):
        solver @ b.T
