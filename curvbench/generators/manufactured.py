"""Exact truth: choose u, and let f be whatever makes it a solution."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError
from curvbench.datasets.schema import Domain
from curvbench.generators.exact import exact_operator
from curvbench.generators.family import Family, Key
from curvbench.generators.recipe import Recipe
from curvbench.manifolds.surfaces import ParametricSurface

BLOCK_VALUES = 2**15  # frames times vertices at once, so that a field's derivatives stay in cache


class Manufactured:
    trajectories_per_chunk = 64

    def __init__(self, recipe: Recipe, surface: ParametricSurface) -> None:
        # The pace comes from the default mesh, so that every resolution has the same solutions.
        mesh, self.geometry = surface.sample()
        equation = recipe.equation(mesh.area)
        operator = partial(exact_operator, equation, self.geometry)
        family = Family(recipe, equation, mesh.area)
        self.family = family.balanced(operator, mesh.vertices, mesh.vertex_areas)
        if recipe.resolution is not None:
            mesh, self.geometry = surface.sample(recipe.resolution)
        self.domain = Domain(mesh, mesh.vertex_areas, mesh.on_boundary)
        self.times = self.family.dt * np.arange(recipe.frames)

    def trajectories(self, keys: Sequence[Key]) -> dict[str, Floats]:
        """u, f and perhaps a, each (trajectory, time, vertex), and ∂ₜᵏu as "rate"."""
        equation, vertices = self.family.equation, self.domain.mesh.vertex_count
        names = ["u", "f", "rate", "a"] if equation.coefficient else ["u", "f", "rate"]
        fields: dict[str, Floats] = {
            name: np.empty((len(keys), len(self.times), vertices)) for name in names
        }
        width = max(BLOCK_VALUES // len(self.times), 16)
        for start in range(0, vertices, width):
            block = slice(start, start + width)
            geometry = self.geometry[block]
            for row, key in enumerate(keys):
                u, a = self.family.jets(key, geometry.positions, self.times)
                rate = u.rates[equation.order - 1]
                fields["u"][row, :, block] = u.value
                fields["rate"][row, :, block] = rate
                fields["f"][row, :, block] = rate - exact_operator(equation, geometry, u, a)
                if a is not None:
                    fields["a"][row, :, block] = a.value
        if not np.isfinite(fields["f"]).all():
            raise CurvbenchError(
                "The source is not finite everywhere on the surface. Check that the formulas, "
                "and the derivatives of any --conductivity, are finite for every state."
            )
        return fields

    def estimate_error(self) -> None:
        """There is none."""
