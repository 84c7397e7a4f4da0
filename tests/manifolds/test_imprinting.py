"""A rib that stands anywhere on an irregular plate is joined to it along its whole foot."""

import numpy as np
import pytest
import trimesh
from scipy.spatial import Delaunay

from curvbench.manifolds.junctions import open_edges
from curvbench.manifolds.loading import load_mesh
from curvbench.manifolds.triangulations import grid_faces


@pytest.mark.parametrize("seed", range(12))
def test_a_rib_on_an_irregular_plate(seed, tmp_path):
    rng = np.random.default_rng(seed)
    points = np.r_[[[0, 0], [0, 1], [1, 0], [1, 1]], rng.uniform(0.02, 0.98, (8 * seed, 2))]
    plate = trimesh.Trimesh(np.c_[points, 0 * points[:, 0]], Delaunay(points).simplices)
    foot = np.c_[np.linspace(0.1, 0.9, 6), rng.uniform(0.1, 0.9, 6), np.zeros(6)]
    wall = (foot[:, None] + [[0, 0, 0], [0, 0, 0.3]]).reshape(-1, 3)
    part = plate + trimesh.Trimesh(wall, grid_faces((6, 2), (False, False)))
    part.apply_transform(trimesh.transformations.random_rotation_matrix(rng.uniform(size=3)))
    part.export(tmp_path / "part.stl")
    mesh, length = (
        load_mesh(tmp_path / "part.stl").mesh,
        np.linalg.norm(np.diff(foot, axis=0), axis=1).sum(),
    )
    edges, is_junction = open_edges(mesh)
    lengths = np.linalg.norm(np.subtract(*mesh.vertices[edges.T]), axis=1)
    assert mesh.area == pytest.approx(part.area, rel=1e-5)
    assert lengths[is_junction].sum() == pytest.approx(3 * length, rel=1e-4)
    assert lengths[~is_junction].sum() == pytest.approx(4.6 + length, rel=1e-4)
