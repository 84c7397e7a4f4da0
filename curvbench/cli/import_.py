from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from curvbench.cli import options as shared
from curvbench.cli.options import option
from curvbench.core.errors import CurvbenchError

NAMES = (
    "meshes, for your own results; plaid, for a dataset in PLAID's CGNS layout; or a flat "
    "benchmark: elasticity, plasticity, airfoil, pipe, navier-stokes, darcy or darcy-small."
)
Texts = list[str] | None
FOR_RESULTS = "inputs", "targets", "record", "directions", "seed", "dt", "order"
OPTIONS = {"meshes": (*FOR_RESULTS, "only", "table"), "plaid": (*FOR_RESULTS, "problem")}


def import_dataset(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help=NAMES)],
    folder: Annotated[Path, typer.Argument(help="Your results, or the unpacked download.")],
    out: Annotated[Path | None, option("Where to write the zarr dataset.")] = None,
    inputs: Annotated[Texts, option("Fields that a model gets besides the shape: A,B.")] = None,
    targets: Annotated[Texts, option("Fields to predict. Omit it to list the fields.")] = None,
    only: Annotated[Texts, option('Take only such files: "boundary_*.vtp". Repeatable.')] = None,
    table: Annotated[Texts, option("A CSV file of each run's numbers. Repeatable.")] = None,
    record: Annotated[Texts, option('A number: "drag = integral(p*nx)". Repeatable.')] = None,
    directions: Annotated[Texts, option("Input vectors whose sign means nothing: A,B.")] = None,
    problem: Annotated[str | None, option("Which of PLAID's problem definitions.")] = None,
    seed: Annotated[int, option("The seed of the split, where folders do not give it.")] = 0,
    dt: Annotated[float | None, option("The time step, in place of a series' own.")] = None,
    order: Annotated[int | None, option("Frames of a series that a model gets: 1 or 2.")] = None,
    overwrite: shared.Overwrite = False,
) -> None:
    """Write a dataset from mesh files with fields, or from another benchmark's published files."""
    import curvbench

    typed = shared.given(context)
    options = {key: typed[key] for own in OPTIONS.values() for key in own if key in typed}
    for key in (key for key in options if key not in OPTIONS.get(name, ())):
        owners = " and ".join(kind for kind, own in OPTIONS.items() if key in own)
        raise CurvbenchError(f"--{key} is only for {owners}.")
    if name == "meshes" and not targets:
        _print_fields(folder, only or (), [Path(path).expanduser() for path in table or ()])
        return
    if out is None:
        raise typer.BadParameter("Say where to write the dataset.", param_hint="--out")
    if name in OPTIONS:
        dataset = getattr(curvbench, f"import_{name}")(folder, out, **options, overwrite=overwrite)
    else:
        dataset = curvbench.import_dataset(name, folder, out, overwrite=overwrite)
    train, validation, test = ((dataset.split == split).sum() for split in range(3))
    counts = dataset.domains.vertex_counts
    sizes = " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))
    print(
        f"Wrote {out}: {dataset.header.name}, {train:,} training, {validation:,} validation and "
        f"{test:,} test trajectories on {sizes} vertices. {dataset.header.note or ''}".rstrip()
    )


def _print_fields(folder: Path, only: Sequence[str], tables: Sequence[Path]) -> None:
    from curvbench.importers.meshes import list_fields

    total, found = list_fields(folder, only, tables)
    rows = [("Field", "Place", "Kind", "Files")]
    rows += [(*field, f"{count:,} of {total:,}") for field, count in sorted(found.items())]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows if found else []:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    print("Choose with --inputs and --targets." if found else f"{folder} holds no fields.")
