from pathlib import Path
from typing import Annotated

import typer

from curvbench.cli import options as shared
from curvbench.cli.options import option

NAMES = "elasticity, plasticity, airfoil, pipe, navier-stokes, darcy or darcy-small."


def import_dataset(
    name: Annotated[str, typer.Argument(help=NAMES)],
    folder: Annotated[Path, typer.Argument(help="Where the download is unpacked.")],
    out: Annotated[Path, option("Where to write the zarr dataset.")],
    overwrite: shared.Overwrite = False,
) -> None:
    """Write a dataset from a flat benchmark's published files."""
    import curvbench

    dataset = curvbench.import_dataset(name, folder, out, overwrite=overwrite)
    train, validation, test = ((dataset.split == split).sum() for split in range(3))
    print(
        f"Wrote {out}: {dataset.header.name}, {train:,} training, {validation:,} validation and "
        f"{test:,} test trajectories on {dataset.arrays['dirichlet'].size:,} vertices. "
        f"{dataset.header.note}"
    )
