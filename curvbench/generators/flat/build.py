"""From a flat recipe to a dataset on disk."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from curvbench.core import limits
from curvbench.core.arrays import Floats
from curvbench.core.errors import warn
from curvbench.core.progress import progress
from curvbench.core.workers import Workers
from curvbench.datasets.schema import MOVING, STATIC, Header, Split
from curvbench.datasets.writer import FieldWriter, create_dataset, require_vacant
from curvbench.generators.build import ALONE, trajectory_keys
from curvbench.generators.flat.recipe import FLAT, FlatRecipe

TRAJECTORIES_PER_CHUNK = 16
ERROR_SAMPLES = 4  # the first training trajectories, solved again more finely
WORRYING_ERROR = 0.02


def build_flat(
    out: Path, recipe: FlatRecipe, *, workers: Workers = ALONE, overwrite: bool = False
) -> None:
    require_vacant(out, overwrite)
    problem, split = recipe.problem, recipe.split
    fields = dict.fromkeys([*problem.inputs, "u"], MOVING if problem.window else STATIC)
    values = len(fields) * len(split) * recipe.frames * recipe.vertex_count()
    limits.require_disk(out, values * np.dtype(recipe.dtype).itemsize)
    with threadpool_limits(1):
        error = estimate_error(recipe)
        domains = problem.domains(random_streams(recipe, range(len(split))))
    if error > WORRYING_ERROR:  # before the long part, so that the user can stop it
        warn(f"The solve is under-resolved: its estimated error is {error:.1%}. {problem.remedy}")
    header = Header(
        name=f"{FLAT}/{recipe.pde}" + ("" if recipe.task else f"@{recipe.fingerprint[:6]}"),
        fingerprint=recipe.fingerprint,
        recipe=recipe.to_attributes(),
        inputs=list(problem.inputs),
        targets=["u"],
        window=problem.window,
        order=1 if problem.window else 0,
        dt=problem.times[1] - problem.times[0] if problem.window else None,
        equation=None,
        truth="numerical",
        estimated_error={"state": error},
        grid_shape=list(domains[0].grid_shape or ()) or None,
        periodic=problem.periodic,
        protocol="flat",
        rollout=bool(problem.window),
        note=problem.note.format(**recipe.settings),
    )
    with (
        create_dataset(
            out,
            header,
            domains,
            fields=fields,
            times=np.array(problem.times),
            split=split,
            dtype=recipe.dtype,
            most_per_chunk=TRAJECTORIES_PER_CHUNK,
            overwrite=overwrite,
        ) as writer,
        progress("Generating", len(split)) as advance,
    ):
        for count in workers.run(partial(_write_chunk, recipe, writer), writer.chunks):
            advance(count)


def random_streams(recipe: FlatRecipe, rows: Iterable[int]) -> Iterator[np.random.Generator]:
    return map(recipe.random_stream, trajectory_keys(recipe.split, rows))


def trajectories(
    recipe: FlatRecipe, rows: Iterable[int], *, finer: bool = False
) -> dict[str, Floats]:
    """The fields of these rows, each (trajectory, [time,] vertex)."""
    with threadpool_limits(1):  # Threads would reorder sums, and so change the last bits.
        samples = [recipe.problem.sample(rng, finer=finer) for rng in random_streams(recipe, rows)]
    return {name: np.stack([sample[name] for sample in samples]) for name in samples[0]}


def estimate_error(recipe: FlatRecipe) -> float:
    """The target frames' mean relative L2 distance from a finer solve."""
    rows = np.flatnonzero(recipe.split == Split.TRAIN)[:ERROR_SAMPLES].tolist()
    ours, finer = (
        trajectories(recipe, rows, finer=finer)["u"][:, recipe.problem.window :]
        for finer in (False, True)
    )
    errors = [np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(ours, finer, strict=True)]
    return float(np.mean(errors))


def _write_chunk(recipe: FlatRecipe, writer: FieldWriter, chunk: range) -> int:
    writer.write(chunk, trajectories(recipe, chunk))
    return len(chunk)
