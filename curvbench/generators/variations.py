"""The probes' test sets: a dataset's recipe, varied in one way, without a training split."""

from dataclasses import replace
from typing import Any

from curvbench.core.errors import NotApplicable
from curvbench.datasets.reader import Dataset
from curvbench.datasets.upgrades import upgraded
from curvbench.generators.build import stored_polyhedron
from curvbench.generators.core_suite.recipe import CoreRecipe
from curvbench.generators.families import FamilyRecipe
from curvbench.generators.problems.recipe import ProblemRecipe
from curvbench.generators.recipe import Recipe
from curvbench.generators.tasks import cached_dataset

ROLLOUT_STEPS = 50
ROLLOUT_TRAJECTORIES = 200  # of which 16 validate and 40 test
SIMULATED_TRAJECTORIES = 100  # of a family's variants, which are slow to simulate
MAX_TRAJECTORIES = 495
ONE_MESH = "This surface is its mesh: another mesh would be another surface."


def vary(dataset: Dataset, probe: str, steps: int | None = None) -> Dataset:
    """`probe` is "rollout" (of `steps`), "coarser", "finer", "remesh" or "frequency"."""
    stored = dataset.header.recipe
    if own := CoreRecipe.from_attributes(stored) or ProblemRecipe.from_attributes(upgraded(stored)):
        changes: dict[str, Any] = _changes_on_a_family(own, probe, steps) | {
            "probe": probe,
            "dt": dataset.header.dt,
        }
        return cached_dataset(probe, replace(own, **changes), stored_polyhedron(dataset))
    recipe = Recipe.from_attributes(dataset.header.recipe)
    if recipe is None:
        raise NotApplicable("These data have no recipe to derive others from.")
    surface = recipe.symbolic_surface
    varied = replace(recipe, probe=probe, trajectories=min(recipe.trajectories, MAX_TRAJECTORIES))
    if probe == "rollout":
        count = min(recipe.trajectories, ROLLOUT_TRAJECTORIES)
        varied = replace(varied, steps=steps or ROLLOUT_STEPS, trajectories=count)
    elif probe == "frequency":
        if recipe.solution is not None:
            raise NotApplicable("The user's own solution has no finer version.")
    elif surface is None:
        raise NotApplicable(ONE_MESH)
    elif probe == "remesh":
        if not recipe.is_exact:
            raise NotApplicable("An irregular mesh needs exact truth, and this one is simulated.")
    else:
        coarser, finer = surface.neighbouring_resolutions(recipe.resolution_or_default)
        varied = replace(varied, resolution=coarser if probe == "coarser" else finer)
    return cached_dataset(probe, varied, stored_polyhedron(dataset))


def _changes_on_a_family(recipe: FamilyRecipe, probe: str, steps: int | None) -> dict[str, Any]:
    """The same shapes and draws, for longer, or on other meshes."""
    is_core = isinstance(recipe, CoreRecipe)
    is_smooth = (
        recipe.has_exact_geometry if isinstance(recipe, CoreRecipe) else recipe.family.is_exact
    )
    fewer = {"trajectories": min(recipe.trajectories, SIMULATED_TRAJECTORIES)}
    changes = {} if is_core else {**fewer, "refinements": None}  # A problem's level is found anew.
    if steps and steps > (recipe.steps or 0) and (is_smooth or not is_core):
        return changes | fewer | {"steps": steps}
    if probe not in ("coarser", "finer"):
        raise NotApplicable(f"This problem has no {probe} variant.")
    if not is_smooth:
        raise NotApplicable(ONE_MESH)
    return changes | {"resolution": recipe.family.neighbouring_resolutions[probe == "finer"]}
