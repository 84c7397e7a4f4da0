import math
from collections.abc import Iterator
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np
from scipy.special import expit

from curvbench.core.arrays import Floats
from curvbench.core.errors import Diagnostic
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.quality import side_lengths
from curvbench.pdes.physics import Fields, TimeDependent
from curvbench.symbolic.waves import PlaneWaves

BAND = (2.0, 4.0)  # of the fields that the start is made of
ALIVE = (0.02, 0.98)  # the excited share of the surface, in every frame
COARSE, TOO_COARSE = 11.0, 16.0  # edges, in units of a front's length √(Dε)


@dataclass(frozen=True, kw_only=True)
class Barkley(TimeDependent):
    """∂u/∂t = DΔu + u(1 − u)(u − (v + b)/a)/ε, ∂v/∂t = u − v: spiral waves, as in heart tissue."""

    name = "barkley"
    text = (
        "dt(u) = diffusivity*lap(u) + u*(1 - u)*(u - (v + b)/a)/epsilon",
        "dt(v) = recovery_diffusivity*lap(v) + u - v",
    )
    starts = MappingProxyType({"u": "random(0, 1)", "v": "random(0, 0.6)"})
    inputs = targets = ("u", "v")
    dt = natural_step = 0.5
    settling = 3.0

    diffusivity: float = 0.01  # D
    epsilon: float = 0.03
    a: float = 0.75
    b: float = 0.02
    recovery_diffusivity: float = 0.0  # adds a term in Δv

    def start(self, rng: np.random.Generator, points: Floats) -> Fields:
        """Excited patches, each recovering on one side. Fronts with free ends become spirals."""
        g, h = (PlaneWaves.in_band(rng, BAND).quickly(points) for _ in range(2))
        u = expit(12 * (g - 0.4)) * expit(12 * (0.8 - h))
        return {"u": u, "v": 0.8 * self.a * expit(3 * h + 1.5 * g)}

    def quantities(self, mesh: Mesh, state: Fields) -> dict[str, Floats]:
        return {"excited_area": (state["u"] > 0.5) @ mesh.vertex_areas}

    def is_alive(self, mesh: Mesh, frames: Fields) -> bool:
        shares = self.quantities(mesh, frames)["excited_area"] / mesh.area
        return bool(ALIVE[0] < shares.min() and shares.max() < ALIVE[1])

    def diagnostics_of(self, mesh: Mesh) -> Iterator[Diagnostic]:
        front = math.sqrt(self.diffusivity * self.epsilon)
        edge = float(np.average(side_lengths(mesh).mean(axis=1), weights=mesh.face_areas))
        if edge > COARSE * front:
            wanted = math.ceil(mesh.area / (math.sqrt(3) / 2 * (7 * front) ** 2) / 100) * 100
            yield Diagnostic(
                f"The mesh is too coarse for the fronts: a typical edge is {edge:.2g} long, and a "
                f"front rises within about {6 * front:.2g}. Use {wanted:,} vertices or more "
                "(--resolution, or --remesh for a mesh), or a larger --pde-arg diffusivity.",
                is_fatal=edge > TOO_COARSE * front,
            )
