"""A setting's rows on a grid."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from scipy import sparse

from curvbench.core.arrays import Floats
from curvbench.manifolds.subdivision import PARTS
from curvbench.solvers.fitting import fitted_to_start
from curvbench.solvers.linalg.simd import in_lanes
from curvbench.solvers.setting import Points, Setting
from curvbench.solvers.spaces.grid import Grid

Values = Mapping[str, Floats]  # by row, each (node, sample), or in cells (point, cell, sample)


class Sampling:
    """Unless it `is_fitted`, a start's jumps are placed only to within a cell."""

    def __init__(self, setting: Setting, grid: Grid, is_fitted: bool = True) -> None:
        self._is_fitted = is_fitted
        self.setting, self.grid, self.problem = setting, grid, setting.problem
        self.nodes = setting.at(grid.nodes.places, grid.points)

    @cached_property
    def in_cells(self) -> Points:
        grid, rule = self.grid, self.grid.quadrature
        positions = (rule.values @ grid.points[grid.cells]).swapaxes(0, 1).reshape(-1, 3)
        points = self.setting.at(grid.nodes.in_cells(rule.points), positions)
        points.centres = self.setting.at(grid.nodes.in_cells(PARTS[-1:]))
        return points

    def row(self, name: str, time: float = 0.0) -> Floats:
        if name not in self.problem.cell_rows:
            return self.nodes.row(name, time)
        return self.in_cells.row(name, time).reshape(*self.grid.quadrature.shape[:2], -1)

    def start(self, row: str) -> Floats:
        """One that jumps keeps its integral."""
        formula, problem = self.problem.starts[row], self.problem
        is_sided = formula.jumps or any(self._is_sided(name) for name in formula.names)
        if not is_sided or problem.regions_end_at_vertices:
            return self.nodes[row]
        if not self._is_fitted:
            rule = self.grid.quadrature
            return rule.projected(in_lanes(self.in_cells[row].reshape(*rule.shape[:2], -1)))
        points, projection = self._at_start
        values = points[row]
        least = values.min(axis=0)  # A projection overshoots, but what is positive must stay so.
        return np.maximum(projection @ values, np.where(least > 0, least / 2, -np.inf))

    @cached_property
    def _at_start(self) -> tuple[Points, sparse.csr_array]:
        """In cells that are cut along the start's jumps, and the means (node, point) of those."""
        grid, rule, whole = self.grid, self.grid.quadrature, self.grid.nodes.tiles
        tiles, origins = fitted_to_start(self.setting, whole, grid.refinements)
        points = self.setting.at(tiles.places(rule.points))
        points.centres = self.setting.at(tiles.places(PARTS[-1:]))
        shares = rule.points @ tiles.corners @ np.linalg.inv(whole.corners)[origins]
        values = grid.element.values(shares.swapaxes(0, 1).reshape(-1, 3))
        values *= np.outer(rule.weights, tiles.areas).reshape(-1, 1)
        nodes = np.tile(grid.cells[grid.nodes.order.argsort()[origins]].ravel(), len(rule.points))
        starts = np.arange(len(values) + 1) * values.shape[1]
        loads = sparse.csc_array((values.ravel(), nodes, starts), (len(grid.mass), len(values)))
        return points, sparse.diags_array(1 / loads.sum(axis=1)) @ loads.tocsr()

    def _is_sided(self, name: str) -> bool:
        earlier = self.problem.starts.get(name)
        return name in self.problem.cell_rows or bool(earlier and earlier.jumps)
