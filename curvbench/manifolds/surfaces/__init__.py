"""The symbolic surfaces, by name."""

from curvbench.manifolds.surfaces.base import ParametricSurface
from curvbench.manifolds.surfaces.paraboloids import EllipticParaboloid, HyperbolicParaboloid
from curvbench.manifolds.surfaces.sphere import Sphere
from curvbench.manifolds.surfaces.torus import Torus
from curvbench.manifolds.surfaces.wrinkle import Wrinkle

SURFACES: dict[str, ParametricSurface] = {
    surface.name: surface
    for surface in (Sphere(), Torus(), EllipticParaboloid(), HyperbolicParaboloid(), Wrinkle())
}
