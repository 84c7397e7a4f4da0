"""A system's dataset: a problem, on a family of shapes, manufactured or simulated."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import groupby
from typing import TYPE_CHECKING, Self

import numpy as np
from threadpoolctl import threadpool_limits

from curvbench.core import limits
from curvbench.core.arrays import Floats
from curvbench.core.errors import CurvbenchError, Flaw
from curvbench.core.progress import progress
from curvbench.datasets.fields import Field
from curvbench.datasets.reader import Dataset
from curvbench.datasets.schema import Header, Split
from curvbench.datasets.shapes import Domain
from curvbench.datasets.source import Trajectory
from curvbench.datasets.streams import variable_names
from curvbench.generators.core_suite.shapes import BLOCK, SHAPE_STREAM, Polyhedra
from curvbench.generators.generator import Generator
from curvbench.generators.polyhedra import Polyhedron, bunny_polyhedron, length_unit_of
from curvbench.generators.problems import accuracy, order
from curvbench.generators.problems.block import Block, as_frames
from curvbench.generators.problems.families import Shape
from curvbench.generators.problems.recipe import SystemRecipe
from curvbench.generators.stored import Key, seeded
from curvbench.pdes.language.calculus import components
from curvbench.pdes.language.formula import TIME
from curvbench.solvers.evolution import Evolution
from curvbench.solvers.simulations.elements import node_count
from curvbench.solvers.spaces.grid import Grid

if TYPE_CHECKING:
    from curvbench.manifolds.original import Original

CHANGE = 0.1  # of a field's variation, in a frame by default
CHECKED = 4  # trajectories


class SystemGenerator(Generator):
    """The keys that it is given at one time lie on one shape, and are a block at most."""

    recipe: SystemRecipe

    def __init__(self, recipe: SystemRecipe, given: Polyhedra | None = None) -> None:
        self.recipe, self.given, self.polyhedron = recipe, given, None
        self.split, self.dtype, self.problem = recipe.split, recipe.dtype, recipe.problem
        self.polyhedra = given
        if not (given or recipe.family.is_exact):
            self.polyhedra = Polyhedra(
                [[Polyhedron("bunny", bunny_polyhedron().mesh)]] * len(Split)
            )
        self._shape = lru_cache(1)(self._drawn)
        with threadpool_limits(1):
            self.prepare()

    def __reduce__(self) -> tuple[type, tuple]:
        return type(self), (self.recipe, self.given)

    def prepare(self) -> None:
        recipe, problem = self.recipe, self.problem
        self.vertex_count = self._shape_of(self.keys([0])[0]).mesh.vertex_count
        limits.require_trajectory(recipe.frames, self.vertex_count)
        self.times, moves = np.arange(recipe.frames) * (recipe.dt or 0.0), not problem.is_steady
        self.fields = [
            Field(name, moves=moves) for name in (*problem.state, *problem.sources.values())
        ]
        self.fields += [
            Field(name, "vector" if parts[1:] else "scalar", any(x.moves for x in parts))
            for name, parts in problem.givens.items()
        ]
        self.fields += [Field(name, "number", name == TIME) for name in problem.numbers]

    def resolved(self) -> Self:
        """With the `dt` and the `refinements` that suit the problem, unless they were given."""
        if self.recipe.dt is None and not self.problem.is_steady:
            return type(self)(replace(self.recipe, dt=self._usual_dt()), self.given).resolved()
        if self.recipe.refinements is not None or self.problem.is_manufactured:
            return self
        other = type(self)(replace(self.recipe, refinements=self.estimate.refinements), self.given)
        other.estimate = self.estimate
        return other

    @property
    def node_count(self) -> float:
        mesh = self._shape_of(self.keys([0])[0]).mesh
        return len(self.problem.state) ** 2 * node_count(mesh, self.recipe.refinements or 0)

    def chunks(self) -> Iterable[range]:
        rows = range(len(self.split))
        starts = [row for row, key in enumerate(self.keys(rows)) if key.position % BLOCK == 0]
        return [rows[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]

    def made(self, rows: Sequence[int]) -> list[Trajectory]:
        """Always in whole blocks, whose samples take their steps together."""
        made: dict[int, Trajectory] = {}
        for first, _ in groupby(rows, lambda row: row - self.keys([row])[0].position % BLOCK):
            block = range(
                first, min(first + BLOCK, self.split.searchsorted(self.split[first], "right"))
            )
            file_vertex = getattr(self._name_of(self.keys(block)[0]), "file_vertex", None)
            made |= {
                row: replace(x, file_vertex=file_vertex)
                for row, x in zip(block, super().made(block), strict=True)
            }
        return [made[row] for row in rows]

    def original(self, row: int) -> "Original | None":
        shape = self._name_of(*self.keys([row]))
        return None if isinstance(shape, Key) else shape.in_file

    def domains(self, keys: Sequence[Key]) -> list[Domain]:
        mesh, domains = self._shape_of(keys[0]).mesh, []
        for block in self._blocks(keys):
            is_held = np.zeros(mesh.vertex_count, bool)
            if self.problem.conditions or mesh.on_boundary.any():
                is_held = block.posed(Grid(mesh, 0))[0].is_prescribed
            domains.append(Domain(mesh, mesh.vertex_areas, is_held))
        return domains

    def trajectories(self, keys: Sequence[Key]) -> dict[str, Floats]:
        parts = list(map(self._made, self._blocks(keys)))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    @cached_property
    def estimate(self) -> accuracy.Estimate:
        """On the first trajectories of the shape that is the coarsest."""
        blocks = [self.keys(rows) for rows in self.chunks()]
        if self.given:
            blocks.sort(key=lambda keys: -self._shape_of(keys[0]).mesh.face_areas.mean())
        block = self._blocks(blocks[0][:CHECKED])[0]
        with threadpool_limits(1), progress("Checking the truth", 1) as advance:
            if self.problem.is_manufactured:
                found = accuracy.against_exact(block)
            else:
                found = accuracy.estimate(block, self.recipe.refinements)
            advance()
        return found

    @cached_property
    def flaws(self) -> Sequence[Flaw]:
        return [*self.estimate.flaws, *self._of_usefulness()]

    @cached_property
    def header(self) -> Header:  # type: ignore[override]
        recipe, problem, meshes = self.recipe, self.problem, list(self.polyhedra or ())
        alone, moves = meshes[0] if len(meshes) == 1 else None, not problem.is_steady
        surface = recipe.surface or (alone.name if alone else "meshes" if meshes else "custom")
        names = [field.name for field in self.fields]
        return Header(
            name=recipe.dataset_name(surface, "-".join(problem.system.orders)[:40]),
            fingerprint=recipe.fingerprint,
            recipe=recipe.to_attributes(),
            inputs=names if moves else names[len(problem.state) :],
            targets=list(problem.state),
            window=int(moves),
            order=int(moves),
            dt=recipe.dt,
            system=recipe.settings,
            truth="exact" if problem.is_manufactured else "numerical",
            estimated_error=None if problem.is_manufactured else {"state": self.estimate.error},
            length_unit=length_unit_of(self._shape_of(Key(Split.TRAIN, 0)).reference.area),
            repairs=alone.repairs if alone else None,
            protocol=recipe.protocol,
            rollout=moves,
            variables=variable_names(names),
        )

    def convergence(self, dataset: Dataset) -> order.Convergence:
        """Among solutions that stay within the ranges of the first trajectory's fields."""
        values = {name: dataset.values(name, [0])[0] for name in self.problem.system.orders}
        ranges = {name: (float(x.min()), float(x.max())) for name, x in values.items()}
        with threadpool_limits(1):
            return order.convergence(self.block(self.keys([0])), self.recipe.settings, ranges)

    def block(self, keys: Sequence[Key]) -> Block:
        recipe, shape = self.recipe, self._shape_of(keys[0])
        return Block(self.problem, shape, keys, recipe.seed, recipe.dt, recipe.frames)

    def _blocks(self, keys: Sequence[Key]) -> list[Block]:
        """Samples are solved together only if they have the same regions."""
        return [
            self.block(x)
            for x in ([[key] for key in keys] if self.problem.has_moving_regions else [keys])
        ]

    def _made(self, block: Block) -> dict[str, Floats]:
        problem, shape = self.problem, block.shape
        if problem.is_manufactured:
            made = block.manufactured()
        else:
            assert self.recipe.refinements is not None
            made = accuracy.truth(block, self.recipe.refinements)
        at = block.known(shape.mesh.vertices, problem.known)
        known = as_frames(list(map(at, block.times))) if problem.known else {}
        for name, parts in problem.givens.items():
            if parts[1:]:
                v, n = np.stack([known[row] for row in components(name)], axis=-1), shape.normals()
                known[name] = v - n * (v * n).sum(axis=-1, keepdims=True)
        return made | known | block.numbers | {TIME: np.tile(block.times, (len(block.keys), 1))}

    def _name_of(self, key: Key) -> Key | Polyhedron:
        """Equal for trajectories that share a shape."""
        block = key.position // BLOCK
        if self.polyhedra is None:
            return Key(key.split, block) if self.recipe.family.varies else Key(0, 0)
        own = self.polyhedra.by_split[key.split]
        return own[block * len(own) // max(math.ceil(np.sum(self.split == key.split) / BLOCK), 1)]

    def _shape_of(self, key: Key) -> Shape:
        return self._shape(self._name_of(key))

    def _drawn(self, name: Key | Polyhedron) -> Shape:
        if isinstance(name, Polyhedron):
            return Shape(name.original)
        return self.recipe.family.draw(seeded(self.recipe.seed, None, SHAPE_STREAM, *name))

    def _of_usefulness(self) -> Iterator[Flaw]:
        shapes = len(list(self.polyhedra or ()))
        if len(self.split) > 1 and not (
            self.problem.varies or self.recipe.family.varies or shapes > 1
        ):
            yield Flaw(
                "All trajectories are the same, so the test split repeats the training split. To "
                "train a model, vary something with --param or random(LOW, HIGH); for one "
                "solution, give --trajectories 1."
            )

    def _usual_dt(self) -> float:
        """That in which the fastest field changes by a tenth of its variation, to one digit."""
        block = replace(self._blocks([Key(Split.TRAIN, i) for i in range(CHECKED)])[0], dt=None)
        discrete, start = block.posed(grid := Grid(block.shape.mesh, 1, block.shape.locate))
        if self.problem.is_manufactured and not self.problem.solutions:  # It is to move freely.
            discrete.drive(replace(discrete.forcing, moving=None))
            discrete.others[-len(self.problem.sources) :] = 0
        evolution = Evolution(discrete, start, 1.0, accuracy.tolerance(1))
        rates, sizes = grid.norms(evolution.rate()), grid.variations(evolution.state)
        rows, paces = discrete.compiled.unknowns, []
        for name, k in (pair for pair in self.problem.system.orders.items() if pair[1]):
            own, forced = rows.index(name), rows.index(self.problem.system.forced(name))
            if sizes[own].mean() > 1e-9 * np.abs(evolution.state[own]).max():
                paces.append((rates[forced].mean() / sizes[own].mean()) ** (1 / k))
        if not 0 < max(paces, default=0) < math.inf:
            raise CurvbenchError("Give --dt, the time between the stored frames.")
        return float(f"{CHANGE / max(paces):.0e}")
