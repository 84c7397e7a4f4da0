"""Which shape each trajectory lives on. A shape of a family belongs to one split."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from curvbench.core.arrays import Indices
from curvbench.core.errors import CurvbenchError
from curvbench.core.fingerprints import fingerprint
from curvbench.core.limits import require_count
from curvbench.datasets.reader import Dataset
from curvbench.datasets.schema import Split, default_split, with_validation
from curvbench.datasets.shapes import Domain
from curvbench.generators.core_suite.recipe import (
    BLOB_VERTICES,
    BLOBS,
    RESOLUTIONS,
    SPHERE,
    SPREAD,
    CoreRecipe,
)
from curvbench.generators.polyhedra import Polyhedron, bunny_polyhedron, load_polyhedron
from curvbench.generators.stored import Key, seeded
from curvbench.manifolds.families.blobs import Blob
from curvbench.manifolds.mesh import Mesh
from curvbench.manifolds.surfaces import SURFACES
from curvbench.manifolds.triangulations import icosphere

BLOCK = 8  # trajectories that share a shape, and are solved together
SHAPE_STREAM, FIELD_STREAM = 0, 1


class Shape(NamedTuple):
    domain: Domain
    blob: Blob | None = None  # the exact surface, unless that is the polyhedron
    file_vertex: Indices | None = None

    @classmethod
    def of(cls, mesh: Mesh, blob: Blob | None = None, file_vertex: Indices | None = None) -> Self:
        domain = Domain(mesh, mesh.vertex_areas, np.zeros(mesh.vertex_count, bool))
        return cls(domain, blob, file_vertex)


@dataclass(frozen=True, eq=False)
class Polyhedra:
    """The user's meshes, for each split. A single mesh serves all three."""

    by_split: Sequence[Sequence[Polyhedron]]

    @classmethod
    def load(cls, path: str | PathLike[str], remesh: int | None, seed: int) -> Self:
        """A folder is split by its train/, validation/ and test/ folders, or else by the seed."""
        from curvbench.importers.folder import find_meshes, importing, split_by_folders

        files, loaded = find_meshes(Path(path)), dict[str, Polyhedron]()
        if len(files) == 1:
            (file,) = files.values()
            return cls([[load_polyhedron(file, remesh, for_waves=False)]] * len(Split))
        if named := split_by_folders(list(files)):
            split = with_validation(np.array([named[name] for name in files]), seed)
        else:
            split = np.random.default_rng(seed).permutation(default_split(len(files)))
        if len(set(split)) < len(Split):
            raise CurvbenchError(
                f"{path} has too few meshes: training, validation and test each need a shape of "
                "their own. Add one, or give a single file, which all three then share."
            )
        for name, file in files.items():
            with importing(name):
                polyhedron = load_polyhedron(file, remesh, for_waves=False, named=name)
            if (twin := loaded.setdefault(polyhedron.fingerprint, polyhedron)) is not polyhedron:
                raise CurvbenchError(f"{name} holds the same mesh as {twin.name}. Remove one.")
        pairs = list(zip(loaded.values(), split, strict=True))
        return cls([[one for one, its in pairs if its == wanted] for wanted in Split])

    @classmethod
    def stored_in(cls, dataset: Dataset) -> Self:
        shapes = (np.unique(dataset.shape_index[dataset.split == split]) for split in Split)
        return cls([[Polyhedron("mesh", dataset.domains[i].mesh) for i in own] for own in shapes])

    def in_own_units(self) -> "Polyhedra":
        kept = {one: replace(one, area=one.original.area) for one in self}
        return Polyhedra([[kept[one] for one in own] for own in self.by_split])

    def __iter__(self) -> Iterator[Polyhedron]:
        return iter(dict.fromkeys(one for own in self.by_split for one in own))

    @property
    def fingerprint(self) -> str:
        return fingerprint([[one.fingerprint for one in own] for own in self.by_split])

    @property
    def trajectories_for_all(self) -> int:
        """So many give each shape a block."""
        shares = np.bincount(default_split(1000)) / 1000
        needed = (
            BLOCK * len(own) / share for own, share in zip(self.by_split, shares, strict=True)
        )
        return math.ceil(max(needed))


class Family:
    """The shapes of a recipe."""

    def __init__(self, recipe: CoreRecipe, given: Polyhedra | None) -> None:
        self.recipe, self.polyhedra = recipe, given
        if recipe.surface and not recipe.has_exact_geometry:
            surface = SURFACES.get(recipe.surface)
            one = surface and Polyhedron(surface.name, surface.mesh(recipe.resolution))
            self.polyhedra = Polyhedra([[one or bunny_polyhedron()]] * len(Split))

    def name_of(self, key: Key) -> Key | Polyhedron:
        """Equal for trajectories that share a shape."""
        block = key.position // BLOCK
        if self.polyhedra is None:
            return Key(key.split, block) if self.recipe.surface == BLOBS else Key(0, 0)
        own = self.polyhedra.by_split[key.split]
        return own[block * len(own) // self._blocks[key.split]]

    def shape(self, name: Key | Polyhedron) -> Shape:
        recipe = self.recipe
        if isinstance(name, Polyhedron):
            return Shape.of(name.mesh, file_vertex=name.file_vertex)
        assert recipe.resolution is not None
        if recipe.surface == SPHERE:
            return Shape.of(icosphere(recipe.resolution), Blob.sphere())
        blob = Blob.draw(rng := seeded(recipe.seed, recipe.task, SHAPE_STREAM, *name))
        count = round(recipe.resolution * rng.uniform(1 - SPREAD, 1 + SPREAD))
        return Shape.of(blob.mesh(rng, count), blob)

    @cached_property
    def _blocks(self) -> Indices:
        return -(-np.bincount(self.recipe.split, minlength=len(Split)) // BLOCK)


def unseen_blob(vertices: int | None) -> Mesh:
    """One shape of the family, which is in no dataset's training split."""
    count = RESOLUTIONS[BLOBS] if vertices is None else vertices
    require_count("--resolution", count, *BLOB_VERTICES)
    rng = seeded(0, None, SHAPE_STREAM, Split.TEST, 0)
    return Blob.draw(rng).mesh(rng, count)
