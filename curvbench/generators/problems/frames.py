"""The time between a problem's frames, if the user leaves it open."""

import math
from dataclasses import replace

import numpy as np

from curvbench.core.errors import CurvbenchError
from curvbench.generators.problems.block import Block
from curvbench.pdes.base import Equation, State
from curvbench.pdes.language.calculus import symbol
from curvbench.solvers.evolution import Evolution, Stepping

CHANGE = 0.1  # of a field's variation, in a frame
DIFFUSION_TIMES = 0.01  # of area / κ, in a frame


def usual_dt(block: Block) -> float:
    """To one digit. A named equation has its own, or takes it from its conductivity."""
    named = block.problem.shorthand and block.problem.shorthand.named
    if named and named.natural_step:
        return named.natural_step
    is_diffusion = isinstance(named, Equation) and named.order == 1
    rate = _diffusion_rate(block) if is_diffusion and block.problem.starts else _fastest_rate(block)
    if not 0 < rate < math.inf:
        raise CurvbenchError("Give --dt, the time between the stored frames.")
    return float(f"{1 / rate:.0e}")


def _diffusion_rate(block: Block) -> float:
    problem, area, (u, _, slope, a) = block.problem, block.shape.reference.area, State()
    size = np.abs(block.at_vertices("u")[0]).max() or 1
    (kappa,), _ = problem.shorthand.named.terms()  # type: ignore[union-attr]
    middles = {symbol(name): sum(span) / 2 for name, span in problem.ranges.items()}
    typical = kappa.subs(middles | {u: size, slope: size / area**0.5, a: 1})
    return float(typical) / area / DIFFUSION_TIMES if typical.is_positive else 0


def _fastest_rate(block: Block) -> float:
    problem, grid = block.problem, block.grid(1)
    discrete, start = replace(block, dt=None).posed(grid)
    if problem.is_manufactured and not problem.solutions:  # It is to move freely.
        discrete.set_forcing(replace(discrete.forcing, moving=None))
        discrete.others[-len(problem.sources) :] = 0
    evolution = Evolution(discrete, start, 1.0, Stepping())
    rates, sizes = grid.norms(evolution.rate()), grid.variations(evolution.state)
    rows, found = discrete.compiled.unknowns, [0.0]
    for name, k in (pair for pair in problem.system.orders.items() if pair[1]):
        own, forced = rows.index(name), rows.index(problem.system.forced(name))
        if sizes[own].mean() > 1e-9 * np.abs(evolution.state[own]).max():
            found.append((rates[forced].mean() / sizes[own].mean()) ** (1 / k))
    return max(found) / CHANGE
