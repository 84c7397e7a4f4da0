"""Accurate time integration, for simulated truth. Both schemes are of second order."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from curvbench.core.arrays import Floats, Mask
from curvbench.core.errors import CurvbenchError
from curvbench.solvers.implicit import ImplicitSolver
from curvbench.solvers.system import System

GAMMA = 1 - math.sqrt(0.5)
TOLERANCE = 1e-6  # of Newton's method, relative to a stage's change
MAX_ITERATIONS = 50

Correction = Callable[[Floats], Floats]
Linearize = Callable[[Floats], None]
Iterates = Iterator[tuple[Floats, Floats]]  # each with an estimate of every sample's error


class SimulationFailed(CurvbenchError):
    def __str__(self) -> str:
        return (
            f"The simulation {self.args[0]}. Try a smaller --dt, and check that the equation's "
            "terms are finite and keep solutions bounded."
        )


@dataclass(frozen=True)
class Forcing:
    """Functions of time: f, a, and u on the fixed vertices (its other values are not read)."""

    source: Callable[[float], Floats | float] = lambda time: 0.0
    coefficient: Callable[[float], Floats | None] = lambda time: None
    boundary: Callable[[float], Floats | float] = lambda time: 0.0


class Integrator:
    """Only the stiff term is implicit, so that one factorisation serves long."""

    def __init__(
        self,
        system: System,
        fixed: Mask,
        step: float,
        solver: type[ImplicitSolver] = ImplicitSolver,
    ) -> None:
        self.system, self.step = system, step
        self._weight = GAMMA * step if system.order == 1 else step**2 / 4
        self.solver = solver(system, fixed, self._weight, "diffusion")

    def run(self, u: Floats, forcing: Forcing, velocity: Floats | float = 0.0) -> Iterator[Floats]:
        """The states (field, vertex, sample) at times 0, step, 2·step and so on, without end."""
        self.solver.linearize(u, forcing.coefficient(0))
        steps = 0
        while True:
            yield u
            with np.errstate(all="ignore"):
                if self.system.order == 1:
                    u = self._diffuse(u, steps * self.step, forcing)
                else:
                    u, velocity = self._swing(u, velocity, steps * self.step, forcing)
            if not np.isfinite(u).all():
                raise SimulationFailed("blew up")
            steps += 1

    def _diffuse(self, u: Floats, time: float, forcing: Forcing) -> Floats:
        """ARS(2, 2, 2), which is L-stable (Ascher, Ruuth and Spiteri, 1997)."""
        early, late = time + GAMMA * self.step, time + self.step
        r = self._explicit(u, time, forcing)
        base = u + GAMMA * self.step * r
        stage = self._stage(base, u, early, forcing, forcing.boundary(early))
        share = 1 - 1 / (2 * GAMMA)
        r = share * r + (1 - share) * self._explicit(stage, early, forcing)
        base = u + self.step * r + (1 - GAMMA) / GAMMA * (stage - base)
        guess = u + (stage - u) / GAMMA
        return self._stage(base, guess, late, forcing, forcing.boundary(late))

    def _swing(
        self, u: Floats, velocity: Floats | float, time: float, forcing: Forcing
    ) -> tuple[Floats, Floats]:
        """The implicit midpoint rule, which keeps a linear wave's energy."""
        middle = time + self.step / 2
        coasting = u + self.step / 2 * velocity
        base = coasting + self._weight * self._explicit(coasting, middle, forcing)
        rim = (u + forcing.boundary(time + self.step)) / 2
        stage = self._stage(base, coasting, middle, forcing, rim)
        return 2 * stage - u, velocity + self.step * (stage - coasting) / self._weight

    def _explicit(self, u: Floats, time: float, forcing: Forcing) -> Floats | float:
        if not self.system.has_explicit:
            return 0.0
        return self.system.explicit(u, forcing.coefficient(time))

    def _stage(
        self, base: Floats, guess: Floats, time: float, forcing: Forcing, rim: Floats | float
    ) -> Floats:
        """The U that solves B(U − base) = weight·(implicit(U) + Bf), by Newton's method."""
        system, solver = self.system, self.solver
        target = base + self._weight * forcing.source(time)
        if system.is_linear:
            return solver.solve(system.weigh(target), rim)
        a = forcing.coefficient(time)

        def correction(u: Floats) -> Floats:
            residual = self._weight * system.implicit(u, a) + system.weigh(target - u)
            return solver.solve(residual, rim - u)

        iterate = _newton if solver.is_cheap_to_linearize else _chord
        steps = iterate(guess, correction, lambda u: solver.linearize(u, a))
        for u, errors in islice(steps, MAX_ITERATIONS):
            if not (errors > TOLERANCE * _largest(u - base) + 1e-14 * _largest(u)).any():
                return u
        raise SimulationFailed("did not converge")


def _newton(u: Floats, correction: Correction, linearize: Linearize) -> Iterates:
    """With a fresh Jacobian each time. Convergence quickens, so its last rate bounds the next."""
    last: Floats | float = 0.0
    while True:
        linearize(u)
        sizes = _largest(change := correction(u))
        u = u + change
        yield u, sizes * np.fmin(sizes / last, 1)
        last = sizes


def _chord(u: Floats, correction: Correction, linearize: Linearize) -> Iterates:
    """With the same Jacobian for as long as it halves the corrections."""
    last = math.inf
    while True:
        sizes = _largest(change := correction(u))
        if sizes.max() > last / 2:
            linearize(u)
            last = math.inf
            yield u, np.full_like(sizes, math.inf)
        else:
            u, last = u + change, sizes.max()
            yield u, sizes


def _largest(u: Floats) -> Floats:
    """Each sample's maximum norm."""
    return np.abs(u.reshape(-1, u.shape[-1]).T, order="C").max(axis=1)
