"""A problem's conditions, placed on a grid's nodes."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sympy import Expr, S

from curvbench.core.arrays import Floats, Indices, Mask
from curvbench.core.errors import CurvbenchError
from curvbench.pdes.language.calculus import rate_of, symbol
from curvbench.pdes.language.conditions import Condition
from curvbench.pdes.language.formula import TIME, Numbers
from curvbench.pdes.language.regions import Region, rims_of
from curvbench.solvers.kernels.compiled import Compiled
from curvbench.solvers.spaces.grid import Grid


class Fixed(NamedTuple):
    label: str
    row: int
    nodes: Indices
    values: tuple[Expr, Expr]  # with its rate


class Flux(NamedTuple):
    condition: Condition
    row: int
    nodes: Indices
    lengths: Floats  # (node, 1)


class Conditions:
    """For all samples that have the same regions. What else they share is `kept` here too."""

    def __init__(self, grid: Grid, compiled: Compiled, numbers: Numbers) -> None:
        self.grid, self.compiled, self.kept = grid, compiled, dict[Any, Any]()
        conditions = compiled.problem.conditions
        self._within = {one: self._nodes_in(one.region, numbers) for one in conditions}
        self.fixed, self.fluxes = list(self._fixed()), list(self._fluxes())
        self.is_free = np.ones((len(compiled.unknowns), len(grid.mass)), bool)
        for one in self.fixed:
            self.is_free[one.row, one.nodes] = False

    @property
    def is_prescribed(self) -> Mask:
        """A vertex counts as that where every field is."""
        return np.asarray(~self.is_free[:, self.grid.nodes.of_vertices].any(axis=0))

    def _nodes_in(self, region: Region, numbers: Numbers) -> Mask:
        """Those at which it holds, and those on the edges and faces between its vertices."""
        grid, patch = self.grid, region.on(self.grid.mesh, self.grid.rims, numbers)
        own = np.flatnonzero(patch.vertices)
        pairs = np.r_[patch.edges, patch.edges[:, ::-1], np.c_[own, own]]
        joined = sparse.csr_array((np.ones(len(pairs)), pairs.T), (len(patch.vertices),) * 2)
        parents = grid.nodes.linear.sign()
        between = (parents @ joined * parents).sum(axis=1) == parents.sum(axis=1) ** 2
        if self.compiled.problem.regions_end_at_vertices:
            return between
        return between | region.holds_at(grid.points, grid.rim, numbers)

    def _fixed(self) -> Iterator[Fixed]:
        """A field's rate is fixed with it. A manufactured solution fixes the whole boundary."""
        problem, rows, time = self.compiled.problem, self.compiled.unknowns, symbol(TIME)
        if problem.is_manufactured and len(rim := np.flatnonzero(self.grid.rim)):
            yield from (Fixed("--solution", e, rim, (S.Zero, S.Zero)) for e in range(len(rows)))
        for one in (one for one in problem.conditions if one.is_fixed):
            nodes, rate = np.flatnonzero(self._within[one]), one.value.diff(time)
            if self._within[one][self.grid.nodes.of_vertices].all():
                raise CurvbenchError(
                    f"{one.label} holds every vertex, which leaves nothing to solve for."
                )
            yield Fixed(one.label, rows.index(one.field), nodes, (one.value, rate))
            if (name := rate_of(one.field)) in rows:
                yield Fixed(one.label, rows.index(name), nodes, (rate, rate.diff(time)))

    def _fluxes(self) -> Iterator[Flux]:
        """A side of the boundary belongs to a region if all its nodes do."""
        grid, compiled = self.grid, self.compiled
        sides = {one: x[grid.boundary.nodes].all(axis=1) for one, x in self._within.items()}
        for one, other in combinations(sides, 2):
            if (sides[one] & sides[other]).any() and not one.may_overlap(other):
                raise CurvbenchError(
                    f"{one.label} and {other.label} conflict: both name the same edges of the "
                    'boundary. Narrow one region, as in "rim 1 and z > 0".'
                )
        for one, own in ((one, own) for one, own in sides.items() if not one.is_fixed):
            if not own.any():
                raise CurvbenchError(
                    f"{one.label} matches no edge of a rim, and it acts only there. "
                    f"{rims_of(grid.rims)} What passes through the faces is a source in the "
                    'equation, such as "h*(293 - u)".'
                )
            row = compiled.unknowns.index(compiled.problem.system.forced(one.field))
            if not any(compiled.balances[row].flux):
                raise CurvbenchError(
                    f"The equation of {one.field} has no div or lap for {one.label}."
                )
            lengths = np.zeros(len(grid.mass))
            np.add.at(lengths, grid.boundary.nodes[own], grid.boundary.lengths[own])
            yield Flux(one, row, nodes := np.flatnonzero(lengths), lengths[nodes, None])
