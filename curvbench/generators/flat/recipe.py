"""Everything that decides a generated flat dataset's values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from inspect import signature
from typing import Any, Self

from curvbench.core import limits
from curvbench.core.errors import CurvbenchError, flag, lookup
from curvbench.core.fingerprints import fingerprint
from curvbench.generators.flat.darcy import Darcy
from curvbench.generators.flat.elasticity import Elasticity
from curvbench.generators.flat.navier_stokes import PeriodicNavierStokes
from curvbench.generators.flat.problem import FlatProblem
from curvbench.generators.stored import StoredRecipe

# Raise this whenever the same recipe would give other values. It changes every flat fingerprint.
FLAT_GENERATOR_VERSION = 1

FLAT = "flat"
PROBLEMS: dict[str, type[FlatProblem]] = {
    problem.name: problem for problem in (Darcy, PeriodicNavierStokes, Elasticity)
}


@dataclass(frozen=True, kw_only=True)
class FlatRecipe(StoredRecipe):
    """The options of `curvbench generate --surface flat`. `of` fills in the defaults."""

    pde: str
    settings: Mapping[str, Any] = field(default_factory=dict)  # the problem's arguments
    trajectories: int
    seed: int = 0
    dtype: str = "float32"
    task: str | None = None  # NAME@VERSION, which selects seeds that `seed` cannot reach

    is_exact = False
    protocol = "flat"

    version = ("flat_generator_version", FLAT_GENERATOR_VERSION)

    def __post_init__(self) -> None:
        super().__post_init__()
        values = self.trajectories * self.vertex_count()
        if isinstance(self.problem, Elasticity) and values > limits.MAX_SHAPE_VALUES:
            raise CurvbenchError(
                "With a shape for each trajectory, trajectories times points is past the limit of "
                f"{limits.MAX_SHAPE_VALUES:,}. Ask for fewer."
            )

    @classmethod
    def of(
        cls,
        pde: str | None = None,
        resolution: int | None = None,
        pde_args: Mapping[str, float] | None = None,
        **options: Any,
    ) -> Self:
        if pde is None:
            raise CurvbenchError(f"--surface flat needs a --pde: {', '.join(PROBLEMS)}.")
        problem = lookup("flat problem", pde, PROBLEMS)
        if others := set(options) - {"trajectories", "seed", "dtype", "task"}:
            raise CurvbenchError(
                f"{flag(min(others))} does not apply to --surface flat. Leave it out."
            )
        settings = {name: p.default for name, p in signature(problem).parameters.items()}
        for name, value in (pde_args or {}).items():
            lookup(f"{pde} option", name, dict.fromkeys(settings.keys() - {"resolution"}))
            settings[name] = value
        if resolution is not None:
            if "resolution" not in settings:
                raise CurvbenchError(f"The points of {pde} are fixed. Leave out --resolution.")
            settings["resolution"] = resolution
        options.setdefault("trajectories", problem.trajectories)
        return cls(pde=pde, settings=settings, **options)

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.to_attributes())

    @cached_property
    def problem(self) -> FlatProblem:
        return lookup("flat problem", self.pde, PROBLEMS)(**self.settings)

    def vertex_count(self, mesh: object = None) -> int:
        return self.problem.vertex_count

    @property
    def frames(self) -> int:
        return len(self.problem.times)
