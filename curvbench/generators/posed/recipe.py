"""Everything that decides the values of a dataset that holds a user's own problem."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from inspect import signature
from typing import Any, Self

from curvbench.core import limits
from curvbench.core.errors import CurvbenchError, flag
from curvbench.datasets.given import RESERVED
from curvbench.generators.core_suite.recipe import BLOBS, FRAMES
from curvbench.generators.flat.recipe import FLAT, PROBLEMS
from curvbench.generators.recipe import Recipe
from curvbench.generators.stored import StoredRecipe
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.surfaces.shapes import RandomShape
from curvbench.pdes import PHYSICS
from curvbench.pdes.posed.problem import PosedProblem
from curvbench.symbolic.formulas import names_in

# Raise this whenever the same recipe would give other values. It changes every posed fingerprint.
POSED_GENERATOR_VERSION = 1

CONDITIONS = ("fixed", "flux", "convection")
POSING = ("initial", "source", *CONDITIONS, "steady")  # Any of these options poses a problem.
SURFACE = ("surface", "height", "chart", "mesh", "domain", "resolution")
ALIKE = 3  # trajectories where nothing varies: one for each split


def posed_by(options: Mapping[str, Any]) -> str | None:
    """What among the options of `generate` poses a problem, if anything does."""
    if given := [name for name in POSING if name in options]:
        return flag(given[0])
    in_terms = names_in(options.get("conductivity")) | names_in(options.get("reaction"))
    is_varied = in_terms & options.get("params", {}).keys() - {"u", "slope", "a"}
    return "a --param in the equation" if is_varied else None


@dataclass(frozen=True, kw_only=True)
class PosedRecipe(StoredRecipe):
    """The options of `curvbench generate` for such a problem. `of` fills in the defaults."""

    surface: str | None = None
    height: str | None = None
    chart: str | None = None
    mesh: str | None = None  # the fingerprint of the user's mesh
    domain: str | None = None
    resolution: int | None = None
    pde: str = "heat"
    pde_args: Mapping[str, float] = field(default_factory=dict)
    conductivity: str | None = None
    reaction: str | None = None
    coefficient: str | None = None
    initial: str | None = None
    source: str | None = None
    fixed: Sequence[str] = ()
    flux: Sequence[str] = ()
    convection: Sequence[str] = ()
    steady: bool = False
    params: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    refinements: int | None = None
    trajectories: int = Recipe.trajectories
    steps: int | None = None
    dt: float | None = None
    seed: int = 0
    dtype: str = "float32"
    probe: str | None = None  # how a probe's test set differs; see variations.py

    version = ("posed_generator_version", POSED_GENERATOR_VERSION)
    protocol = "core"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pde in (*PHYSICS, *PROBLEMS) or self.surface in (FLAT, BLOBS, RandomShape.name):
            what = self.pde if self.pde in (*PHYSICS, *PROBLEMS) else f"--surface {self.surface}"
            raise CurvbenchError(
                f"{what} comes with problems of its own, so it takes none of "
                f"{', '.join(map(flag, POSING))}. Use one surface or mesh, and a --pde like heat."
            )
        _ = self.shape, self.problem()
        if taken := self.params.keys() & {*RESERVED}:
            raise CurvbenchError(f"{min(taken)!r} cannot name a --param. Choose another.")
        if not self.steady:
            limits.require_count("--steps", self.steps, 1, limits.MAX_STEPS)
        elif self.steps is not None or self.dt is not None:
            raise CurvbenchError("--steady has no frames, so it conflicts with --steps and --dt.")
        if self.dt is not None:
            limits.require_positive("--dt", self.dt)
        if self.refinements is not None:
            limits.require_count("--refinements", self.refinements, 2, 10)

    @classmethod
    def of(cls, **options: Any) -> Self:
        options.pop("keep_units", None)  # It is implied.
        if options.pop("unforced", False) and "source" in options:
            raise CurvbenchError("--unforced conflicts with --source. Leave one out.")
        if others := options.keys() - signature(cls).parameters.keys():
            raise CurvbenchError(
                f"{flag(min(others))} does not apply to a problem that is posed by "
                f"{posed_by(options)}. Leave one out."
            )
        options.setdefault("steps", None if options.get("steady") else FRAMES)
        recipe = cls(**options)
        is_counted = "trajectories" in options or recipe.problem().varies
        return recipe if is_counted else replace(recipe, trajectories=ALIKE)

    @cached_property
    def shape(self) -> Recipe:
        """One that names only the surface."""
        return Recipe(**{name: getattr(self, name) for name in SURFACE})

    def settings(self, area: float = 1.0) -> dict[str, Any]:
        """The arguments of `PosedProblem`."""
        names = signature(PosedProblem).parameters.keys() & signature(type(self)).parameters.keys()
        surface = {"area": area, "is_symbolic": self.shape.symbolic_surface is not None}
        return {name: getattr(self, name) for name in sorted(names)} | surface

    def problem(self, area: float = 1.0) -> PosedProblem:
        return PosedProblem(**self.settings(area))

    def vertex_count(self, mesh: Mesh | None = None) -> int:
        return self.shape.vertex_count(mesh)

    @property
    def frames(self) -> int:
        return 1 + (self.steps or 0)
