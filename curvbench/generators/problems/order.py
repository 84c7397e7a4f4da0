"""The solver's order of convergence on a user's own equations, against a manufactured solution."""

from typing import NamedTuple

import numpy as np

from curvbench.core.errors import CurvbenchError
from curvbench.generators.problems.block import Block
from curvbench.generators.problems.refining import distance
from curvbench.generators.stored import Key
from curvbench.manifolds.families.shapes import SphereShape
from curvbench.pdes.problem import BoundaryValueProblem
from curvbench.solvers.spaces.grid import Grid

REFINEMENTS, ORDER = 2, 3  # quadratic elements, and their order in L2
SUBDIVISIONS = 2, 3, 4  # Where a wind outruns diffusion, the order shows only on small cells.
TOLERANCE = 1e-7
WAVE_FRAMES = 17  # A wave shows its order only once it has crossed some cells.


class Convergence(NamedTuple):
    order: float
    error: float  # on the finer mesh

    @property
    def is_as_stated(self) -> bool:
        """Without derivatives in space, only the steps err, and no mesh is better than another."""
        return self.order > ORDER - 0.5 or self.error < 100 * TOLERANCE


def convergence(
    block: Block, settings: dict, ranges: dict[str, tuple[float, float]]
) -> Convergence:
    """On a sphere of the block's area, with each field drawn within its range.

    A wave's rate is left out. Like its gradient, that converges more slowly.
    """
    if block.problem.in_file or block.problem.points or block.problem.cell_rows:
        raise CurvbenchError("its given fields are not smooth")
    conditions = dict.fromkeys(["initial", "fixed", "flux", "convection", "record", "targets"], ())
    (
        problem := BoundaryValueProblem.of(settings | conditions | {"solution": ["random"]})
    ).check_smooth()
    radius, errors = np.sqrt(block.shape.reference.area / (4 * np.pi)), []
    frames = WAVE_FRAMES if 2 in problem.system.orders.values() else min(block.frames, 2)
    for subdivisions in SUBDIVISIONS:
        shape = SphereShape(subdivisions, radius)
        own = Block(problem, shape, [Key(0, 0)], block.seed, block.dt, frames, ranges)
        solved = own.simulated(Grid(shape.mesh, REFINEMENTS, shape.locate), TOLERANCE)
        fields = {name: solved[name] for name in problem.system.orders}
        errors.append(distance(own, fields, own.manufactured()))
        if len(errors) > 1:
            found = Convergence(float(np.log2(errors[-2] / errors[-1])), errors[-1])
            if found.is_as_stated:
                break
    return found
