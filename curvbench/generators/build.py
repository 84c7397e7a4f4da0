"""From a recipe to a dataset on disk."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from curvbench.core import limits
from curvbench.core.arrays import Indices
from curvbench.core.progress import progress
from curvbench.core.workers import Workers
from curvbench.datasets.reader import Dataset
from curvbench.datasets.schema import MOVING, STATIC, Header
from curvbench.datasets.writer import FieldWriter, create_dataset, require_vacant
from curvbench.generators.family import Key
from curvbench.generators.flaws import warn_of_flaws
from curvbench.generators.manufactured import Manufactured
from curvbench.generators.polyhedra import Polyhedron, bunny_polyhedron
from curvbench.generators.recipe import BUNNY, Recipe
from curvbench.generators.simulated import Simulated
from curvbench.manifolds.mesh import Mesh

ALONE = Workers()

Generator = Manufactured | Simulated


def make_generator(recipe: Recipe, mesh: Mesh | None = None) -> Generator:
    if recipe.is_exact and recipe.symbolic_surface:
        return Manufactured(recipe, recipe.symbolic_surface)
    return Simulated(recipe, mesh)


def trajectory_keys(split: Indices, rows: Iterable[int]) -> list[Key]:
    """Splits are stored one after another."""
    return [Key(int(split[row]), row - int(np.searchsorted(split, split[row]))) for row in rows]


def build(
    out: Path,
    recipe: Recipe,
    polyhedron: Polyhedron | None = None,
    *,
    workers: Workers = ALONE,
    overwrite: bool = False,
) -> None:
    require_vacant(out, overwrite)
    if recipe.surface == BUNNY:
        polyhedron = bunny_polyhedron()
    mesh, split = polyhedron.mesh if polyhedron else None, recipe.split
    # What is too large is refused before any work is done on it.
    frames, vertices = recipe.frames, recipe.vertex_count(mesh)
    limits.require_trajectory(frames, vertices)
    limits.require_disk(out, 2 * len(split) * frames * vertices * np.dtype(recipe.dtype).itemsize)
    with threadpool_limits(1):
        generator = make_generator(recipe, mesh)
    equation = generator.family.equation
    fields: dict[str, tuple[str, ...]] = dict.fromkeys([*equation.fields, "f"], MOVING)
    if equation.coefficient:
        fields["a"] = MOVING if equation.coefficient == "moving" else STATIC
    with create_dataset(
        out,
        _header(recipe, generator, polyhedron, list(fields)),
        generator.domains(trajectory_keys(split, range(len(split)))),
        fields=fields,
        times=generator.times,
        split=split,
        dtype=recipe.dtype,
        extras=polyhedron.variables if polyhedron else None,
        most_per_chunk=generator.trajectories_per_chunk,
        overwrite=overwrite,
    ) as writer:
        work = ChunkMaker(recipe, mesh, writer, fields, generator)
        with progress("Generating", len(split)) as advance:
            for count in workers.run(work, writer.chunks):
                advance(count)
    warn_of_flaws(Dataset(out), recipe)


@dataclass
class ChunkMaker:
    recipe: Recipe
    mesh: Mesh | None
    writer: FieldWriter
    fields: dict[str, tuple[str, ...]]
    generator: Generator | None

    def __getstate__(self) -> dict[str, Any]:
        """A worker builds its own generator, which holds compiled functions and factorisations."""
        return vars(self) | {"generator": None}

    def __call__(self, chunk: range) -> int:
        with threadpool_limits(1):  # Threads would reorder sums, and so change the last bits.
            self.generator = self.generator or make_generator(self.recipe, self.mesh)
            made = self.generator.trajectories(trajectory_keys(self.recipe.split, chunk))
        stored = {
            name: made[name] if axes == MOVING else made[name][:, 0]
            for name, axes in self.fields.items()
        }
        self.writer.write(chunk, stored)
        return len(chunk)


def _header(
    recipe: Recipe, generator: Generator, polyhedron: Polyhedron | None, fields: list[str]
) -> Header:
    family = generator.family
    surface = polyhedron.name if polyhedron else recipe.surface or "custom"
    pde = family.equation.name
    provenance: dict[str, Any] = {}
    if polyhedron:
        provenance = {"scale": polyhedron.scale, "repairs": polyhedron.repairs}
    return Header(
        name=f"{surface}/{pde}" + ("" if recipe.task else f"@{recipe.fingerprint[:6]}"),
        fingerprint=recipe.fingerprint,
        recipe=recipe.to_attributes(),
        inputs=[name for name in fields if name != "f" or recipe.is_forced],
        targets=list(family.equation.fields),
        window=family.equation.order,
        order=family.equation.order,
        dt=family.dt,
        equation=recipe.equation_settings(family.area),
        truth="exact" if recipe.is_exact else "numerical",
        estimated_error=generator.estimate_error(),
        **provenance,
    )
