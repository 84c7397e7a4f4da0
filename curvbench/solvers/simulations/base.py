"""A solver of an equation, on one shape and at one refinement level."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Self

from scipy import sparse

from curvbench.core.arrays import Floats
from curvbench.manifolds.mesh import Mesh
from curvbench.pdes.physics import Fields

# The name of a target's next frame among the fields. It is NaN where it is not prescribed.
NEXT = "the next {}"
LOWEST_TRUTH = 3  # the level of simulated truth on a fine mesh
# From nodes' barycentric weights (node, vertex) to their places on the surface.
Locate = Callable[[sparse.csr_array], Floats]


class Simulation(ABC):
    """It is built from what a network is given, and the equation.

    It works on many samples at once. Fields come and go as (sample, point[, xyz]), in float64, and
    a state is whatever suits the solver. One that blows up holds values that are not finite.
    """

    levels: ClassVar[int] = 4  # `refinements` from 0 up to this, exclusive, are timed as rivals
    truth: ClassVar[int]  # the `refinements` of simulated truth, by default
    bytes_per_node: ClassVar[int] = 5_000  # at the peak of making truth
    points: Floats  # (point, xyz): where `start` needs its values

    @abstractmethod
    def __init__(self, physics: Any, mesh: Mesh, dt: float, refinements: int) -> None:
        """Any further arguments are the settings that `candidates` offers."""

    @classmethod
    @abstractmethod
    def candidates(cls, refinements: int) -> list[dict[str, Any]]:
        """The settings among which validation data choose, for one level."""

    @classmethod
    def truth_on(cls, mesh: Mesh) -> int:
        return cls.truth

    @classmethod
    @abstractmethod
    def for_truth(
        cls, physics: Any, mesh: Mesh, dt: float, refinements: int, locate: Locate | None
    ) -> Self:
        """In double precision, with careful steps, on the exact surface or else the polyhedron."""

    @abstractmethod
    def start(self, fields: Fields) -> Any:
        """The state with these values at `points`."""

    @abstractmethod
    def lift(self, fields: Fields) -> Any:
        """The state that has these values at the mesh's vertices."""

    def set_forcing(self, state: Any, fields: Fields) -> None:  # noqa: B027 (Most need nothing.)
        """Take from a later frame's inputs what acts on the state from outside."""

    @abstractmethod
    def advance(self, state: Any) -> Any:
        """The state `dt` later, or the solution of a steady problem. `state` may be overwritten."""

    @abstractmethod
    def sample(self, state: Any) -> dict[str, Floats]:
        """The targets at the mesh's vertices."""
