"""How far a system's truth can be trusted, and how finely it must be solved for that."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.core.errors import Flaw
from curvbench.generators.generator import WORRYING_ERROR
from curvbench.generators.problems.block import Block, Frames
from curvbench.manifolds.mesh import Mesh
from curvbench.solvers.simulations.elements import node_count
from curvbench.solvers.spaces.grid import Grid

AIM = 0.0025  # The truth is refined until its error is less…
ENOUGH, DEAR = 0.005, 10_000  # …or until it is less than this, if more nodes than these come next.
WRONG = 0.1
MAX_UNKNOWNS = 400_000  # of the check on a truth that is refined unasked
MAX_REFINEMENTS = 4  # likewise
LARGE = 10_000  # vertices, past which the truth starts from linear elements
SLOWEST = 0.75  # The error is taken to fall to at most this share from one level to the next.
SETTLED = 0.01  # of a field's change: a smaller variation is no measure of its error


def tolerance(refinements: int) -> float:
    """Of the truth's steps. It falls with the level, so that the estimate sees their error too."""
    return 1e-4 / 6.0 ** max(refinements - 2, refinements / 2 - 1)


def first_level(mesh: Mesh) -> int:
    return 2 if mesh.vertex_count <= LARGE else 0


def truth(block: Block, refinements: int, *, is_checked: bool = False) -> Frames:
    grid = Grid(block.shape.mesh, refinements, block.shape.locate)
    return block.simulated(grid, tolerance(refinements), is_checked=is_checked)


@dataclass(frozen=True)
class Estimate:
    """In `field_l2`, of the field that is the least accurate."""

    refinements: int
    error: float
    is_exact: bool = False  # Then it is the solver that errs.

    @property
    def flaws(self) -> Iterator[Flaw]:
        if self.is_exact and not self.error <= WORRYING_ERROR:
            yield Flaw(
                f"Finite elements differ from the --solution by {self.error:.2g} in field_l2. It "
                "may be too fine for the mesh, unstable, or not smooth. Use a higher --resolution, "
                "fewer --steps, or another solution.",
                is_fatal=not self.error <= WRONG,
            )
        elif not self.error <= WORRYING_ERROR:
            yield Flaw(
                f"The solution is under-resolved: its estimated error is {self.error:.2g} in "
                f"field_l2, at {self.refinements} refinements. Use a finer mesh (--resolution or "
                "--remesh), more --refinements, fewer --steps, or milder parameters.",
                is_fatal=not self.error <= WRONG,
            )


def estimate(block: Block, asked: int | None) -> Estimate:
    """From the distance to the next level, and from how fast such distances fall."""
    mesh, fields = block.shape.mesh, len(block.problem.state)
    first = first_level(mesh) if asked is None else asked
    solved = truth(block, first, is_checked=True)
    earlier = distance(block, truth(block, first - 1), solved) if first else np.inf
    for level in count(first):
        gap = distance(block, solved, finer := truth(block, level + 1))
        error = gap / (1 - np.clip(gap / (earlier or np.inf), 0.25, SLOWEST))
        is_enough = error <= (ENOUGH if node_count(mesh, level + 1) > DEAR else AIM)
        is_last = level >= MAX_REFINEMENTS or fields * node_count(mesh, level + 2) > MAX_UNKNOWNS
        if is_enough or is_last or asked is not None or gap > max(earlier, WRONG):
            break
        solved, earlier = finer, gap
    return Estimate(level, float(error))


def against_exact(block: Block) -> Estimate:
    """How far finite elements are from a manufactured solution, which is a check on its sources."""
    exact, mesh = block.manufactured(), block.shape.mesh
    for level in (2, 3) if mesh.vertex_count <= LARGE else (0,):
        if (error := distance(block, truth(block, level), exact)) <= ENOUGH:
            break
    return Estimate(level, error, is_exact=True)


def distance(block: Block, frames: Frames, reference: Frames) -> float:
    shares, later = (
        block.shape.mesh.vertex_areas / block.shape.mesh.area,
        slice(block.frames > 1, None),
    )

    def norms(values: Floats) -> Floats:
        return np.sqrt((values**2 @ shares).sum(axis=1))

    errors = []
    for name, values in ((name, reference[name]) for name in frames):
        variation = norms((values - (values @ shares)[..., None])[:, later])
        floor = SETTLED * norms(np.diff(values, axis=1)) + 1e-9 * norms(values)
        sizes = np.maximum(variation, floor).clip(np.finfo(float).tiny)
        errors.append(np.mean(norms((frames[name] - values)[:, later]) / sizes))
    return float(max(errors))
