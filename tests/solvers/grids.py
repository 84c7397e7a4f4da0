import numpy as np

from curvbench.manifolds.mesh import Mesh
from curvbench.solvers.spaces.grid import Grid


def linear_grid(mesh):
    """With the same mesh, numbered as the grid's nodes are."""
    grid = Grid(mesh, 0)
    return grid, Mesh(grid.points, grid.cells)


def lanes(values):
    return np.ascontiguousarray(np.broadcast_to(values, (*values.shape[:-1], 8)))
