"""A folder of simulation results as a dataset: a file is a sample, and a series a trajectory."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from curvbench.core import limits
from curvbench.core.arguments import File
from curvbench.core.errors import CurvbenchError
from curvbench.core.progress import progress
from curvbench.datasets.integrals import Integral
from curvbench.datasets.reader import Dataset
from curvbench.datasets.schema import Split
from curvbench.datasets.writer import require_vacant
from curvbench.importers.folder import find_samples, importing
from curvbench.importers.results import Choice, Results
from curvbench.importers.split_names import split_by_folders, split_by_words
from curvbench.importers.table import SampleTable
from curvbench.manifolds.files import Frame, read_frames
from curvbench.manifolds.files.fields import differ
from curvbench.manifolds.files.polygons import FileField
from curvbench.manifolds.files.scanning import collected_warnings
from curvbench.symbolic.formulas import names_in

SPLIT_COLUMN = "split"


def import_meshes(
    folder: File,
    out: File,
    *,
    inputs: Sequence[str] = (),
    targets: Sequence[str],
    only: Sequence[str] = (),
    table: File | Sequence[File] = (),
    record: Sequence[str] = (),
    directions: Sequence[str] = (),
    seed: int = 0,
    dt: float | None = None,
    order: int | None = None,
    overwrite: bool = False,
) -> Dataset:
    """Convert a folder of simulation results into a dataset.

    The files are read one at a time, and nothing is rescaled. For the formats and the kinds of
    field, see docs/your-results.md.

    Args:
        folder: A folder of mesh files that hold fields, or one such file.
        out: The path of the new dataset.
        inputs: The names of the fields that a model is given. It always gets the shape too.
        targets: The names of the fields that a model must predict.
        only: A pattern for the names of the files to take, such as "boundary_*.vtp", or several.
        table: A CSV file with a row for each run, or several. Its columns are the run's numbers.
        record: An integral over each surface, such as "drag = integral(p*nx)", or several.
        directions: Those vectors among `inputs` whose sign means nothing, such as fibres.
        seed: The seed of the split, where the names of subfolders do not decide it.
        dt: The time step, in place of the one that a series states.
        order: The number of frames of a series that a model is given: 1, or 2 for waves.
        overwrite: Whether to replace a dataset that is already at `out`.

    Returns:
        The new `Dataset`.
    """
    limits.require_count("--seed", seed, 0, limits.MAX_SEED)
    require_vacant(Path(out), overwrite)
    choice = Choice(*map(several, (inputs, targets, directions, record)))
    files = find_samples(Path(folder), several(only))
    tables = [SampleTable(Path(path), list(files)) for path in several(table)]
    asked = {
        x.strip() for text in (*choice.inputs, *choice.targets) for x in (text, *text.split(","))
    }
    asked.update(*(names_in(Integral.read(text).formula) for text in choice.record))
    readers = {name: partial(_frames, path, name, tables, asked) for name, path in files.items()}
    splits = _splits(list(files), tables)
    name = f"meshes/{Path(folder).resolve().stem}"
    return Results(readers, choice).write(
        out, splits, dt=dt, order=order, seed=seed, name=name, overwrite=overwrite
    )


def list_fields(
    folder: File, only: Sequence[str] = (), table: Sequence[File] = ()
) -> tuple[int, Counter[tuple[str, str, str]]]:
    """The number of samples, and in how many of them each (name, place, kind) occurs."""
    files, found = find_samples(Path(folder), only), Counter[tuple[str, str, str]]()
    tables = [SampleTable(Path(path), list(files)) for path in table]
    with progress("Reading", len(files)) as advance:
        for name, path in files.items():
            with importing(name), collected_warnings():
                fields = next(_frames(path, name, tables, ())).polygons.fields
            found.update((key, field.place, field.kind) for key, field in fields.items())
            advance()
    return len(files), found


def several(given: Any) -> list[Any]:
    """One text or path stands for a list of it."""
    return [given] if isinstance(given, str | PathLike) else list(given or ())


def _frames(
    path: Path, sample: str, tables: Sequence[SampleTable], asked: Collection[str]
) -> Iterator[Frame]:
    """With the sample's numbers from the tables, under the spelling in which they are `asked`."""
    for frame in read_frames(path):
        own = frame.polygons.fields
        fields, unreadable = dict(own), dict(frame.polygons.unreadable)
        for table in tables:
            columns = {column: column for column in table.columns if column}
            columns |= {x: column for x in asked if x not in own and (column := table.column(x))}
            for name, column in columns.items():
                try:
                    number = np.array([[table.number(sample, column)]])
                except CurvbenchError as error:
                    unreadable[name] = str(error)
                    continue
                other = fields.setdefault(name, FileField("number", number))
                if other.kind != "number" or differ(other.values, number):
                    unreadable[name] = f"{table.name} gives another value by that name"
        fields = {name: field for name, field in fields.items() if name not in unreadable}
        yield replace(frame, polygons=replace(frame.polygons, fields=fields, unreadable=unreadable))


def _splits(samples: Sequence[str], tables: Sequence[SampleTable]) -> dict[str, Split]:
    """From a table's column, or else from the folders. Both must agree."""
    splits = split_by_folders(samples)
    for table in tables:
        if column := table.column(SPLIT_COLUMN):
            stated = split_by_words({name: table.rows[name][column] for name in samples})
            for name in (name for name in splits if splits[name] != stated[name]):
                raise CurvbenchError(f"{table.name} puts {name} in another split than its folder.")
            splits = stated
    return splits
