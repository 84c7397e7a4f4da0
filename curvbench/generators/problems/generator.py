"""The truth of a user's own problem."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from threadpoolctl import threadpool_limits

from curvbench.core.arrays import Floats
from curvbench.core.errors import Flaw
from curvbench.datasets.fields import Field
from curvbench.datasets.reader import Dataset
from curvbench.datasets.schema import Split
from curvbench.datasets.shapes import Domain
from curvbench.datasets.streams import variable_names
from curvbench.generators.accuracy import WRONG, Estimate, Frames
from curvbench.generators.folders import Polyhedra
from curvbench.generators.on_families import FamilyGenerator
from curvbench.generators.polyhedra import Polyhedron, bunny_polyhedron, length_unit_of
from curvbench.generators.problems import order, refining, usefulness
from curvbench.generators.problems.block import Block, as_frames
from curvbench.generators.problems.frames import usual_dt
from curvbench.generators.problems.recipe import ProblemRecipe
from curvbench.generators.recipe import BUNNY
from curvbench.generators.stored import Key
from curvbench.pdes.language.calculus import components
from curvbench.pdes.language.formula import TIME
from curvbench.pdes.problem import BoundaryValueProblem
from curvbench.solvers.spaces.grid import Grid
from curvbench.solvers.spaces.levels import node_count

PROMISED_ERROR = 0.01
FIRST = [Key(Split.TRAIN, i) for i in range(4)]  # These set the defaults, whatever the split.


class ProblemGenerator(FamilyGenerator):
    recipe: ProblemRecipe

    def built_in(self) -> Polyhedra | None:
        if self.recipe.surface != BUNNY:
            return None
        return Polyhedra.of(Polyhedron(BUNNY, bunny_polyhedron().mesh)).in_own_units()

    def prepare(self) -> None:
        self.area = self.shape_of(FIRST).reference.area
        self.problem = problem = BoundaryValueProblem.of(self.recipe.settings(self.area))
        moving = (*problem.state, *problem.sources.values())
        self.fields = [Field(name, moves=not problem.is_steady) for name in moving]
        self.fields += [
            Field(name, "vector" if parts[1:] else "scalar", any(x.moves for x in parts))
            for name, parts in problem.givens.items()
        ]
        self.fields += [Field(name, "number", name == TIME) for name in problem.numbers]
        self._checked: dict[tuple[Key, ...], Frames] = {}  # The check has solved them already.

    def resolved(self) -> Self:
        """With the `dt` and the `refinements` that suit the problem, unless they were given."""
        if self.recipe.dt is None and not self.problem.is_steady:
            dt = usual_dt(self._together(FIRST)[0])
            return type(self)(replace(self.recipe, dt=dt), self.given).resolved()
        if self.recipe.refinements is not None or self.problem.is_manufactured:
            return self
        other = type(self)(replace(self.recipe, refinements=self.estimate.refinements), self.given)
        other.estimate, other._checked = self.estimate, self._checked
        return other

    @property
    def node_count(self) -> float:
        mesh = self.shape_of(self.keys([0])).mesh
        return len(self.problem.state) ** 2 * node_count(mesh, self.recipe.refinements or 0)

    def domains(self, keys: Sequence[Key]) -> list[Domain]:
        mesh = self.shape_of(keys).mesh
        if not (self.problem.conditions or (self.recipe.is_exact and mesh.on_boundary.any())):
            return [Domain(mesh, mesh.vertex_areas, np.zeros(mesh.vertex_count, bool))]
        grid = Grid(mesh, 0)
        held = (block.posed(grid)[0].conditions.is_prescribed for block in self._together(keys))
        return [Domain(mesh, mesh.vertex_areas, is_held) for is_held in held]

    def trajectories(self, keys: Sequence[Key]) -> dict[str, Floats]:
        parts = list(map(self._made, self._together(keys)))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def checked(self, keys: Sequence[Key]) -> Estimate:
        block = self._together(keys)[0]
        if self.problem.is_manufactured:
            found, self._checked[*block.keys] = refining.against_exact(block)
        else:
            found, self._checked[*block.keys] = refining.estimate(block, self.recipe.refinements)
        return found

    @cached_property
    def flaws(self) -> Sequence[Flaw]:
        found = [*self.estimate.flaws(PROMISED_ERROR * (1 + self.recipe.is_exact))]
        if self.recipe.is_exact and not self.estimate.error <= WRONG:
            found = [flaw._replace(is_fatal=True) for flaw in found]
        if self.recipe.probe:  # The dataset that it varies has given the warnings.
            return [flaw for flaw in found if flaw.is_fatal]
        return [*found, *self._of_usefulness(), *self.unused_meshes()]

    def statement(self) -> dict[str, Any]:
        problem, names = self.problem, [field.name for field in self.fields]
        return {
            "name": self.recipe.pde if problem.shorthand else "-".join(problem.system.orders)[:40],
            "inputs": names[len(problem.state) :] if problem.is_steady else names,
            "targets": list(problem.state),
            "posed": self.recipe.settings(self.area),
            "length_unit": length_unit_of(self.area),
            "variables": variable_names(names),
            "note": " ".join(flaw.message.partition(". ")[0] + "." for flaw in self.flaws) or None,
        }

    def convergence(self, dataset: Dataset) -> order.Convergence:
        """Among solutions that stay within the ranges of the first trajectory's fields."""
        values = {name: dataset.values(name, [0])[0] for name in self.problem.system.orders}
        ranges = {name: (float(x.min()), float(x.max())) for name, x in values.items()}
        with threadpool_limits(1):
            settings = self.recipe.settings(self.area)
            return order.convergence(self.block(self.keys([0])), settings, ranges)

    def block(self, keys: Sequence[Key]) -> Block:
        recipe = self.recipe
        return Block(self.problem, self.shape_of(keys), keys, recipe.seed, recipe.dt, recipe.frames)

    def _together(self, keys: Sequence[Key]) -> list[Block]:
        """Samples are solved together only if they have the same regions."""
        groups = [[key] for key in keys] if self.problem.has_moving_regions else [keys]
        return list(map(self.block, groups))

    def _made(self, block: Block) -> dict[str, Floats]:
        problem, shape, level = self.problem, block.shape, self.recipe.refinements
        made = self._checked.get((*block.keys,)) or (
            block.manufactured() if level is None else refining.truth(block, level)
        )
        at = block.known(shape.mesh.vertices, problem.known)
        known = as_frames(list(map(at, block.times))) if problem.known else {}
        for name, parts in problem.givens.items():
            if parts[1:]:
                v, n = np.stack([known[row] for row in components(name)], axis=-1), shape.normals()
                known[name] = v - n * (v * n).sum(axis=-1, keepdims=True)
        times = np.tile(block.times, (len(block.keys), 1))
        return {**made, **known, **block.numbers, TIME: times}

    def _of_usefulness(self) -> Iterator[Flaw]:
        """Of one trajectory, which is a solve and no benchmark, nothing is asked."""
        if len(self.split) == 1:
            return
        if not (
            self.problem.varies or self.recipe.family.varies or len(list(self.given or ())) > 1
        ):
            yield usefulness.ALIKE
        for keys, frames in self._checked.items():
            mass = self.shape_of(keys).mesh.vertex_areas
            for name in self.problem.state:
                yield from usefulness.flaws_of(name, frames[name], mass, self.dtype)
