"""One step far past the explicit limit, from products with the Laplacian and no linear solve."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import sparse

from curvbench.core.arrays import Floats, Indices
from curvbench.solvers.spaces.collocation import Collocation

# For each number of stages s, R(z) = Tₛ(w₀ + w₁z) / Tₛ(w₀) = 1 + z + αz² + … is within ±1 on
# [−β, 0], and within ±1/cosh(1) on most of it (van der Houwen and Sommeijer's damped polynomials).
STAGES = np.arange(1, 1001)
W0 = np.cosh(1 / STAGES)
W1 = np.sinh(1 / STAGES) / (STAGES * np.tanh(1))
ALPHA = (W1**2 * (STAGES**2 - W0 / W1) / (2 * (W0**2 - 1))).clip(min=1e-12)
BETA = (1 + W0) / W1
SLIVER = 100  # A vertex this many times as stiff as the median one is given more mass,
SETTLED = 1e4  # but only so much that it still settles this many times within a step.
VISCOSITY = 0.03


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
        laplacian = differences.laplacian if theta <= 0.5 else differences.cotangent
        self.fastest_rates = _fastest_rates(laplacian)[:, None]
        self.laplacian = laplacian.astype(np.float32)  # It acts on changes, which need few digits.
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
        diffusivity, reaction = self.collocation.stiffness(u, a)
        rates = diffusivity * self.fastest_rates
        if reaction is not None:
            rates = rates + np.abs(reaction).sum(axis=1)
        steps = np.where(self.fixed, 0, self._local_steps(rates))
        force = np.where(self.fixed, given, steps * (self.collocation.operator(u, a) + f))
        stages = self.reaches.searchsorted((steps * rates).max(axis=(0, 1))).clip(max=len(W0) - 1)
        stretch = self.stretches[stages]
        spreading = _single(stretch * steps * diffusivity)
        reacting = None if reaction is None else _single(stretch * steps * reaction)

        def jacobian(delta: Floats) -> Floats:
            product = spreading * _each(self.laplacian, delta)
            return product if reacting is None else product + (reacting * delta).sum(axis=1)

        def response(x: Floats) -> Floats:
            return jacobian(_phi(jacobian, x, stages)) / stretch

        delta = _phi(jacobian, force, stages)
        if self.order == 1:
            return delta
        # Stencils are not symmetric, so short waves would slowly grow. Two hyperviscosities damp
        # those that are short for the step, and those that are short for the mesh.
        delta = delta - VISCOSITY * response(response(last + delta))
        roughness = _each(self._roughen, _each(self._roughen, _single(last + delta)))
        return delta - np.sqrt(steps * rates).clip(max=1) * roughness

    def _local_steps(self, rates: Floats) -> Floats | float:
        """Δtᵏ, or less at a sliver, so that one tiny triangle does not set the cost of a step."""
        if self.step_factor * rates.max() <= min(SETTLED, self.reaches[-1]):
            return self.step_factor
        usual = self.step_factor * np.median(rates, axis=1, keepdims=True)
        limit = np.minimum(np.maximum(SLIVER * usual, SETTLED), self.reaches[-1])
        return np.minimum(self.step_factor, limit / rates)

    @cached_property
    def _roughen(self) -> sparse.csr_array:
        """The Laplacian, with each row divided by its fastest rate."""
        laplacian = self.collocation.differences.laplacian
        rates = _fastest_rates(laplacian).clip(min=np.finfo(float).tiny)
        return (sparse.diags_array(1 / rates) @ laplacian).astype(np.float32)


def _phi(z: Callable[[Floats], Floats], force: Floats, stages: Indices) -> Floats:
    """(R(z) − 1) / z times the force, by Chebyshev's recurrence. `stages` index the tables."""
    force, w1, count = _single(force), _single(W1[stages]), STAGES[stages]
    excess = _single(W0[stages] - 1)  # In single precision, w₀ itself would round to 1.
    current = rise = w1 * force
    result = force.copy()
    for j in range(1, count.max()):
        driven = z(current) + _single(np.cosh(j / count)) * force
        rise = rise + 2 * excess * current + 2 * w1 * driven
        current = current + rise
        done = count == j + 1
        result[..., done] = current[..., done] / np.cosh(1)
    return result


def _fastest_rates(laplacian: sparse.csr_array) -> Floats:
    """By Gershgorin's theorem, no mode near a vertex decays faster."""
    return abs(laplacian).sum(axis=1)


def _each(matrix: sparse.csr_array, fields: Floats) -> Floats:
    return np.stack([matrix @ field for field in fields])


def _single(values: Floats) -> Floats:
    return np.ascontiguousarray(values, np.float32)
