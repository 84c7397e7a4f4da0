"""An equation's spatial operator, applied exactly to a field on a symbolic surface."""

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.manifolds.surfaces.base import ExactGeometry
from curvbench.pdes.base import Equation
from curvbench.pdes.chain_rule import divergence_form
from curvbench.solvers.spaces.linear import require_diffusive
from curvbench.symbolic.waves import Jet


def exact_operator(equation: Equation, geometry: ExactGeometry, u: Jet, a: Jet | None) -> Floats:
    """div(κ∇u) + r, shaped (time, point)."""
    frames = np.ascontiguousarray(geometry.frames.transpose(1, 2, 0))
    bending = geometry.bending.transpose(1, 2, 0)[:, :, None]

    def tangential(vectors: Floats) -> Floats:
        return np.einsum("ixp,x...p->i...p", frames, vectors)

    gradient = tangential(u.gradient)
    # Geodesics bend towards the normal, so the Hessian on the surface feels ∂u/∂n too.
    outwards = np.einsum("px,xtp->tp", geometry.normals, u.gradient)
    hessian = tangential(tangential(u.hessian).swapaxes(0, 1)) + bending * outwards
    slope = np.hypot(*gradient)
    uphill = gradient / np.where(slope > 0, slope, 1)
    operator, kappa = divergence_form(equation, 0)(
        u.value,
        0.0,
        slope,
        1.0 if a is None else a.value,
        hessian[0, 0] + hessian[1, 1],
        np.einsum("itp,ijtp,jtp->tp", uphill, hessian, uphill),
        0.0 if a is None else (tangential(a.gradient) * gradient).sum(axis=0),
        0.0,
    )
    require_diffusive(kappa)
    return operator
