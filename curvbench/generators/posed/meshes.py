"""The mesh file that a problem is posed on."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from re import Match

import numpy as np
from scipy.spatial import KDTree

from curvbench.core.errors import CurvbenchError
from curvbench.generators.polyhedra import Polyhedron, load_polyhedron
from curvbench.generators.posed.recipe import CONDITIONS, PosedRecipe
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.rims import Rims
from curvbench.pdes.language.regions import RIM


def on_mesh(
    recipe: PosedRecipe, path: str | PathLike[str], remesh: int | None
) -> tuple[PosedRecipe, Polyhedron]:
    if Path(path).is_dir():
        raise CurvbenchError(f"A problem is posed on one mesh file, and {path} is a folder.")
    formulas = recipe.problem().fields.values()
    has_waves = any(None in formula.wavelengths for formula in formulas)
    polyhedron = load_polyhedron(path, remesh, for_waves=has_waves)
    if remesh is not None:
        from curvbench.manifolds.loading import load_mesh  # slow to import

        recipe = _renumbered(recipe, load_mesh(path).mesh, polyhedron.original)
    return replace(recipe, mesh=polyhedron.fingerprint), polyhedron


def _renumbered(recipe: PosedRecipe, inspected: Mesh, remeshed: Mesh) -> PosedRecipe:
    """Rims are named as in the file, and remeshing may reorder two whose centres are close."""
    old, new = (Rims(mesh).of_vertices for mesh in (inspected, remeshed))
    if not new.any():
        return recipe
    _, nearest = KDTree(remeshed.vertices[new > 0]).query(inspected.vertices)

    def renumber(rim: Match[str]) -> str:
        votes = np.bincount(new[new > 0][nearest[(old == int(rim[1])) & (old > 0)]])
        return f"rim {votes.argmax()}" if len(votes) else rim[0]

    texts = {name: [RIM.sub(renumber, x) for x in getattr(recipe, name)] for name in CONDITIONS}
    return replace(recipe, **{name: x for name, x in texts.items() if x})  # type: ignore[arg-type]
