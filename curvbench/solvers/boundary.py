"""A problem's conditions, placed on a grid's nodes."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from sympy import Expr

from curvbench.core.arrays import Floats, Indices
from curvbench.core.errors import CurvbenchError
from curvbench.pdes.language.calculus import rate_of, symbol
from curvbench.pdes.language.conditions import Condition
from curvbench.pdes.language.formula import TIME, Numbers
from curvbench.pdes.language.regions import rims_of
from curvbench.solvers.kernels.compiled import Compiled
from curvbench.solvers.spaces.grid import Grid


class Fixed(NamedTuple):
    label: str
    row: int
    nodes: Indices
    value: Expr | None  # None if the samples bring it along


class Flux(NamedTuple):
    row: int
    nodes: Indices
    lengths: Floats  # (node, 1)
    value: Expr


def fixed_on(grid: Grid, compiled: Compiled, numbers: Numbers) -> Iterator[Fixed]:
    """A field's rate is fixed with it. A manufactured solution fixes the whole boundary."""
    problem, rows = compiled.problem, compiled.unknowns
    if problem.is_manufactured and grid.mesh.on_boundary.any():
        yield from (
            Fixed("--solution", e, np.flatnonzero(grid.rim), None) for e in range(len(rows))
        )
    for one in (one for one in problem.conditions if one.is_fixed):
        one.region.on(grid.mesh, grid.rims, numbers)  # It must hold a vertex.
        nodes = np.flatnonzero(one.region.holds_at(grid.points, grid.rim, numbers))
        if len(nodes) == len(grid.mass):
            raise CurvbenchError(f"{one.label} holds everywhere, and leaves nothing to solve for.")
        yield Fixed(one.label, rows.index(one.field), nodes, one.value)
        if (rate := rate_of(one.field)) in rows:
            yield Fixed(one.label, rows.index(rate), nodes, one.value.diff(symbol(TIME)))


def fluxes_on(grid: Grid, compiled: Compiled, numbers: Numbers) -> Iterator[Flux]:
    """A side of the boundary belongs to a region if all its nodes do."""
    problem, sides = compiled.problem, dict[Condition, np.ndarray]()
    for one in problem.conditions:
        one.region.on(grid.mesh, grid.rims, numbers)
        within = one.region.holds_at(grid.points, grid.rim, numbers)
        sides[one] = own = np.asarray(within[grid.boundary.nodes].all(axis=1))
        if one.is_fixed:
            continue
        if not own.any():
            raise CurvbenchError(
                f"{one.label} matches no edge of the boundary, and it acts only there. "
                f"{rims_of(grid.rims)} What passes through the faces is a source in the equation."
            )
        row = compiled.unknowns.index(problem.system.forced(one.field))
        if not any(compiled.balances[row].flux):
            raise CurvbenchError(f"The equation of {one.field} has no div or lap for {one.label}.")
        lengths = np.zeros(len(grid.mass))
        np.add.at(lengths, grid.boundary.nodes[own], grid.boundary.lengths[own])
        yield Flux(row, nodes := np.flatnonzero(lengths), lengths[nodes, None], one.value)
    for one, other in combinations(sides, 2):
        is_shared = one.field == other.field and (sides[one] & sides[other]).any()
        if is_shared and not (one.is_fixed and other.is_fixed):
            raise CurvbenchError(
                f"{one.label} and {other.label} conflict: both name the same edges of the "
                'boundary. Narrow one region, as in "rim 1 and z > 0".'
            )
