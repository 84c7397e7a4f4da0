"""Barkley's equations by Runge–Kutta–Chebyshev steps, in compiled loops over eight samples."""

import math
from itertools import product
from typing import Any

import numpy as np

from curvbench.core.arrays import Floats, Indices
from curvbench.pdes.barkley import Barkley
from curvbench.pdes.physics import Fields
from curvbench.solvers.linalg.cells import CellMatrix, add_product
from curvbench.solvers.linalg.simd import Rows, aligned, compiled, inlined, load, row_times, store
from curvbench.solvers.simulations.elements import OnElements, State
from curvbench.solvers.steppers import rkc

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
STRIDE = 2000  # nodes that a stage takes at a time

Scheme = tuple[Floats, Indices]  # each stage's coefficients, and its registers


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
        self.scheme = rkc.coefficients(stages, length).astype(self.dtype), rkc.registers(stages)
        cells, mass = self.space.cells, self.space.mass
        self.laplacian: Rows | CellMatrix
        if self.nodes.element.degree == 1:  # Its blocks are too small to pay.
            self.frame, self.laplacian = _by_rows, self.rows(-self.inverse_mass @ self.stiffness)
        else:
            blocks = self.space.cell_stiffness() / -mass[cells][..., None]
            self.frame, self.laplacian = _by_cells, CellMatrix.of(cells, blocks, self.dtype)
        self.registers = aligned((2, rkc.REGISTERS, len(mass)), self.dtype)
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
        us, vs = self.registers
        us[0], vs[0] = u, v
        self.frame(us, vs, self.laplacian, self.constants, self.scheme, self.steps)
        u[:], v[:] = us[0], vs[0]
        return {"u": u, "v": v}


def _logit(x: Floats, margin: float) -> Floats:
    return np.log((x + margin) / (1 + margin - x))


def _logistic(y: Floats, margin: float) -> Floats:
    return (0.5 + (0.5 + margin) * np.tanh(y / 2)).clip(0, 1)


@compiled
def _by_rows(
    us: Floats, vs: Floats, laplacian: Rows, constants: Floats, scheme: Scheme, steps: int
) -> None:
    for _ in range(steps):
        for stage in range(len(scheme[0])):
            _stage(us, vs, laplacian, constants, scheme, stage, 0, us.shape[1])


@compiled
def _by_cells(
    us: Floats, vs: Floats, laplacian: CellMatrix, constants: Floats, scheme: Scheme, steps: int
) -> None:
    """Each stage follows the one before as closely as it can, while its values are in the cache."""
    (weights, registers), reach, behind = scheme, laplacian.reach, laplacian.behind
    cells = len(laplacian.nodes)
    stride = STRIDE * cells // reach[-1]
    for _ in range(steps):
        for front in range(0, cells, stride):
            start, end = front, min(front + stride, cells)
            for stage in range(len(weights)):
                _stage(us, vs, None, constants, scheme, stage, reach[start], reach[end])
                last, new, rate = registers[stage, 0], registers[stage, 3], weights[stage, 3]
                for diffusivity, xs in ((constants[0], us), (constants[1], vs)):
                    if diffusivity:
                        add_product(laplacian, start, end, rate * diffusivity, xs[last], xs[new])
                start, end = behind[start], behind[end]


@inlined
def _stage(
    us: Floats,
    vs: Floats,
    laplacian: Rows | None,
    constants: Floats,
    scheme: Scheme,
    stage: int,
    start: int,
    end: int,
) -> None:
    """At these nodes. With no `laplacian`, the diffusion is yet to be added."""
    diffusivity, recovery_diffusivity, speed, steepness, b = constants
    of_start, of_last, of_before, rate, of_first = scheme[0][stage]
    last, before, first, new = scheme[1][stage]
    u0, u1, u_before, u_last, u_new = us[0], us[first], us[before], us[last], us[new]
    v0, v1, v_before, v_last, v_new = vs[0], vs[first], vs[before], vs[last], vs[new]
    for i in range(start, end):
        u, v = load(u_last, i), load(v_last, i)
        du, dv = speed * (u - u * u) * (u - steepness * (v + b)) + FLOOR, u - v
        if laplacian is not None:
            du += diffusivity * row_times(laplacian, i, u_last)
            if recovery_diffusivity:
                dv += recovery_diffusivity * row_times(laplacian, i, v_last)
        kept = of_start * load(u0, i) + of_first * load(u1, i) + of_before * load(u_before, i)
        store(u_new, i, kept + of_last * u + rate * du)
        kept = of_start * load(v0, i) + of_first * load(v1, i) + of_before * load(v_before, i)
        store(v_new, i, kept + of_last * v + rate * dv)


SIMULATION = BarkleySimulation
