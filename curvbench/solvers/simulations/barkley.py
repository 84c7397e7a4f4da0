"""Barkley's equations by Runge–Kutta–Chebyshev steps, each stage in one pass over the nodes."""

import math
from itertools import product
from typing import Any

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.pdes.barkley import Barkley
from curvbench.pdes.physics import Fields
from curvbench.solvers import rkc
from curvbench.solvers.lanes import Rows, compiled, load, row_times, store
from curvbench.solvers.simulations.elements import OnElements, State

TRUTH_STEP = 0.2
# By rung. A coarse mesh slows a front down, which more diffusion makes up for.
CONDUCTIONS = [
    (1, 1.1, 1.2, 1.35, 1.5, 1.75, 2),
    (1, 1.04, 1.08, 1.12, 1.16, 1.2),
    (1, 1.02, 1.03, 1.04),
    (1, 1.01),
]
MARGINS = {"u": 1e-4, "v": 0.03}  # They keep the logits of 0 and 1 finite.
FLOOR = 1e-15  # A source this small keeps u from subnormal numbers, which are slow.


class BarkleySimulation(OnElements):
    """`step` is in units of ε, and `conduction` multiplies the diffusivities.

    With `logits`, the first frame is interpolated in its logits. A front is a logistic curve, so
    those are smooth even where it rises within one edge.
    """

    physics: Barkley
    truth_nodes = 19_000

    @classmethod
    def candidates(cls, refinements: int) -> list[dict[str, Any]]:
        conductions = CONDUCTIONS[refinements] if refinements < len(CONDUCTIONS) else (1,)
        lifts = [{}, {"logits": True}] if refinements > 1 else [{}]
        return [
            surface | lift | {"conduction": x}
            for surface, lift, x in product(super().candidates(refinements), lifts, conductions)
        ]

    @classmethod
    def careful(cls, finer: int) -> dict[str, Any]:
        return {"step": min(TRUTH_STEP / 2**finer, 1)}

    def prepare(self, step: float = 2.8, conduction: float = 1.0, logits: bool = False) -> None:
        physics, self.logits = self.physics, logits
        diffusivities = conduction * np.array([physics.diffusivity, physics.recovery_diffusivity])
        reaction = max((1 + physics.b) / physics.a, 1) / physics.epsilon
        self.steps = math.ceil(self.dt / (step * min(physics.epsilon, 0.1)) - 1e-9)
        length = self.dt / self.steps
        stages = rkc.stages_for(length * (diffusivities.max() * self.fastest_decay + reaction))
        self.require_affordable(self.steps * stages)
        self.scheme = rkc.coefficients(stages, length).astype(self.dtype)
        self.laplacian = self.rows(-self.inverse_mass @ self.stiffness)
        constants = *diffusivities, 1 / physics.epsilon, 1 / physics.a, physics.b
        self.constants = np.array(constants, self.dtype)

    def lift(self, fields: Fields) -> State:
        """No solution leaves [0, 1], and far outside it the reaction is too stiff for the steps."""
        fields = {name: values.clip(0, 1) for name, values in fields.items()}
        if not self.logits:
            return super().lift(fields)
        samples, fine = super().lift({n: _logit(x, MARGINS[n]) for n, x in fields.items()})
        return State(samples, {n: _logistic(x, MARGINS[n]) for n, x in fine.items()})

    def step(self, u: Floats, v: Floats) -> dict[str, Floats]:
        u, v = _frame(u, v, self.laplacian, self.constants, self.scheme, self.steps)
        return {"u": u, "v": v}


def _logit(x: Floats, margin: float) -> Floats:
    return np.log((x + margin) / (1 + margin - x))


def _logistic(y: Floats, margin: float) -> Floats:
    return (0.5 + (0.5 + margin) * np.tanh(y / 2)).clip(0, 1)


@compiled
def _frame(
    u: Floats, v: Floats, laplacian: Rows, constants: Floats, scheme: Floats, steps: int
) -> tuple[Floats, Floats]:
    diffusivity, recovery_diffusivity, speed, steepness, b = constants
    u0, u1, u2, du0 = u, u.copy(), u.copy(), u.copy()
    v0, v1, v2, dv0 = v, v.copy(), v.copy(), v.copy()
    for _ in range(steps):
        for stage in range(len(scheme)):
            first, last, before, rate, first_rate = scheme[stage]
            us, vs = (u1, v1) if stage else (u0, v0)
            u_before, v_before = (u2, v2) if stage > 1 else (u0, v0)
            for i in range(len(u)):
                ui, vi = load(us, i), load(vs, i)
                du = speed * ui * (1 - ui) * (ui - steepness * (vi + b)) + FLOOR
                du += diffusivity * row_times(laplacian, i, us)
                dv = ui - vi
                if recovery_diffusivity:
                    dv += recovery_diffusivity * row_times(laplacian, i, vs)
                if not stage:
                    store(du0, i, du)
                    store(dv0, i, dv)
                kept = first * load(u0, i) + before * load(u_before, i) + first_rate * load(du0, i)
                store(u2, i, kept + last * ui + rate * du)
                kept = first * load(v0, i) + before * load(v_before, i) + first_rate * load(dv0, i)
                store(v2, i, kept + last * vi + rate * dv)
            u1, u2, v1, v2 = u2, u1, v2, v1
        u0, u1, v0, v1 = u1, u0, v1, v0
    return u0, v0


SIMULATION = BarkleySimulation
