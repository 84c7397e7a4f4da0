"""Barkley's equations, in equal explicit steps. The task's truth is frozen with them."""

import math
from itertools import product
from typing import Any

from curvbench.solvers.simulations.compiled import CompiledSimulation
from curvbench.solvers.simulations.elements import require_affordable
from curvbench.solvers.steppers.rkc import stages_for

TRUTH_STEP = 0.2
# By level. A coarse mesh slows a front down, which more diffusion makes up for.
CONDUCTIONS = [
    (1, 1.1, 1.2, 1.35, 1.5, 1.75, 2),
    (1, 1.04, 1.08, 1.12, 1.16, 1.2),
    (1, 1.02, 1.03, 1.04),
    (1, 1.01),
]
MARGINS = {"u": 1e-4, "v": 0.03}


class BarkleySimulation(CompiledSimulation):
    """`step` is in units of ε."""

    truth_nodes = 19_000
    bounds = 0.0, 1.0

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

    def prepare(self, step: float = 2.8, logits: Any = False, **settings: Any) -> None:  # type: ignore[override]
        physics = self.physics
        super().prepare(
            logits=MARGINS if logits else {},
            steps=(steps := math.ceil(self.dt / (step * min(physics.epsilon, 0.1)) - 1e-9)),
            diffusivity=max(physics.diffusivity, physics.recovery_diffusivity),
            rate=max((1 + physics.b) / physics.a, 1) / physics.epsilon,
            **settings,
        )
        require_affordable(steps * stages_for(self.dt / steps * self.stepping.radius(self.grid)))


SIMULATION = BarkleySimulation
