"""A problem on a grid, for up to eight samples: its rates and its residuals."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

import numpy as np
from sympy import Expr

from curvbench.core.arrays import Floats, Mask
from curvbench.core.errors import CurvbenchError
from curvbench.pdes.language.calculus import POSITION, symbol
from curvbench.pdes.language.formula import TIME
from curvbench.pdes.language.problem import SystemProblem
from curvbench.pdes.posed.conditions import AGREEMENT
from curvbench.solvers.boundary import Fixed, fixed_on, fluxes_on
from curvbench.solvers.kernels.compiled import Compiled, Known, evaluate
from curvbench.solvers.linalg.simd import WIDTH, aligned
from curvbench.solvers.spaces.grid import Grid

Values = Mapping[str, Floats]  # by row, each (node, sample)


@dataclass(frozen=True)
class Forcing:
    """What some samples bring along, beside their start."""

    numbers: Mapping[str, Floats]  # each (sample,), with the time at which each begins
    static: Values
    moving: Callable[[float], Values] | None = None  # at a time after that
    # With a manufactured solution: the unknowns, and their rates, on the boundary's nodes.
    on_boundary: Callable[[float], tuple[Values, Values]] | None = None

    @property
    def samples(self) -> int:
        return len(self.numbers[TIME])


def in_lanes(values: Floats) -> Floats:
    """From (…, sample). The last one fills any lanes that are left."""
    return values[..., np.arange(WIDTH).clip(max=values.shape[-1] - 1)]


class Discrete:
    """A state is (evolving row, node, lane). The other rows, and the time, are kept here."""

    def __init__(self, problem: SystemProblem, grid: Grid, forcing: Forcing) -> None:
        self.compiled = compiled = Compiled(problem)
        self.problem, self.grid = problem, grid
        self.evolving, self.constrained = compiled.evolving, compiled.constrained
        self.others = aligned((len(compiled.rows) - len(self.evolving), len(grid.mass)), float)
        self.constraints = self.others[: len(self.constrained)]
        self.drive(forcing)
        first = {
            name: values[0] for name, values in zip(compiled.numbers, self.numbers, strict=True)
        }
        self.fixed = list(fixed_on(grid, compiled, first))
        self.fluxes = list(fluxes_on(grid, compiled, first))
        self.is_free = np.ones((len(compiled.unknowns), len(grid.mass)), bool)
        for one in self.fixed:
            self.is_free[one.row, one.nodes] = False
        self._require_agreement()

    @property
    def is_prescribed(self) -> Mask:
        """A vertex counts as that where every field is."""
        return np.asarray(~self.is_free[:, self.grid.nodes.of_vertices].any(axis=0))

    def drive(self, forcing: Forcing) -> None:
        """From its time zero on."""
        numbers = {name: np.array([x]) for name, x in self.problem.constants.items()}
        numbers |= forcing.numbers
        unused = np.zeros(1)  # A parameter of the start alone need not be known.
        self.numbers = np.array([in_lanes(numbers.get(x, unused)) for x in self.compiled.numbers])
        self.forcing, self._began, self._time = forcing, self.numbers[-1].copy(), math.nan
        self._hold(forcing.static)
        self.at(0.0)

    def at(self, time: float) -> None:
        if time != self._time:
            self._time, self.numbers[-1] = time, self._began + time
            self._hold(self.forcing.moving(time) if self.forcing.moving else {})

    def evaluate(self, part: range, state: Floats) -> Floats:
        """The rates of the evolving rows, or the residuals of the constrained ones."""
        grid, kernels = self.grid, self.compiled.kernels[part]
        out = aligned((len(part), len(grid.mass)), float)
        for flux in (flux for flux in self.fluxes if flux.row in part):
            (inflow,) = evaluate([flux.value], self.known_at(state, flux.nodes))
            out[flux.row - part.start, flux.nodes] += flux.lengths * inflow
        if kernels.in_cells:
            kernels.in_cells(state, self.others, self.numbers, out, *grid.in_cells)
        at_nodes = grid.points.ravel(), grid.mass, grid.laplacian_rows
        kernels.at_nodes(state, self.others, self.numbers, out, *at_nodes)
        for one in (one for one in self.fixed if one.row in part):
            row, is_rate = one.row - part.start, part is self.evolving
            held = self._held(one, is_rate)
            out[row, one.nodes] = held if is_rate else held - self.constraints[row, one.nodes]
        return out

    def impose(self, state: Floats) -> None:
        for one in self.fixed:
            self.rows(state)[one.row][one.nodes] = self._held(one, False)

    def rows(self, state: Floats) -> list[Floats]:
        return [*state, *self.others]

    def _hold(self, values: Values) -> None:
        for row, samples in values.items():
            self.others[self.compiled.rows.index(row) - len(self.evolving)] = in_lanes(samples)

    def _held(self, one: Fixed, is_rate: bool) -> Floats:
        if one.value is None:
            assert self.forcing.on_boundary
            return in_lanes(
                self.forcing.on_boundary(self._time)[is_rate][self.compiled.rows[one.row]]
            )
        value = _rate_of(one.value) if is_rate else one.value
        (held,) = evaluate([value], self.known_at(None, one.nodes))
        return np.broadcast_to(held, (len(one.nodes), WIDTH))

    def _require_agreement(self) -> None:
        for one, other in combinations(self.fixed, 2):
            _, *places = np.intersect1d(one.nodes, other.nodes, return_indices=True)
            if one.row == other.row and len(places[0]):
                first, second = self._held(one, False), self._held(other, False)
                size = max(np.abs(first).max(), np.abs(second).max())
                if np.abs(first[places[0]] - second[places[1]]).max() > AGREEMENT * size:
                    raise CurvbenchError(
                        f"{one.label} and {other.label} conflict: they hold the same points at "
                        'different values. Narrow one region, as in "x < 0.01 and y > 0.01".'
                    )

    def known_at(self, state: Floats | None, nodes: np.ndarray | slice) -> Known:
        known = dict(zip(map(symbol, self.compiled.numbers), self.numbers, strict=True))
        known |= zip(POSITION, self.grid.points[nodes].T[..., None], strict=True)
        if state is not None:
            pairs = zip(self.compiled.rows, self.rows(state), strict=True)
            known |= {symbol(row): values[nodes] for row, values in pairs}
        return known


@lru_cache(256)
def _rate_of(value: Expr) -> Expr:
    return value.diff(symbol(TIME))
