"""From any recipe to a dataset on disk."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from curvbench.core.errors import warn
from curvbench.core.workers import ALL_CORES, Workers
from curvbench.datasets.reader import Dataset
from curvbench.datasets.schema import Header
from curvbench.datasets.writer import require_vacant, write_dataset
from curvbench.generators.core_suite.evolving import EvolvingGenerator
from curvbench.generators.core_suite.generator import require_room
from curvbench.generators.core_suite.recipe import CoreRecipe
from curvbench.generators.core_suite.steady import SteadyGenerator
from curvbench.generators.flat.generator import FlatGenerator
from curvbench.generators.flat.recipe import FlatRecipe
from curvbench.generators.folders import Polyhedra
from curvbench.generators.generator import Generator
from curvbench.generators.manufactured import Manufactured
from curvbench.generators.polyhedra import Polyhedron, bunny_polyhedron
from curvbench.generators.problems.recipe import ProblemRecipe
from curvbench.generators.recipe import BUNNY, Recipe
from curvbench.generators.simulated import Simulated
from curvbench.generators.stored import StoredRecipe


def _on_surface(recipe: Recipe, polyhedron: Polyhedron | None) -> Generator:
    polyhedron = bunny_polyhedron() if recipe.surface == BUNNY else polyhedron
    if polyhedron and recipe.keep_units:
        polyhedron = replace(polyhedron, area=polyhedron.original.area)
    return (Manufactured if recipe.is_exact else Simulated)(recipe, polyhedron)


def _core(recipe: CoreRecipe, meshes: Polyhedra | None) -> Generator:
    require_room(recipe, meshes)
    return (EvolvingGenerator if recipe.steps else SteadyGenerator)(recipe, meshes)


def _problem(recipe: ProblemRecipe, meshes: Polyhedra | None) -> Generator:
    from curvbench.generators.problems.generator import ProblemGenerator  # slow to import

    return ProblemGenerator(recipe, meshes and meshes.in_own_units()).resolved()


UserMeshes = Polyhedron | Polyhedra | None  # the user's mesh or meshes

GENERATORS: dict[type[StoredRecipe], Callable[[Any, Any], Generator]] = {
    Recipe: _on_surface,
    FlatRecipe: FlatGenerator,
    CoreRecipe: _core,
    ProblemRecipe: _problem,
}


def make_generator(recipe: StoredRecipe, polyhedron: UserMeshes = None) -> Generator:
    return GENERATORS[type(recipe)](recipe, polyhedron)


def recipe_of(header: Header) -> Any:
    """None if no generator of this version made the dataset."""
    return next(filter(None, (kind.from_attributes(header.recipe) for kind in GENERATORS)), None)


def generator_of(dataset: Dataset) -> Generator | None:
    """The one that made it, if any did."""
    recipe = recipe_of(dataset.header)
    return recipe and make_generator(recipe, stored_polyhedron(dataset))


def stored_polyhedron(dataset: Dataset) -> UserMeshes:
    """The user's mesh or meshes, if the recipe is on any."""
    if not dataset.header.recipe.get("mesh"):
        return None
    if dataset.header.physics or dataset.header.posed:
        return Polyhedra.stored_in(dataset)
    return Polyhedron("mesh", dataset.domains[0].mesh)


def build(
    out: Path,
    recipe: StoredRecipe,
    polyhedron: UserMeshes = None,
    *,
    workers: Workers = ALL_CORES,
    overwrite: bool = False,
    name: str | None = None,
) -> Dataset:
    require_vacant(out, overwrite)
    generator = make_generator(recipe, polyhedron)
    write_dataset(out, generator, workers=workers, overwrite=overwrite, name=name)
    for diagnostic in generator.diagnostics_in(dataset := Dataset(out)):
        warn(diagnostic.message)
    return dataset
