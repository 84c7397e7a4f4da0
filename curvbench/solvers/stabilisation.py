"""Dissipation for fields that are carried faster than they diffuse across a cell.

Galerkin's method lets their shortest waves grow. So the part of each gradient that jumps between
cells is diffused (Codina's orthogonal subscales, 2000), which conserves a field and spares what is
smooth.
"""

from functools import cache, lru_cache

import numpy as np
from sympy import S, sqrt

from curvbench.core.arrays import Floats
from curvbench.pdes.language.calculus import (
    NORMAL,
    ZERO,
    Vector,
    components,
    gradient_of,
    symbol,
    tangential,
    vector,
)
from curvbench.solvers.discrete import Discrete
from curvbench.solvers.kernels.compiled import Compiled
from curvbench.solvers.kernels.forms import SPACING, weak_form
from curvbench.solvers.kernels.integrands import WeakForms

STRENGTH = 0.25  # times the speed and the spacing of the nodes


class Stabilisation:
    """For the speeds of one state."""

    def __init__(self, discrete: Discrete, state: Floats) -> None:
        self.discrete, grid, carried = discrete, discrete.grid, discrete.evolving.carried
        self._per_area = (1 / grid.mass[:, None]).astype(grid.dtype)
        lacking = np.zeros((len(carried), *state.shape[1:]), state.dtype)
        _lacking_diffusivities(discrete.compiled).add_to(lacking, *discrete.in_cells(state))
        pairs = zip(carried, np.fmax(lacking, 0), strict=True)
        self.viscosities = {e: self._per_area * x for e, x in pairs if x.any()}

    def __call__(self, state: Floats, loads: Floats) -> None:
        rule, numbers = self.discrete.grid.quadrature, self.discrete.rounded
        gradient, dissipation = _subscales()
        for e, viscosity in self.viscosities.items():
            smooth = np.zeros((3, *viscosity.shape), viscosity.dtype)
            gradient.add_to(smooth, rule, [state[e]], numbers)
            smooth *= self._per_area
            dissipation.add_to(loads[e : e + 1], rule, [state[e], viscosity, *smooth], numbers)


@lru_cache(16)
def _lacking_diffusivities(compiled: Compiled) -> WeakForms:
    forms = []
    for one in (compiled.balances[e] for e in compiled.evolving.carried):
        slope = gradient_of(one.field)
        velocity = tangential(
            Vector([*map(one.source.diff, slope)]) + one.flux.diff(symbol(one.field))
        )
        conduction = one.flux.jacobian(slope)
        diffusivity = (conduction.trace() - NORMAL.dot(conduction * NORMAL)) / 2
        lacking = STRENGTH * SPACING * sqrt(velocity.dot(velocity)) - diffusivity
        forms.append(weak_form(lacking, ZERO, compiled.rows))
    return WeakForms(forms, *compiled.names)


@cache
def _subscales() -> tuple[WeakForms, WeakForms]:
    """The projection of ∇u on the nodes, and the diffusion of what that leaves."""
    rows, slope = ["u", "ν", *components("ξ")], gradient_of("u")
    flux = symbol("ν") * (slope - vector("ξ"))
    return (
        WeakForms([weak_form(x, ZERO, rows) for x in slope], rows, []),
        WeakForms([weak_form(S.Zero, flux, rows)], rows, []),
    )
