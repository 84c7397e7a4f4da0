"""Parts as CAD programs write them, and a plain solver on meshes that resolve their features."""

import numpy as np
import pyvista
from scipy import sparse
from scipy.sparse.linalg import spsolve
from scipy.spatial import Delaunay

from curvbench.manifolds.triangulations import grid_faces

HOLES = (25, 30, 4), (80, 15, 6), (80, 45, 3)  # each x, y and radius, in a plate of 100 × 60
WASHER, RIB_X, RIB_HEIGHT = 9, 55, 25  # The washer lies round the first hole.


def sheet(xs, ys, place=lambda x, y: (x, y, 0 * x)):
    points = np.stack(place(*np.meshgrid(xs, ys, indexing="ij")), axis=-1).reshape(-1, 3)
    faces = grid_faces((len(xs), len(ys)), (False, False))
    return pyvista.PolyData.from_regular_faces(points.astype(float), faces)


def together(*sheets):
    return pyvista.merge(sheets, merge_points=False).clean(tolerance=1e-9)


def bracket(spacing=None):
    """A plate with three holes and a rib. With a `spacing`, its edges follow the washer's too."""
    ys = np.linspace(0, 60, 1 + round(60 / (spacing or 30)))
    xs = np.linspace(0, 100, 1 + round(100 / spacing)) if spacing else [0, RIB_X, 100]
    grid, rings = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2), []
    for x, y, radius in (*HOLES, *[(*HOLES[0][:2], WASHER)] * bool(spacing)):
        turns = np.exp(2j * np.pi * np.arange(48) / 48)
        parts = np.arange(0, 1, 1 / 4 if spacing else 1)[:, None]
        is_round = radius == WASHER
        turns = (
            turns * np.exp(2j * np.pi * parts / 48)
            if is_round
            else (1 - parts) * turns + parts * np.roll(turns, -1)
        )
        rings.append([x, y] + radius * np.c_[turns.real.ravel(), turns.imag.ravel()])
        grid = grid[np.abs(np.linalg.norm(grid - [x, y], axis=1) - radius) > 0.6 * (spacing or 0)]
    points = np.concatenate([grid, *rings])
    faces = Delaunay(points).simplices
    for x, y, radius in HOLES:
        is_inside = np.linalg.norm(points - [x, y], axis=1) < radius * (1 + 1e-9)
        faces = faces[~is_inside[faces].all(axis=1)]
    plate = pyvista.PolyData.from_regular_faces(np.c_[points, 0 * points[:, 0]], faces)
    zs = np.linspace(0, RIB_HEIGHT, 1 + round(RIB_HEIGHT / (spacing or RIB_HEIGHT)))
    return together(plate, sheet(ys, zs, lambda y, z: (RIB_X + 0 * y, y, z)))


def steady(part, conductivity, loss, source, is_fixed, value):
    """−div(k∇u) + loss·u = source by linear elements. Each is a function of x, y and z."""
    points, faces = np.asarray(part.points, float), part.regular_faces
    sides = points[np.roll(faces, 1, axis=1)] - points[np.roll(faces, -1, axis=1)]
    areas = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1) / 2
    centres = points[faces].mean(axis=1).T
    blocks = sides @ sides.mT * (conductivity(*centres) / (4 * areas))[:, None, None]
    rows, columns = np.broadcast_arrays(faces[:, :, None], faces[:, None])
    matrix = sparse.csr_array((blocks.ravel(), (rows.ravel(), columns.ravel())))
    lumped = (
        np.bincount(faces.ravel(), (areas * f(*centres) / 3).repeat(3)) for f in (loss, source)
    )
    matrix, load = matrix + sparse.diags_array(next(lumped)), next(lumped)
    is_free, u = ~is_fixed(*points.T), np.full(len(points), float(value))
    u[is_free] += spsolve(matrix[is_free][:, is_free].tocsc(), (load - matrix @ u)[is_free])
    return u


def field_l2(found, truth, mass):
    mean = np.average(truth, axis=-1, weights=mass)[..., None]
    return np.sqrt(((found - truth) ** 2 @ mass).sum() / ((truth - mean) ** 2 @ mass).sum())
