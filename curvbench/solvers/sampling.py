"""A scene's rows on a grid."""

from collections.abc import Mapping
from functools import cached_property

from curvbench.core.arrays import Floats
from curvbench.manifolds.subdivision import PARTS
from curvbench.solvers.linalg.simd import in_lanes
from curvbench.solvers.scene import Points, Scene
from curvbench.solvers.spaces.grid import Grid

Values = Mapping[str, Floats]  # by row, each (node, sample), or in cells (point, cell, sample)


class Sampling:
    def __init__(self, scene: Scene, grid: Grid) -> None:
        self.scene, self.grid, self.problem = scene, grid, scene.problem
        self.nodes = scene.at(grid.nodes.places, grid.points)

    @cached_property
    def in_cells(self) -> Points:
        grid, rule = self.grid, self.grid.quadrature
        positions = (rule.values @ grid.points[grid.cells]).swapaxes(0, 1).reshape(-1, 3)
        points = self.scene.at(grid.nodes.in_cells(rule.points), positions)
        points.centres = self.scene.at(grid.nodes.in_cells(PARTS[-1:]))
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
        rule = self.grid.quadrature
        return rule.projected(in_lanes(self.in_cells[row].reshape(*rule.shape[:2], -1)))

    def _is_sided(self, name: str) -> bool:
        earlier = self.problem.starts.get(name)
        return name in self.problem.cell_rows or bool(earlier and earlier.jumps)
