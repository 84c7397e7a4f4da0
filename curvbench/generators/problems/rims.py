"""Rims are named as in the file, and remeshing may reorder two whose centres are close."""

from dataclasses import replace
from re import Match

import numpy as np
from scipy.spatial import KDTree

from curvbench.generators.problems.recipe import CONDITIONS, ProblemRecipe
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.rims import Rims
from curvbench.pdes.language.regions import RIM


def renumbered(recipe: ProblemRecipe, inspected: Mesh, remeshed: Mesh) -> ProblemRecipe:
    old, new = (Rims(mesh).of_vertices for mesh in (inspected, remeshed))
    if not new.any():
        return recipe
    _, nearest = KDTree(remeshed.vertices[new > 0]).query(inspected.vertices)

    def renumber(rim: Match[str]) -> str:
        votes = np.bincount(new[new > 0][nearest[(old == int(rim[1])) & (old > 0)]])
        return f"rim {votes.argmax()}" if len(votes) else rim[0]

    texts = {name: [RIM.sub(renumber, x) for x in getattr(recipe, name)] for name in CONDITIONS}
    return replace(recipe, **{name: x for name, x in texts.items() if x})  # type: ignore[arg-type]
