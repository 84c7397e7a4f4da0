"""What the core suite's two kinds of truth share."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import threadpool_limits

from curvbench.core import limits
from curvbench.core.arrays import Floats
from curvbench.core.errors import Flaw
from curvbench.core.progress import progress
from curvbench.datasets.fields import Field
from curvbench.datasets.schema import Header
from curvbench.datasets.shapes import Domain
from curvbench.datasets.source import Trajectory
from curvbench.generators.core_suite.recipe import CoreRecipe
from curvbench.generators.core_suite.shapes import BLOCK, FIELD_STREAM, Family, Polyhedra, Shape
from curvbench.generators.generator import WORRYING_ERROR, Generator
from curvbench.generators.stored import Key, seeded
from curvbench.manifolds.mesh import Mesh
from curvbench.pdes.physics import Fields
from curvbench.solvers.simulations import simulation_of
from curvbench.solvers.simulations.base import Simulation

if TYPE_CHECKING:
    from curvbench.manifolds.original import Original

WRONG = 0.1  # Truth with a larger estimated error is refused.


class CoreGenerator(Generator):
    """The keys that it is given at one time lie on one shape, and are a block at most."""

    recipe: CoreRecipe

    def __init__(self, recipe: CoreRecipe, given: Polyhedra | None = None) -> None:
        self.recipe, self.given, self.polyhedron = recipe, given, None
        self.split, self.dtype, self.physics = recipe.split, recipe.dtype, recipe.physics
        self.family = Family(recipe, given)
        self._shape, self._solver = lru_cache(1)(self.family.shape), lru_cache(1)(self._prepared)
        with threadpool_limits(1):
            self.prepare()

    def __reduce__(self) -> tuple[type, tuple]:
        return type(self), (self.recipe, self.given)

    def prepare(self) -> None:
        physics, recipe = self.physics, self.recipe
        self.vertex_count = self.shape_of(self.keys([0])).domain.mesh.vertex_count
        limits.require_trajectory(recipe.frames, self.vertex_count)
        self.times = np.arange(recipe.frames) * (recipe.dt or 0.0)
        self.fields = [
            Field(name, "vector" if name in physics.vectors else "scalar", bool(recipe.steps))
            for name in dict.fromkeys([*physics.inputs, *physics.targets])
        ]

    @abstractmethod
    def compared(self, keys: Sequence[Key]) -> tuple[Fields, Fields]:
        """The targets (trajectory, time, vertex[, xyz]) of the truth, and of another solve."""

    @property
    def node_count(self) -> float:
        if self.recipe.is_exact:
            return self.vertex_count
        from curvbench.solvers.simulations.elements import node_count  # slow to import

        first = self.shape_of(self.keys([0])).domain.mesh
        meshes = [one.mesh for one in self.family.polyhedra or ()] or [first]
        return max(node_count(mesh, self._refinements_on(mesh)) for mesh in meshes)

    def chunks(self) -> Iterable[range]:
        rows = range(len(self.split))
        starts = [row for row, key in enumerate(self.keys(rows)) if key.position % BLOCK == 0]
        return [rows[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]

    def made(self, rows: Sequence[int]) -> list[Trajectory]:
        made = []
        for _, group in groupby(rows, self._block_of):
            ones = super().made(block := list(group))
            file_vertex = self.shape_of(self.keys(block)).file_vertex
            made += [replace(one, file_vertex=file_vertex) for one in ones]
        return made

    def original(self, row: int) -> "Original | None":
        shape = self.family.name_of(*self.keys([row]))
        return None if isinstance(shape, Key) else shape.in_file

    def domains(self, keys: Sequence[Key]) -> list[Domain]:
        return [self.shape_of(keys).domain]

    def shape_of(self, keys: Sequence[Key]) -> Shape:
        return self._shape(self.family.name_of(keys[0]))

    def solver(self, keys: Sequence[Key], finer: int = 0) -> Simulation:
        return self._solver(self.family.name_of(keys[0]), finer)

    def random_stream(self, key: Key, attempt: int = 0) -> np.random.Generator:
        return seeded(self.recipe.seed, self.recipe.task, FIELD_STREAM, *key, attempt)

    @cached_property
    def flaws(self) -> Sequence[Flaw]:
        flaws = list(self._flaws_of_shapes())
        if any(flaw.is_fatal for flaw in flaws) or self.error <= WORRYING_ERROR:
            return flaws
        remedy = "a higher --resolution" if self.recipe.is_exact else "more --refinements"
        message = (
            f"The solution is under-resolved: an independent solve differs by {self.error:.2g} in "
            f"field_l2. Use {remedy}, {'fewer --steps, ' * bool(self.recipe.steps)}or milder "
            "--pde-arg values."
        )
        return [*flaws, Flaw(message, self.error > WRONG and not self.recipe.is_exact)]

    @cached_property
    def error(self) -> float:
        """`field_l2` over the whole horizon, in the first block where the truth is coarsest."""
        blocks = [self.keys(rows) for rows in self.chunks()]
        if self.given:
            blocks.sort(key=self._area_per_node, reverse=True)
        with threadpool_limits(1), progress("Checking the truth", 1) as advance:
            truth, other = self.compared(blocks[0])
            advance()
        mass = self.shape_of(blocks[0]).domain.mass
        return float(np.mean([_field_l2(truth[n], other[n], mass) for n in self.physics.targets]))

    @cached_property
    def header(self) -> Header:  # type: ignore[override]
        recipe, physics, meshes = self.recipe, self.physics, list(self.family.polyhedra or ())
        alone = meshes[0] if len(meshes) == 1 else None
        surface = recipe.surface or (alone.name if alone else "meshes")
        return Header(
            name=recipe.dataset_name(surface, recipe.pde),
            fingerprint=recipe.fingerprint,
            recipe=recipe.to_attributes(),
            inputs=list(physics.inputs),
            targets=list(physics.targets),
            window=int(bool(recipe.steps)),
            order=int(bool(recipe.steps)),
            dt=recipe.dt,
            physics={"pde": recipe.pde, "pde_args": dict(recipe.pde_args)},
            truth="exact" if recipe.is_exact else "numerical",
            estimated_error=None if recipe.is_exact else {"state": self.error},
            scale=alone.scale if alone else 1.0,
            repairs=alone.repairs if alone else None,
            protocol=recipe.protocol,
            rollout=bool(recipe.steps),
        )

    def _block_of(self, row: int) -> Key:
        (key,) = self.keys([row])
        return Key(key.split, key.position // BLOCK)

    def _prepared(self, name: object, finer: int) -> Simulation:
        shape, kind = self._shape(name), simulation_of(self.physics)
        mesh, onto = shape.domain.mesh, shape.blob.project if shape.blob else None
        refinements = self._refinements_on(mesh) + finer
        return kind.for_truth(self.physics, mesh, self.recipe.dt or 0.0, refinements, onto)

    def _refinements_on(self, mesh: Mesh) -> int:
        asked = self.recipe.refinements
        return simulation_of(self.physics).truth_on(mesh) if asked is None else asked

    def _area_per_node(self, keys: Sequence[Key]) -> float:
        """Of the truth, at a typical point. A mesh with fewer vertices may be refined further."""
        from curvbench.solvers.simulations.elements import node_count  # slow to import

        mesh = self.shape_of(keys).domain.mesh
        per_face = node_count(mesh, self._refinements_on(mesh)) / len(mesh.faces)
        return float(np.average(mesh.face_areas, weights=mesh.face_areas)) / per_face

    def _flaws_of_shapes(self) -> Iterator[Flaw]:
        if self.family.polyhedra is None:
            yield from self.physics.flaws_of(self.shape_of(self.keys([0])).domain.mesh)
            return
        meshes = list(self.family.polyhedra)
        for one in meshes:
            label = f"{one.name}: " * (len(meshes) > 1)
            yield from (
                f._replace(message=label + f.message) for f in self.physics.flaws_of(one.mesh)
            )
        used = {self.family.name_of(key) for key in self.keys(range(len(self.split)))}
        if len(used) < len(meshes):
            yield Flaw(
                f"Only {len(used)} of the {len(meshes)} meshes are used. Ask for "
                f"{self.family.polyhedra.trajectories_for_all:,} --trajectories to use all."
            )


def _field_l2(truth: Floats, other: Floats, mass: Floats) -> Floats:
    """For each trajectory."""
    variation = truth if truth.ndim == 4 else truth - (truth @ mass)[..., None] / mass.sum()
    error, reference = (
        (np.moveaxis(x, 2, -1) ** 2 @ mass).reshape(len(x), -1).sum(axis=1)
        for x in (other - truth, variation)
    )
    return np.sqrt(error / reference)
