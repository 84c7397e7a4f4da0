"""`curvbench generate`, as a function."""

import re
from dataclasses import replace
from inspect import signature
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from curvbench.core.errors import CurvbenchError, flag, unknown, warn
from curvbench.core.workers import Workers
from curvbench.datasets.reader import Dataset
from curvbench.datasets.writer import require_vacant
from curvbench.generators.build import Given, build
from curvbench.generators.config import configured
from curvbench.generators.core_suite.recipe import BLOBS, CoreRecipe
from curvbench.generators.core_suite.shapes import Polyhedra
from curvbench.generators.flat.recipe import FLAT, PROBLEMS, FlatRecipe
from curvbench.generators.polyhedra import (
    Polyhedron,
    bunny_polyhedron,
    load_polyhedron,
    scaling_notice,
)
from curvbench.generators.posed.meshes import on_mesh
from curvbench.generators.posed.recipe import CONDITIONS, POSING, PosedRecipe, posed_by
from curvbench.generators.problems.families import HANDLES
from curvbench.generators.problems.recipe import STATEMENTS, SystemRecipe
from curvbench.generators.recipe import Recipe
from curvbench.generators.simulated import refinements_of
from curvbench.generators.stored import StoredRecipe
from curvbench.generators.tasks import task_recipe
from curvbench.pdes import PHYSICS
from curvbench.symbolic.formulas import plain_name

STATED = {*POSING, *STATEMENTS}
OPTIONS = {*signature(Recipe).parameters, *STATED} - {"probe"}
NAME = re.compile(r"\w[\w ./-]{0,79}")


def generate(
    out: str | PathLike[str] | None = None,
    *,
    config: str | PathLike[str] | None = None,
    name: str | None = None,
    task: str | None = None,
    mesh: str | PathLike[str] | None = None,
    remesh: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Dataset:
    """Compute a dataset, write it to disk, and open it.

    Give a `task`, or one of `surface`, `mesh`, `height` and `chart`. `equation` states any system
    of your own: see docs/your-system.md. With a built-in `pde`, any of `initial`, `source`,
    `fixed`, `flux`, `convection` and `steady` poses a problem: see docs/your-problem.md. Both keep
    the mesh file's units.

    The surface "flat" takes only `pde`, `pde_args`, `resolution`, `trajectories`, `seed` and
    `dtype`. The equations of the core suite take no formulas.

    Args:
        out: The path of the new dataset, such as "heat.zarr".
        config: A TOML file that holds any of these options. A keyword wins over it.
        name: The dataset's name in results and tables, before the start of its fingerprint.
        task: The name of a task, such as "wrinkle/heat". A task is frozen, so it takes no option
            that would change its data.
        mesh: A mesh file. For the equations of the core suite, it may be a folder of them.
        remesh: Resample `mesh` to about this many evenly spaced vertices.
        workers: The number of processes to use on this machine. By default there is one for each
            usable core, as far as the memory allows.
        scheduler: The address of a Dask scheduler, to use in place of `workers`.
        overwrite: Whether to replace a dataset that is already at `out`.
        **options: The other flags of `curvbench generate`: `surface`, `height`, `chart`, `domain`,
            `resolution`, `keep_units`, `equation`, `given`, `pde`, `pde_args`, `conductivity`,
            `reaction`, `solution`, `coefficient`, `initial`, `source`, `fixed`, `flux`,
            `convection`, `steady`, `params`, `unforced`, `balance`, `refinements`, `trajectories`,
            `steps`, `dt`, `seed` and `dtype`. `pde_args` is a dictionary such as `{"p": 4}`, and
            `params` is one such as `{"k": (0.5, 2)}`. A flag that may be repeated takes a text, or
            a list of texts.

    Returns:
        The new `Dataset`.
    """
    if config is not None:
        named = {"out": out, "name": name, "task": task, "mesh": mesh, "remesh": remesh}
        named |= {"workers": workers, "scheduler": scheduler, "overwrite": overwrite or None}
        given = {key: x for key, x in (named | options).items() if x is not None}
        return generate(**configured(config, given))
    if out is None:
        raise CurvbenchError("Give --out, the path of the new dataset.")
    if name is not None and not NAME.fullmatch(str(name)):
        raise CurvbenchError(
            f"--name takes up to 80 letters, digits, spaces and any of _ - . /, not {name!r}."
        )
    out, team = Path(out), Workers(workers, scheduler)
    for key in options.keys() - OPTIONS:
        raise unknown("option", key, sorted(OPTIONS), listed=len(OPTIONS))
    is_system = bool(options.get("equation"))
    options = {key: _plain(key, x, is_system) for key, x in options.items() if x is not None}
    options = {key: x for key, x in options.items() if key not in STATED or x not in (False, [])}
    if remesh is not None and mesh is None:
        raise CurvbenchError("--remesh goes with --mesh. Symbolic surfaces take --resolution.")
    polyhedron: Given = None
    recipe: StoredRecipe
    if task is not None:
        if others := [*options, *["mesh"] * bool(mesh), *["name"] * bool(name)]:
            raise CurvbenchError(
                f"A task is frozen, so --task takes no {flag(others[0])}. To vary it, give "
                "--surface and --pde instead."
            )
        recipe = task_recipe(task)
    elif is_system:
        recipe = SystemRecipe.of(**options, **({} if mesh is None else {"mesh": ""}))
        if mesh is not None:
            require_vacant(out, overwrite)
            polyhedron = meshes = Polyhedra.load(mesh, remesh, recipe.seed).in_own_units()
            count = max(recipe.trajectories, meshes.trajectories_for_all * _is_folder(mesh))
            count = options.get("trajectories", count)
            recipe = replace(recipe, mesh=meshes.fingerprint, trajectories=count)
    elif "given" in options or options.get("surface") == HANDLES:
        raise CurvbenchError("--given and --surface handles go with --equation.")
    elif posed_by(options) and mesh is None:
        recipe = PosedRecipe.of(**options)
    elif posed_by(options):
        assert mesh is not None
        posed = PosedRecipe.of(mesh="", **options)
        require_vacant(out, overwrite)
        recipe, polyhedron = on_mesh(posed, mesh, remesh)
    elif options.get("surface") == FLAT and mesh is None:
        del options["surface"]
        recipe = FlatRecipe.of(**options)
    elif options.get("pde") in PHYSICS or options.get("surface") == BLOBS or _is_folder(mesh):
        recipe = CoreRecipe.of(**options, **({} if mesh is None else {"mesh": ""}))
        if mesh is not None:
            require_vacant(out, overwrite)
            polyhedron = meshes = Polyhedra.load(mesh, remesh, recipe.seed)
            enough = max(recipe.trajectories, meshes.trajectories_for_all)
            count = options.get("trajectories", enough)
            recipe = replace(recipe, mesh=meshes.fingerprint, trajectories=count)
    elif options.get("pde") in PROBLEMS:
        raise CurvbenchError(
            f"--pde {options['pde']} goes with --surface flat, and with no --mesh or other surface."
        )
    elif mesh is not None:
        Recipe(mesh="", **options)  # A mistake in the options shows before a long load.
        require_vacant(out, overwrite)
        polyhedron = load_polyhedron(mesh, remesh)
        recipe = Recipe(mesh=polyhedron.fingerprint, **options)
        _warn_of_units(recipe, polyhedron)
    else:
        recipe = Recipe(**options)
    if isinstance(recipe, Recipe) and recipe.refinements:
        assert not isinstance(polyhedron, Polyhedra)
        recipe = _without_default_refinements(recipe, polyhedron)
    return build(out, recipe, polyhedron, workers=team, overwrite=overwrite, name=name)


def _is_folder(mesh: str | PathLike[str] | None) -> bool:
    return mesh is not None and Path(mesh).is_dir()


def _warn_of_units(recipe: Recipe, polyhedron: Polyhedron) -> None:
    """Only a number of the user's own can be meant in the file's units."""
    numbers = [*recipe.formulas, *(["dt"] if recipe.dt else [])]
    numbers += ["pde_args"] if "diffusivity" in recipe.pde_args else []
    if numbers and not recipe.keep_units and (notice := scaling_notice(polyhedron.scale)):
        warn(f"{flag(numbers[0])} is not read in the units of the mesh's file. {notice}")


def _without_default_refinements(recipe: Recipe, polyhedron: Polyhedron | None) -> Recipe:
    """That default depends on the mesh, which a recipe's fingerprint does not see."""
    surface = recipe.symbolic_surface
    mesh = surface.mesh(recipe.resolution) if surface else (polyhedron or bunny_polyhedron()).mesh
    return (
        replace(recipe, refinements=None) if recipe.refinements == refinements_of(mesh) else recipe
    )


def _plain(name: str, value: Any, is_system: bool) -> Any:
    """The value as JSON holds it, so that 2, 2.0 and numpy's 2 make the same recipe."""
    try:
        if name == "params":
            ends = {plain_name(k): (x, x) if isinstance(x, Real) else x for k, x in value.items()}
            ranges = {k: (float(low), float(high)) for k, (low, high) in ends.items()}
            if len(ranges) < len(value):
                raise CurvbenchError(
                    f"--param gives one name in two spellings: {', '.join(value)}."
                )
            return ranges
        if name == "pde_args":
            return {key: float(number) for key, number in value.items()}
        if name in ("dt", "balance"):
            return float(value)
    except (TypeError, ValueError, AttributeError):
        raise CurvbenchError(f"{name} must hold numbers, which {value!r} does not.") from None
    if name in ("initial", "solution") and not is_system and isinstance(value, list | tuple):
        if len(value) > 1:
            raise CurvbenchError(f"Several fields, each with its {flag(name)}, need --equation.")
        return _plain(name, value[0], False) if value else []
    if name in (STATEMENTS if is_system else (*CONDITIONS, "equation", "given")):
        value = [value] if isinstance(value, str) else value
        if not isinstance(value, list | tuple) or not all(isinstance(x, str) for x in value):
            raise CurvbenchError(
                f'{name} takes a text like "rim 1: 400", or a list, not {value!r}.'
            )
        return list(value)
    if name in ("initial", "source") and not isinstance(value, str):
        raise CurvbenchError(f"{name} takes one formula in x, y and z, as text, or a number.")
    return value.item() if isinstance(value, np.generic) else value
