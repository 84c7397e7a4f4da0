"""Equal steps in which only diffusion is implicit, for the truth of the one-step equations.

Both schemes are of second order. States are (field, node, lane).
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from curvbench.core.arrays import Floats, Mask
from curvbench.pdes.base import Equation, State
from curvbench.solvers.diffusion import Diffusion, SimulationFailed
from curvbench.solvers.spaces.grid import Grid
from curvbench.solvers.spaces.linear import require_diffusive
from curvbench.symbolic.numeric import vectorize

GAMMA = 1 - math.sqrt(0.5)


@dataclass(frozen=True)
class Histories:
    """Functions of time: f, a, and u on the fixed nodes (its other values are not read)."""

    source: Callable[[float], Floats | float] = lambda time: 0.0
    coefficient: Callable[[float], Floats | None] = lambda time: None
    boundary: Callable[[float], Floats | float] = lambda time: 0.0


class Integrator:
    def __init__(self, equation: Equation, grid: Grid, fixed: Mask, step: float) -> None:
        self.order, self.step, (kappa, reaction) = equation.order, step, equation.terms()
        self._weight, moves = (
            GAMMA * step if self.order == 1 else step**2 / 4,
            equation.coefficient == "moving",
        )
        self._diffusions = [Diffusion(x, grid, fixed, self._weight, moves) for x in kappa]
        self._reaction = vectorize(State(), reaction) if any(reaction) else None
        self._kappa, self.grid = (
            None if all(x.is_nonnegative for x in kappa) else vectorize(State(), kappa),
            grid,
        )

    def run(
        self, u: Floats, given: Histories, samples: int, velocity: Floats | float = 0.0
    ) -> Iterator[Floats]:
        """The states at times 0, step, 2·step and so on, without end."""
        for diffusion in self._diffusions:
            diffusion.begin(samples)
        steps = 0
        while True:
            yield u
            self._require_diffusive(u, given, time := steps * self.step)
            with np.errstate(all="ignore"):
                if self.order == 1:
                    u = self._diffuse(u, time, given)
                else:
                    u, velocity = self._swing(u, velocity, time, given)
            if not np.isfinite(u).all():
                raise SimulationFailed("blew up")
            steps += 1

    def _diffuse(self, u: Floats, time: float, given: Histories) -> Floats:
        """ARS(2, 2, 2), which is L-stable (Ascher, Ruuth and Spiteri, 1997)."""
        early, late = time + GAMMA * self.step, time + self.step
        r = self._explicit(u, time, given)
        base = u + GAMMA * self.step * r
        stage = self._stage(base, u, early, given, given.boundary(early))
        share = 1 - 1 / (2 * GAMMA)
        r = share * r + (1 - share) * self._explicit(stage, early, given)
        base = u + self.step * r + (1 - GAMMA) / GAMMA * (stage - base)
        guess = u + (stage - u) / GAMMA
        return self._stage(base, guess, late, given, given.boundary(late))

    def _swing(
        self, u: Floats, velocity: Floats | float, time: float, given: Histories
    ) -> tuple[Floats, Floats]:
        """The implicit midpoint rule, which keeps a linear wave's energy."""
        middle = time + self.step / 2
        coasting = u + self.step / 2 * velocity
        base = coasting + self._weight * self._explicit(coasting, middle, given)
        rim = (u + given.boundary(time + self.step)) / 2
        stage = self._stage(base, coasting, middle, given, rim)
        return 2 * stage - u, velocity + self.step * (stage - coasting) / self._weight

    def _explicit(self, u: Floats, time: float, given: Histories) -> Floats | float:
        if not self._reaction:
            return 0.0
        a = given.coefficient(time)
        return np.stack(self._reaction(u[0], u[-1], 0.0, 1.0 if a is None else a))

    def _stage(
        self, base: Floats, guess: Floats, time: float, given: Histories, rim: Floats | float
    ) -> Floats:
        """The U that solves U = base + weight·(div(κ∇U) + f)."""
        target, a = base + self._weight * given.source(time), given.coefficient(time)
        fields = zip(
            self._diffusions, target, guess, np.broadcast_to(rim, base.shape), base, strict=True
        )
        return np.stack([solve(own, near, a, held, old) for solve, own, near, held, old in fields])

    def _require_diffusive(self, u: Floats, given: Histories, time: float) -> None:
        """At the cells' centres, where κ is taken."""
        if self._kappa:
            cells, a = self.grid.cells, given.coefficient(time)
            duals = self.grid.quadrature.geometry[1:7, 0].reshape(2, 3, -1, 1)
            rises = self.grid.quadrature.jets[1:, 0] @ u[0][cells]
            slope = np.linalg.norm((duals * rises.swapaxes(0, 1)[:, None]).sum(axis=0), axis=0)
            centres = u[:, cells].mean(axis=2)
            coefficient = 1.0 if a is None else a[cells].mean(axis=1)
            require_diffusive(np.array(self._kappa(centres[0], centres[-1], slope, coefficient)))
