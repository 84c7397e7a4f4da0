"""From a recipe to a dataset on disk."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from curvbench.core import limits
from curvbench.core.arrays import Indices
from curvbench.core.errors import CurvbenchError, warn
from curvbench.core.progress import progress
from curvbench.core.workers import run_jobs
from curvbench.datasets.schema import MOVING, STATIC, Header, default_split
from curvbench.datasets.writer import FieldWriter, create_dataset, require_vacant
from curvbench.generators.family import Key
from curvbench.generators.manufactured import Manufactured
from curvbench.generators.polyhedra import Polyhedron, bunny_polyhedron
from curvbench.generators.recipe import BUNNY, Recipe
from curvbench.generators.simulated import Simulated
from curvbench.manifolds.mesh import Mesh

WORRYING_ERROR = 0.02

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
    workers: int = 1,
    overwrite: bool = False,
) -> None:
    limits.require_count("--workers", workers, 1, limits.MAX_WORKERS)
    require_vacant(out, overwrite)
    if recipe.surface == BUNNY:
        polyhedron = bunny_polyhedron()
    mesh = polyhedron.mesh if polyhedron else None
    _require_room(out, recipe, mesh)
    generator = make_generator(recipe, mesh)
    equation = generator.family.equation
    fields: dict[str, tuple[str, ...]] = dict.fromkeys([*equation.fields, "f"], MOVING)
    if equation.coefficient:
        fields["a"] = MOVING if equation.coefficient == "moving" else STATIC
    split = default_split(recipe.trajectories)
    with create_dataset(
        out,
        _header(recipe, generator, polyhedron, list(fields)),
        [generator.domain],
        fields=fields,
        times=generator.times,
        split=split,
        dtype=recipe.dtype,
        extras=polyhedron.variables if polyhedron else None,
        most_per_chunk=generator.trajectories_per_chunk,
        overwrite=overwrite,
    ) as writer:
        work = ChunkMaker(recipe, mesh, writer, fields, split, generator if workers == 1 else None)
        with progress("Generating", recipe.trajectories) as advance:
            for count in run_jobs(work, writer.chunks, workers):
                advance(count)
    if recipe.solution is not None and not recipe.params and recipe.trajectories > 1:
        warn("Without a --param, every trajectory has the same solution, in all three splits.")


@dataclass
class ChunkMaker:
    """Small enough to send to a worker, which then builds its own generator."""

    recipe: Recipe
    mesh: Mesh | None
    writer: FieldWriter
    fields: dict[str, tuple[str, ...]]
    split: Indices
    generator: Generator | None = field(default=None, repr=False)

    def __call__(self, chunk: range) -> int:
        self.generator = self.generator or make_generator(self.recipe, self.mesh)
        made = self.generator.trajectories(trajectory_keys(self.split, chunk))
        stored = {
            name: made[name] if axes == MOVING else made[name][:, 0]
            for name, axes in self.fields.items()
        }
        self.writer.write(chunk, stored)
        return len(chunk)


def _require_room(out: Path, recipe: Recipe, mesh: Mesh | None) -> None:
    """Refuse what is too large before any work is done on it."""
    if surface := recipe.symbolic_surface:
        resolution = surface.default_resolution if recipe.resolution is None else recipe.resolution
        vertices = surface.vertex_count(resolution)
    else:
        vertices = mesh.vertex_count if mesh else 0
    if (values := vertices * recipe.frames) > limits.MAX_TRAJECTORY_VALUES:
        raise CurvbenchError(
            f"A trajectory of {recipe.frames:,} frames on {vertices:,} vertices is past the limit "
            f"of {limits.MAX_TRAJECTORY_VALUES:,} values. Ask for fewer --steps or vertices."
        )
    limits.require_disk(out, 2 * recipe.trajectories * values * np.dtype(recipe.dtype).itemsize)


def _header(
    recipe: Recipe, generator: Generator, polyhedron: Polyhedron | None, fields: list[str]
) -> Header:
    family, error = generator.family, generator.estimate_error()
    if error and error["change"] > WORRYING_ERROR:
        warn(
            f"The truth's one-step change has an estimated error of {error['change']:.1%}. "
            "Raise --refinements, or use a finer or better-shaped mesh (--remesh N)."
        )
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
        estimated_error=error,
        **provenance,
    )
