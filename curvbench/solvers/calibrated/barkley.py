"""Barkley's equations by splitting: a step of the reaction, and then one of diffusion.

The reaction moves logit(u) at the rate (u − (v + b)/a)/ε, so it takes a long step in that logit,
which cannot leave [0, 1]. With zero for every constant, the splitting is Strang's.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from curvbench.core.arrays import Floats
from curvbench.pdes.barkley import Barkley
from curvbench.pdes.physics import Fields
from curvbench.solvers.calibrated import diffusion
from curvbench.solvers.calibrated.diffusion import Constants, Diffusion, multiply
from curvbench.solvers.linalg.simd import WIDTH, aligned, from_lanes, times, to_lanes

LONGEST_STEP = 2.3  # in logit(u)
FLOOR = 1e-12  # It keeps u from subnormal numbers, which are slow.
MARGINS = {"u": (-6, -5), "v": (-5, -5)}  # logarithms: they keep the logits of 0 and 1 finite
ONE, HALF, THIRD = map(np.float32, [1, 1 / 2, 1 / 3])

_REACTION = ("rate", "rate_by_size", "a", "b", "uu", "uv", "vv", "uuu", "recovery", "recovery_lag")
_HALF_STEPS = tuple(f"{end}_{part}" for end in ("first", "last") for part in ("u", "v", "b"))
_LIFT = ("u_low", "u_high", "v_low", "v_high", "v_by_u")


class State(NamedTuple):
    samples: int
    blocks: list[list[Floats]]  # u and v of eight samples, each (node, lane)
    owed: Floats  # the step of the reaction that comes next


class SplitBarkley:
    constants = (*diffusion.CONSTANTS, *_REACTION, *_HALF_STEPS, *_LIFT)

    @staticmethod
    def steps_for(physics: Barkley, mesh: Diffusion, dt: float) -> tuple[float, float]:
        """In a frame: those that the reaction needs, and those that diffusion does."""
        fastest = max((1 + physics.b) / physics.a, 1) / physics.epsilon
        diffusivity = max(physics.diffusivity, physics.recovery_diffusivity)
        return dt * max(fastest, 10) / LONGEST_STEP, dt * diffusivity / mesh.longest_step

    def __init__(
        self, physics: Barkley, mesh: Diffusion, dt: float, steps: tuple[int, int], c: Constants
    ) -> None:
        """`steps` are the reaction's in a frame, and diffusion's after each of those."""
        self.physics, self.mesh, self.steps, self.c = physics, mesh, steps, c
        self.length = dt / steps[0]
        time = self.length / steps[1]
        self.spreads = {
            field: mesh.step(time * diffusivity, c)
            for field, diffusivity in enumerate([physics.diffusivity, physics.recovery_diffusivity])
            if diffusivity
        }
        self.spare = aligned((len(mesh.sizes),), "f4")
        rates = (1 + c["rate_by_size"] * (mesh.sizes - 1)).astype("f4")
        self.rates, self.vertex_rates = (x.repeat(WIDTH) for x in (rates, rates[mesh.of_vertices]))
        self.whole = self._reaction(1, 1, 0)
        self.first, self.last = (
            self._reaction(0.5 + c[f"{end}_u"], 0.5 + c[f"{end}_v"], c[f"{end}_b"])
            for end in ("first", "last")
        )

    def lift(self, fields: Fields) -> State:
        """A front is a logistic curve, so its logit is smooth. Across it, v grows with u."""
        u, v = (to_lanes(fields[name], "f4").clip(0, 1) for name in "uv")
        fine_u = self._logistic("u", self._interpolated(self._logit("u", u)))
        share = 4 * float(self.c["v_by_u"])
        y = self._interpolated(self._logit("v", v) - share * u) + share * fine_u
        blocks = [[aligned(self.spare.shape[:1], "f4") for _ in "uv"] for _ in u]
        for block, *values in zip(blocks, fine_u, self._logistic("v", y), strict=True):
            block[0][:], block[1][:] = values
        return State(len(fields["u"]), blocks, self.first)

    def drive(self, state: State, fields: Fields) -> None:
        """Nothing acts on it from outside."""

    def advance(self, state: State) -> State:
        steps, substeps = self.steps
        for block in state.blocks:
            for step in range(steps):
                _react(*block, self.whole if step else state.owed, self.rates)
                for field, spread in [*self.spreads.items()] * substeps:
                    multiply(spread, block[field], self.spare)
                    block[field], self.spare = self.spare, block[field]
        return state._replace(owed=self.whole)

    def sample(self, state: State) -> dict[str, Floats]:
        blocks = [[x.take(self.mesh.of_vertices, axis=0) for x in block] for block in state.blocks]
        for block in blocks:
            _react(*block, self.last, self.vertex_rates)
        u, v = np.swapaxes(blocks, 0, 1)
        return {"u": from_lanes(u, state.samples), "v": from_lanes(v, state.samples)}

    def _reaction(self, of_u: float, of_v: float, shift: float) -> Floats:
        """These shares of a step. It moves logit(u) by a polynomial in u − ½ and v − ½."""
        physics, c = self.physics, self.c
        a, b = physics.a * math.exp(c["a"]), physics.b + (c["b"] + shift) / 10
        terms = 0.5 - (0.5 + b) / a, 1, -1 / a, c["uu"], c["uv"], c["vv"], 3 * c["uuu"]
        half = of_u * self.length * math.exp(c["rate"]) / physics.epsilon / 2
        recovery = -math.expm1(-of_v * self.length * math.exp(c["recovery"]))
        return np.array([*np.multiply(half, terms), recovery, 0.5 + c["recovery_lag"]], "f4")

    def _interpolated(self, blocks: Floats) -> Floats:
        return np.stack([times(self.mesh.lift, block) for block in blocks])

    def _margins(self, name: str) -> list[float]:
        ends = zip(MARGINS[name], ("low", "high"), strict=True)
        return [math.exp(usual + 4 * self.c[f"{name}_{end}"]) for usual, end in ends]

    def _logit(self, name: str, x: Floats) -> Floats:
        low, high = self._margins(name)
        return np.log((x + low) / (1 - x + high))

    def _logistic(self, name: str, y: Floats) -> Floats:
        low, high = self._margins(name)
        return ((1 + low + high) / (1 + np.exp(-y)) - low).clip(0, 1)


@njit(cache=True, error_model="numpy", nogil=True, fastmath={"contract", "nnan", "nsz"})
def _react(u: Floats, v: Floats, reaction: Floats, rates: Floats) -> None:
    """logit(u) += 2z, with Padé's form of the exponential. Every value is treated alike, so numba
    takes as many at once as the processor can."""
    k, k_u, k_v, k_uu, k_uv, k_vv, k_uuu, recovery, lag = reaction
    u, v = u.ravel(), v.ravel()
    for i in range(len(u)):
        old = min(max(u[i], np.float32(FLOOR)), ONE)
        p, q = old - HALF, v[i] - HALF
        z = rates[i] * (k + q * (k_v + q * k_vv) + p * (k_u + q * k_uv + p * (k_uu + p * k_uuu)))
        even = ONE + z * z * THIRD
        u[i] = new = old * (even + z) / (even + (p + p) * z)
        v[i] += recovery * (old + lag * (new - old) - v[i])
