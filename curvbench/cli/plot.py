from pathlib import Path
from typing import Annotated

import typer

from curvbench.cli.options import Overwrite, Remeshed, option


def plot(
    data: Annotated[str, typer.Argument(help="A dataset, or a task's name.")],
    out: Annotated[
        Path, option("A picture (.png, .pdf, .svg), an animation (.gif), or .vtu or .pvd.")
    ] = Path("plot.png"),
    field: Annotated[
        str | None, option("The field to draw, such as u, f or a. Default: the solution.")
    ] = None,
    trajectory: Annotated[
        int | None, option("Its index. Default: the first of the test split.")
    ] = None,
    frame: Annotated[int, option("The frame for a single picture. -1 is the last.")] = -1,
    run: Annotated[
        list[Path] | None, option("A result or a folder of them, to draw by the truth. Repeatable.")
    ] = None,
    models: Annotated[
        list[str] | None, option("Only these of the runs, in this order: a,b.")
    ] = None,
    model: Annotated[
        list[str] | None, option("With --run, the code of a model of your own. Repeatable.")
    ] = None,
    show: Annotated[list[str] | None, option("A row for each of value, change and error.")] = None,
    view: Annotated[str | None, option("The camera's ELEVATION,AZIMUTH in degrees.")] = None,
    predictions: Annotated[
        Path | None, option("A .npy or .npz file of predictions to draw.")
    ] = None,
    rollout: Annotated[bool, option("Step --run on its own predictions.", "--rollout")] = False,
    remeshed: Remeshed = False,
    overwrite: Overwrite = False,
) -> None:
    """Draw a field, or models beside the truth, on the surface. Vectors become arrows."""
    options = dict(locals())

    import curvbench

    print(f"Wrote {curvbench.plot(**options)}")
