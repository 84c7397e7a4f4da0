"""Solvers that lift, advance and sample. They make the core suite's truth, and are `simulator`."""

from importlib import import_module

from curvbench.pdes.physics import Physics
from curvbench.solvers.simulations.base import Simulation

# The other equations need no file of their own.
OWN = ("barkley", "navier-stokes", "shallow-water", "vector-poisson")


def simulation_of(physics: Physics | None) -> type[Simulation]:
    """The `SIMULATION` of the equation's file, which is slow to import."""
    name = physics.name.replace("-", "_") if physics and physics.name in OWN else "compiled"
    return import_module(f"{__name__}.{name}").SIMULATION
