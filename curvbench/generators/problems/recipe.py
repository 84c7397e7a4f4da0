"""Everything that decides the values of a dataset that is stated with --equation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from inspect import signature
from typing import Any, Self

from curvbench.core import limits
from curvbench.core.errors import CurvbenchError, flag
from curvbench.datasets.given import RESERVED
from curvbench.generators.core_suite.recipe import FRAMES, MAX_REFINEMENTS, ROLLOUTS
from curvbench.generators.problems.families import Family, family_of
from curvbench.generators.stored import StoredRecipe
from curvbench.pdes.language.problem import SystemProblem

# Raise this whenever the same recipe would give other values. It changes every such fingerprint.
SYSTEM_GENERATOR_VERSION = 1

STATEMENTS = ("equation", "initial", "solution", "given", "fixed", "flux", "convection")


@dataclass(frozen=True, kw_only=True)
class SystemRecipe(StoredRecipe):
    """The options of `curvbench generate`. The generator fills in `dt` and `refinements`."""

    surface: str | None = None
    height: str | None = None
    chart: str | None = None
    mesh: str | None = None  # the fingerprint of the user's meshes
    domain: str | None = None
    resolution: int | None = None
    equation: Sequence[str]
    initial: Sequence[str] = ()
    solution: Sequence[str] = ()
    given: Sequence[str] = ()
    fixed: Sequence[str] = ()
    flux: Sequence[str] = ()
    convection: Sequence[str] = ()
    steady: bool = False
    params: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    refinements: int | None = None
    trajectories: int = ROLLOUTS
    steps: int | None = None
    dt: float | None = None
    seed: int = 0
    dtype: str = "float32"
    probe: str | None = None  # how a probe's test set differs; see variations.py

    version = ("system_generator_version", SYSTEM_GENERATOR_VERSION)
    protocol = "core"

    def __post_init__(self) -> None:
        super().__post_init__()
        (problem := self.problem).check_use()
        if taken := {*problem.state, *problem.givens, *problem.drawn} & {*RESERVED}:
            raise CurvbenchError(
                f"A dataset keeps the name {min(taken)!r} for itself. Choose another."
            )
        if problem.is_manufactured and not self.family.is_exact:
            raise CurvbenchError(
                "--solution needs a surface with exact geometry, since on a mesh's creases the "
                "source is not finite. Use --surface, --height or --chart, or give --initial."
            )
        if problem.is_steady and (self.steps is not None or self.dt is not None):
            raise CurvbenchError("This problem is steady, so it takes no --steps and no --dt.")
        if self.steps is not None:
            limits.require_count("--steps", self.steps, 1, limits.MAX_STEPS)
        if self.dt is not None:
            limits.require_positive("--dt", self.dt)
        if self.refinements is not None:
            limits.require_count("--refinements", self.refinements, 0, MAX_REFINEMENTS - 1)
            if problem.is_manufactured:
                raise CurvbenchError(
                    "--refinements applies only to simulations. This truth is exact."
                )

    @classmethod
    def of(cls, **options: Any) -> Self:
        options.pop("keep_units", None)  # It is implied.
        if others := options.keys() - signature(cls).parameters.keys():
            raise CurvbenchError(
                f"{flag(min(others))} does not go with --equation. Write that term into the "
                "equation, with --param for a number and --given for a field."
            )
        recipe = cls(**options)
        usual: dict[str, Any] = {} if recipe.problem.is_steady else {"steps": FRAMES}
        if not (recipe.problem.varies or recipe.family.varies):
            usual["trajectories"] = 1
        return cls(**usual | options)

    @cached_property
    def family(self) -> Family:
        return family_of(
            self.surface, self.height, self.chart, self.mesh, self.domain, self.resolution
        )

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments of `SystemProblem`."""
        stated = {name: getattr(self, name) for name in (*STATEMENTS, "steady", "params")}
        return stated | {"is_curved": self.family.is_exact}

    @cached_property
    def problem(self) -> SystemProblem:
        return SystemProblem.of(self.settings)

    @property
    def frames(self) -> int:
        return 1 + (self.steps or 0)

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached, which holds compiled functions."""
        return {one.name: getattr(self, one.name) for one in fields(self)}
