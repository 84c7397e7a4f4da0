"""What a dataset holds. docs/datasets.md is the specification."""

from dataclasses import asdict, dataclass, field, fields
from enum import IntEnum
from typing import Any, Self

import numpy as np

from curvbench.core.arrays import Floats, Indices, Mask
from curvbench.core.errors import CurvbenchError
from curvbench.core.fingerprints import fingerprint
from curvbench.manifolds.mesh import Mesh

FORMAT_KEY = "curvbench_format"
FORMAT_VERSION = 1

VARIABLES = (
    "u v f a vertices faces mass shape_index dirichlet split time file_vertex "
    "x y t die deformed_x deformed_y displacement_x displacement_y"
)
MOVING = ("trajectory", "time", "vertex")
STATIC = ("trajectory", "vertex")


class Split(IntEnum):
    TRAIN = 0
    VALIDATION = 1
    TEST = 2


def default_split(trajectories: int) -> Indices:
    """A fifth for the test, a tenth of the rest for validation, and of three or more, one each."""
    test = max(round(trajectories / 5), int(trajectories >= 2))
    validation = max(round((trajectories - test) / 10), int(trajectories >= 3))
    counts = [trajectories - validation - test, validation, test]
    return np.repeat(np.array(list(Split), np.int8), counts)


def layout_of(split: Indices, frames: int, vertices: int) -> str:
    return fingerprint([frames, vertices], split.astype(np.int8))


@dataclass(frozen=True, eq=False)
class Domain:
    """One shape that fields live on."""

    mesh: Mesh
    mass: Floats  # (vertex,)
    dirichlet: Mask  # (vertex,): where the solution is prescribed
    grid_shape: tuple[int, ...] | None = None
    periodic: bool = False  # whether the grid's ends are joined, though no faces join them
    unweighted: bool = False  # whether the loss counts every vertex alike

    @property
    def weights(self) -> Floats:
        """What each vertex counts for in the loss. They sum to the area."""
        return np.full_like(self.mass, self.mass.mean()) if self.unweighted else self.mass


@dataclass(frozen=True, kw_only=True)
class Header:
    """A dataset's attributes."""

    name: str  # the task's, if it is one
    fingerprint: str
    recipe: dict[str, Any]
    inputs: list[str]
    targets: list[str]
    window: int  # frames in a sample's inputs; 0 if they are of the target's own time
    order: int  # of the time derivative; 0 in a steady problem
    dt: float | None
    equation: dict[str, Any] | None  # the arguments of `make_equation`
    truth: str  # "exact" or "numerical"; "predicted" in a model's output
    estimated_error: dict[str, float] | None = None
    scale: float = 1.0  # the stored vertices over those of the user's file
    repairs: Any = None
    grid_shape: list[int] | None = None
    periodic: bool = False  # along both axes of the grid
    protocol: str = "surface"  # or "flat": the loss and the ranking are the unweighted relative L2
    rollout: bool = False  # whether a trajectory is scored on the model's own earlier predictions
    parts: dict[str, list[str]] = field(default_factory=dict)  # targets that are also scored apart
    note: str | None = None  # how the data stand to the published files
    layout: str | None = None  # `layout_of` the dataset as written, which slicing it would change

    @property
    def is_flat(self) -> bool:
        return self.protocol == "flat"

    def to_attributes(self) -> dict[str, Any]:
        return {FORMAT_KEY: FORMAT_VERSION, **asdict(self)}

    @classmethod
    def from_attributes(cls, attributes: dict[str, Any]) -> Self:
        version = attributes[FORMAT_KEY]
        if version > FORMAT_VERSION:
            raise CurvbenchError(
                f"The dataset has format version {version}, newer than the {FORMAT_VERSION} "
                "that this curvbench reads. Upgrade curvbench."
            )
        return cls(**{f.name: attributes[f.name] for f in fields(cls) if f.name in attributes})
