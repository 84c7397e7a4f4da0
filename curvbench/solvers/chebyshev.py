"""One step that is stable at any length, from products with the Laplacian and no linear solve."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from curvbench.core.arrays import Floats, Indices
from curvbench.solvers.collocation import Collocation
from curvbench.solvers.differences import fastest_rates, paced

# For each number of stages s, R(z) = Tₛ(w₀ + w₁z) / Tₛ(w₀) = 1 + z + αz² + … is within ±1 on
# [−β, 0], and within ±1/cosh(1) on most of it (van der Houwen and Sommeijer's damped polynomials).
STAGES = np.arange(1, 1001)
W0 = np.cosh(1 / STAGES)
W1 = np.sinh(1 / STAGES) / (STAGES * np.tanh(1))
ALPHA = (W1**2 * (STAGES**2 - W0 / W1) / (2 * (W0**2 - 1))).clip(min=1e-12)
BETA = (1 + W0) / W1
SLIVER = 100  # A vertex this many times as stiff as the median one is given more mass,
SETTLED = 1e4  # but only so much that it still settles this many times within a step.
VISCOSITY = 0.5


class ChebyshevScheme:
    """δ = Δtᵏ φ(ΔtᵏJ) (div(κ∇u) + r + f), with δ the k-th difference in time.

    J bounds the operator's derivative. φ(z) = (R(cz) − 1) / cz = 1 + αcz + … acts like the
    θ-method's 1 / (1 − θz), with c stretched until αc is at least θ. Each sample takes the fewest
    stages that are stable for it. With one, the step is Euler's, or for waves the leapfrog.
    """

    def __init__(self, collocation: Collocation, dt: float, theta: float) -> None:
        differences = collocation.differences
        self.collocation, self.fixed = collocation, differences.fixed[:, None]
        # Stretched far, R is stable only near the real axis, where the cotangent's spectrum lies.
        self.laplacian = differences.laplacian if theta <= 0.5 else differences.cotangent
        self.fastest_rates = fastest_rates(self.laplacian)[:, None]
        self.order = collocation.equation.order
        self.step_factor = dt**self.order
        self.stretches = np.maximum(1 / self.order, theta / ALPHA)
        self.reaches = BETA / self.stretches

    @np.errstate(all="ignore")  # Callers check for a state that has blown up.
    def difference(
        self, u: Floats, f: Floats | float, a: Floats | None, given: Floats, last: Floats
    ) -> Floats:
        """δ, from the state u (field, vertex, sample), δ on the fixed vertices, and for waves the
        `last` step's change in u."""
        laplacian, fixed = self.laplacian, self.fixed
        diffusivity, reaction = self.collocation.stiffness(u, a)
        rates = diffusivity * self.fastest_rates
        if reaction is not None:
            rates = rates + np.abs(reaction).sum(axis=1)
        steps = np.where(fixed, 0, self._local_steps(rates))
        force = np.where(fixed, given, steps * (self.collocation.operator(u, a) + f))
        stages = self.reaches.searchsorted((steps * rates).max(axis=(0, 1))).clip(max=len(W0) - 1)
        stretched = steps * self.stretches[stages]
        spreading = stretched * diffusivity

        def jacobian(delta: Floats) -> Floats:
            product = spreading * np.stack([laplacian @ field for field in delta])
            return product if reaction is None else product + stretched * (reaction * delta).sum(1)

        delta = _phi(jacobian, force, stages)
        return delta if self.order == 1 else delta - self._friction(last, steps * rates)

    def _local_steps(self, rates: Floats) -> Floats | float:
        """Δtᵏ, or less at a sliver, so that one tiny triangle does not set the cost of a step."""
        if self.step_factor * rates.max() <= min(SETTLED, self.reaches[-1]):
            return self.step_factor
        usual = self.step_factor * np.median(rates, axis=1, keepdims=True)
        limit = np.minimum(np.maximum(SLIVER * usual, SETTLED), self.reaches[-1])
        return np.minimum(self.step_factor, limit / rates)

    def _friction(self, last: Floats, stiffness: Floats) -> Floats:
        """Hyperviscosity. Stencils are not symmetric, so the shortest waves would slowly grow."""
        roughness = np.stack([self._paced @ (self._paced @ field) for field in last])
        return VISCOSITY * np.sqrt(stiffness).clip(max=1) * roughness

    @cached_property
    def _paced(self) -> sparse.csr_array:
        return paced(self.collocation.differences.laplacian)


def _phi(z: Callable[[Floats], Floats], force: Floats, stages: Indices) -> Floats:
    """(R(z) − 1) / z times the force, by Chebyshev's recurrence. `stages` index the tables."""
    w0, w1, count = W0[stages], W1[stages], STAGES[stages]
    previous, current, result = np.zeros_like(force), w1 * force, force.copy()
    for j in range(1, count.max()):
        following = 2 * w0 * current + 2 * w1 * (z(current) + np.cosh(j / count) * force)
        previous, current = current, following - previous
        done = count == j + 1
        result[..., done] = current[..., done] / np.cosh(1)
    return result
