"""The named tasks: frozen recipes, generated on first use and then cached."""

import os
from pathlib import Path

from curvbench.core.errors import CurvbenchError, lookup
from curvbench.datasets.reader import Dataset
from curvbench.generators.build import build
from curvbench.generators.recipe import BUNNY, Recipe
from curvbench.manifolds.surfaces import SURFACES
from curvbench.pdes import EQUATIONS

TASK_VERSION = 1

TASKS = {
    f"{surface}/{pde}": {"surface": surface, "pde": pde}
    for surface in (*SURFACES, BUNNY)
    for pde in EQUATIONS
}


def task_recipe(name: str) -> Recipe:
    task = lookup("task", name, TASKS)
    return Recipe(surface=task["surface"], pde=task["pde"], task=f"{name}@{TASK_VERSION}")


def cache_folder() -> Path:
    if folder := os.environ.get("CURVBENCH_CACHE"):
        return Path(folder).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "curvbench"


def load_task(name: str) -> Dataset:
    """A named task's dataset, such as that of "wrinkle/heat"."""
    recipe = task_recipe(name)
    path = cache_folder() / f"{name.replace('/', '--')}--{recipe.fingerprint}.zarr"
    if not path.exists():
        try:
            build(path, recipe)
        except CurvbenchError:
            if not path.exists():  # Otherwise another process got there first.
                raise
    return Dataset(path)
