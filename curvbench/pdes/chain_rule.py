"""An equation's operator at a point, from the derivatives of its fields there."""

from functools import cache

from sympy import expand_mul, symbols

from curvbench.pdes.base import Equation, State
from curvbench.symbolic.numeric import ArrayFunction, vectorize


@cache
def divergence_form(equation: Equation, field: int) -> ArrayFunction:
    """div(κ∇w) + r = κΔw + ∇κ·∇w + r, and κ, in the equation of the field w.

    The arguments are the `State`; Δw; w's second derivative along its own gradient; ∇a·∇w; and
    ∇u·∇v.
    """
    u, v, slope, a = state = State()
    own, other = (v, u) if field else (u, v)
    derivatives = symbols("laplacian uphill_curvature alignment crossing")
    laplacian, uphill_curvature, alignment, crossing = derivatives
    kappa, reaction = (term[field] for term in equation.terms())
    operator = (
        kappa * laplacian
        + kappa.diff(own) * slope**2
        # Multiplied out, the powers of the slope merge, which gives the limit where ∇w = 0.
        + expand_mul(kappa.diff(slope) * slope) * uphill_curvature
        + kappa.diff(a) * alignment
        + kappa.diff(other) * crossing
        + reaction
    )
    return vectorize([*state, *derivatives], [operator, kappa])
