"""What drives a posed problem: its source, the inflow at its rims, and its fixed values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.pdes.base import SOURCE
from curvbench.pdes.language.formula import TIME, Formula, Numbers
from curvbench.solvers.posed.system import PosedSystem


@dataclass(frozen=True, eq=False)
class Drive:
    """For some samples, as a function of their times.

    The extras (node, sample) are added to the formulas, for what those do not say.
    """

    system: PosedSystem
    numbers: Numbers
    noises: tuple[Floats, ...] = ()  # of the source
    extra_source: Floats | float = 0.0
    extra_fixed: Floats | float = 0.0

    def __call__(self, time: Floats | float) -> tuple[Floats, Floats]:
        """The `load`, and what is `held`. Both are (1, node, sample), or (1, node, 1) for all."""
        return (self.load(time), self.held(time)) if self.moving else self._constant

    @cached_property
    def moving(self) -> list[tuple[Formula, Floats]]:
        """The formulas that depend on time, each with the points at which it acts."""
        system = self.system
        acting = [(fixed.value, nodes) for fixed, nodes in system.held]
        acting += [(flux.value, nodes) for flux, nodes, _ in system.open]
        if source := system.problem.fields.get(SOURCE):
            acting.append((source, system.grid.kept))
        return [(formula, system.points[nodes]) for formula, nodes in acting if formula.moves]

    @cached_property
    def _constant(self) -> tuple[Floats, Floats]:
        return self.load(0.0), self.held(0.0)

    def load(self, time: Floats | float) -> Floats:
        """Mf + b, and in a linear system the reaction at u = 0."""
        system, numbers = self.system, {**self.numbers, TIME: time}
        load = self._zeros(numbers) + system.at_rest
        for flux, nodes, shares in system.open:
            load[nodes] += shares * flux.inflow(system.points[nodes], numbers)
        if source := system.problem.fields.get(SOURCE):
            f = source(system.points, numbers, self.noises) + self.extra_source
            load = load + system.mass @ f
        return load[None]

    def held(self, time: Floats | float) -> Floats:
        """u on the fixed nodes."""
        held = self._zeros(numbers := {**self.numbers, TIME: time})
        for fixed, nodes in self.system.held:
            held[nodes] = fixed.value(self.system.points[nodes], numbers)
        return (held + self.extra_fixed)[None]

    def _zeros(self, numbers: Numbers) -> Floats:
        return np.zeros((len(self.system.points), max(map(np.size, numbers.values()))))
