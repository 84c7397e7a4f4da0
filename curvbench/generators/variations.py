"""The probes' test sets: a dataset's recipe, varied in one way, without a training split."""

from dataclasses import replace
from typing import Any

from curvbench.core.errors import NotApplicable
from curvbench.datasets.reader import Dataset
from curvbench.generators.build import stored_polyhedron
from curvbench.generators.core_suite.recipe import BLOB_VERTICES, BLOBS, CoreRecipe
from curvbench.generators.posed.recipe import PosedRecipe
from curvbench.generators.problems.recipe import SystemRecipe
from curvbench.generators.recipe import Recipe
from curvbench.generators.tasks import cached_dataset

ROLLOUT_STEPS = 50
ROLLOUT_TRAJECTORIES = 200  # of which 16 validate and 40 test
CORE_ROLLOUT_TRAJECTORIES = 100  # They are slow to simulate.
MAX_TRAJECTORIES = 495
ONE_MESH = "This surface is its mesh: another mesh would be another surface."


def vary(dataset: Dataset, probe: str, steps: int | None = None) -> Dataset:
    """`probe` is "rollout" (of `steps`), "coarser", "finer", "remesh" or "frequency"."""
    if core := CoreRecipe.from_attributes(dataset.header.recipe):
        return cached_dataset(probe, _varied_core(core, probe, steps))
    if posed := PosedRecipe.from_attributes(dataset.header.recipe):
        other = _varied_posed(posed, probe, dataset.header.dt, steps)
        return cached_dataset(probe, other, stored_polyhedron(dataset))
    if system := SystemRecipe.from_attributes(dataset.header.recipe):
        changes = _changes_to_system(system, probe, steps)
        return cached_dataset(probe, replace(system, **changes), stored_polyhedron(dataset))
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


def _varied_posed(
    recipe: PosedRecipe, probe: str, dt: float | None, steps: int | None
) -> PosedRecipe:
    """The same problem and draws, for longer, or on another mesh of a symbolic surface."""
    if steps and steps > (recipe.steps or 0):
        count = min(recipe.trajectories, CORE_ROLLOUT_TRAJECTORIES)
        return replace(recipe, probe=probe, steps=steps, trajectories=count, dt=dt)
    if probe not in ("coarser", "finer"):
        raise NotApplicable(f"A posed problem has no {probe} variant.")
    if (surface := recipe.shape.symbolic_surface) is None:
        raise NotApplicable(ONE_MESH)
    coarser, finer = surface.neighbouring_resolutions(recipe.shape.resolution_or_default)
    count = min(recipe.trajectories, MAX_TRAJECTORIES)
    resolution = coarser if probe == "coarser" else finer
    return replace(recipe, probe=probe, resolution=resolution, trajectories=count, dt=dt)


def _changes_to_system(recipe: SystemRecipe, probe: str, steps: int | None) -> dict[str, Any]:
    """The same problem and draws, for longer, or on other meshes of the same shapes."""
    usual = {"probe": probe, "trajectories": min(recipe.trajectories, CORE_ROLLOUT_TRAJECTORIES)}
    if steps and steps > (recipe.steps or 0):
        return usual | {"steps": steps, "refinements": None}
    if probe not in ("coarser", "finer"):
        raise NotApplicable(f"A problem with --equation has no {probe} variant.")
    if not recipe.family.is_exact:
        raise NotApplicable(ONE_MESH)
    resolution = recipe.family.neighbouring_resolutions[probe == "finer"]
    return usual | {"resolution": resolution, "refinements": None}


def _varied_core(recipe: CoreRecipe, probe: str, steps: int | None) -> CoreRecipe:
    """The same surfaces and fields, with half or twice the vertices, or a subdivision apart."""
    if steps and steps > (recipe.steps or 0) and recipe.has_exact_geometry:
        count = min(recipe.trajectories, CORE_ROLLOUT_TRAJECTORIES)
        return replace(recipe, probe=probe, steps=steps, trajectories=count)
    if probe not in ("coarser", "finer"):
        raise NotApplicable(f"The core suite's equations have no {probe} variant.")
    if not (recipe.has_exact_geometry and recipe.resolution):
        raise NotApplicable(ONE_MESH)
    step = 1 if probe == "finer" else -1
    blob = max(round(recipe.resolution * 2**step), BLOB_VERTICES[0])
    resolution = blob if recipe.surface == BLOBS else recipe.resolution + step
    return replace(recipe, probe=probe, resolution=resolution)
