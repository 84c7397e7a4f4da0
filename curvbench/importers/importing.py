"""Writes a benchmark's published files as a dataset."""

from os import PathLike
from pathlib import Path

import numpy as np

from curvbench.core.errors import lookup
from curvbench.core.fingerprints import fingerprint
from curvbench.datasets.fields import Field
from curvbench.datasets.reader import Dataset
from curvbench.datasets.schema import Header, Split
from curvbench.datasets.source import InMemory
from curvbench.datasets.writer import require_vacant, write_dataset
from curvbench.importers.download import Download
from curvbench.importers.layouts import LAYOUTS, FlatContents

IMPORTER_VERSION = 1


def import_dataset(
    name: str, folder: str | PathLike[str], out: str | PathLike[str], *, overwrite: bool = False
) -> Dataset:
    """Convert the published files of a flat benchmark into a dataset.

    The subsampling and the test split are those of the literature. The last tenth of its training
    samples become the validation split. For the files, see docs/flat.md.

    Args:
        name: One of "elasticity", "plasticity", "airfoil", "pipe", "navier-stokes", "darcy" and
            "darcy-small".
        folder: The unpacked download. The files may lie up to four folders below it.
        out: The path of the new dataset.
        overwrite: Whether to replace a dataset that is already at `out`.

    Returns:
        The new `Dataset`.
    """
    layout = lookup("benchmark", name, LAYOUTS)
    require_vacant(Path(out), overwrite)
    files = [Download.find(Path(folder), file, layout.address) for file in layout.files]
    contents = layout.load(layout, *files)
    fields = contents.inputs | contents.targets
    values = {Field(key, moves=x.ndim > 1 + len(layout.points)): x for key, x in fields.items()}
    validation = len(layout.train) // 10
    split = np.repeat(list(Split), [len(layout.train) - validation, validation, len(layout.test)])
    source = InMemory(_header(name, contents), contents.domains, values, contents.times, split)
    write_dataset(Path(out), source, overwrite=overwrite)
    return Dataset(out)


def _header(name: str, contents: FlatContents) -> Header:
    recipe = {"imported": name, "version": IMPORTER_VERSION}
    identity = fingerprint(recipe, *(contents.inputs | contents.targets).values())
    grid_shape = contents.domains[0].grid_shape
    return Header(
        name=f"imported/{name}@{identity[:6]}",
        fingerprint=identity,
        recipe=recipe,
        inputs=list(contents.inputs),
        targets=list(contents.targets),
        grid_shape=list(grid_shape) if grid_shape else None,
        protocol="flat",
        note=LAYOUTS[name].note,
        **contents.header,
    )
