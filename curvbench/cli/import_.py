from pathlib import Path
from typing import Annotated

import typer

from curvbench.cli import options as shared
from curvbench.cli.options import option
from curvbench.core.errors import CurvbenchError

NAMES = (
    "meshes, for your own results; or a flat benchmark: elasticity, plasticity, airfoil, pipe, "
    "navier-stokes, darcy or darcy-small."
)
Fields = list[str] | None


def import_dataset(
    name: Annotated[str, typer.Argument(help=NAMES)],
    folder: Annotated[Path, typer.Argument(help="Your results, or the unpacked download.")],
    out: Annotated[Path | None, option("Where to write the zarr dataset.")] = None,
    inputs: Annotated[Fields, option("Fields that a model gets besides the shape: A,B.")] = None,
    targets: Annotated[Fields, option("Fields to predict. Omit it to list the fields.")] = None,
    seed: Annotated[int, option("The seed of the split, where folders do not give it.")] = 0,
    dt: Annotated[float | None, option("The time step, in place of a series' own.")] = None,
    order: Annotated[int | None, option("Frames of a series that a model gets: 1 or 2.")] = None,
    overwrite: shared.Overwrite = False,
) -> None:
    """Write a dataset from mesh files with fields, or from a flat benchmark's published files."""
    import curvbench

    if name != "meshes" and (inputs or targets or seed or order or dt is not None):
        raise CurvbenchError("--inputs, --targets, --seed, --dt and --order are only for meshes.")
    if name == "meshes" and not targets:
        _print_fields(folder)
        return
    if out is None:
        raise typer.BadParameter("Say where to write the dataset.", param_hint="--out")
    if name == "meshes":
        dataset = curvbench.import_meshes(
            folder,
            out,
            inputs=shared.items(inputs),
            targets=shared.items(targets),
            seed=seed,
            dt=dt,
            order=order,
            overwrite=overwrite,
        )
    else:
        dataset = curvbench.import_dataset(name, folder, out, overwrite=overwrite)
    train, validation, test = ((dataset.split == split).sum() for split in range(3))
    counts = dataset.domains.vertex_counts
    sizes = " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))
    print(
        f"Wrote {out}: {dataset.header.name}, {train:,} training, {validation:,} validation and "
        f"{test:,} test trajectories on {sizes} vertices. {dataset.header.note or ''}".rstrip()
    )


def _print_fields(folder: Path) -> None:
    from curvbench.importers.meshes import list_fields

    total, found = list_fields(folder)
    rows = [("Field", "Place", "Kind", "Files")]
    rows += [(*field, f"{count:,} of {total:,}") for field, count in sorted(found.items())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows if found else []:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    print("Choose with --inputs and --targets." if found else f"{folder} holds no fields.")
