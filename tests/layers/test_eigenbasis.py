import numpy as np
import pytest
import torch
from scipy import linalg

from curvbench.core.errors import CurvbenchError, NotApplicable
from curvbench.layers.eigenbasis import compute_eigenbasis
from curvbench.layers.geometry import Geometry
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.operators import stiffness
from curvbench.manifolds.triangulations import icosphere


def basis_of(mesh, count):
    return compute_eigenbasis(Geometry(mesh, dtype=torch.float64), count)


def copies(mesh, count):
    vertices = [mesh.vertices + 3 * index for index in range(count)]
    faces = [mesh.faces + mesh.vertex_count * index for index in range(count)]
    return Mesh(np.concatenate(vertices), np.concatenate(faces))


def test_the_sphere_has_the_spectrum_of_spherical_harmonics():
    exact = [degree * (degree + 1) for degree in range(4) for _ in range(2 * degree + 1)]
    np.testing.assert_allclose(basis_of(icosphere(3), 16).eigenvalues, exact, rtol=0.02, atol=1e-9)


@pytest.mark.parametrize("pieces", [1, 3])
@pytest.mark.parametrize("count", [1, 7, 25, 161, 162, 1000])
def test_it_agrees_with_a_dense_solver_on_repeated_eigenvalues(pieces, count):
    mesh = copies(icosphere(2), pieces)
    basis = basis_of(mesh, count)
    values, vectors = basis.eigenvalues.numpy(), basis.eigenvectors.numpy()
    laplacian, mass = stiffness(mesh).toarray(), np.diag(mesh.vertex_areas)
    np.testing.assert_allclose(values, linalg.eigvalsh(laplacian, mass)[:count], atol=1e-9)
    np.testing.assert_allclose(laplacian @ vectors, mass @ vectors * values, atol=1e-9)
    np.testing.assert_allclose(vectors.T @ mass @ vectors, np.eye(len(values)), atol=1e-9)


def test_a_full_basis_loses_nothing():
    basis = basis_of(icosphere(1), 42)
    u = torch.randn(2, 42, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(basis.to_vertices(basis.to_modes(u)), u)


def test_it_repeats_bit_for_bit():
    first, second = (basis_of(icosphere(2), 12).eigenvectors for _ in range(2))
    assert torch.equal(first, second)


def test_the_unit_of_length_only_scales_it():
    mesh = icosphere(2)
    in_millimetres = basis_of(Mesh(1000 * mesh.vertices, mesh.faces), 9)
    torch.testing.assert_close(1e6 * in_millimetres.eigenvalues, basis_of(mesh, 9).eigenvalues)


def test_it_refuses_a_point_cloud_and_an_empty_basis():
    mesh = icosphere(0)
    with pytest.raises(NotApplicable, match="face"):
        basis_of(Mesh(mesh.vertices, mesh.faces[:0]), 4)
    with pytest.raises(CurvbenchError, match="at least one"):
        basis_of(mesh, 0)
