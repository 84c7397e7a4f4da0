from pathlib import Path
from typing import Annotated

import typer

from curvbench.cli import options as shared
from curvbench.cli.options import option


def export(
    run: Annotated[Path, typer.Argument(help="A result's .json file, or a folder of its seeds.")],
    out: Annotated[Path, option("An .onnx file, or a .pt2 file for torch.export.load.")],
    surface: Annotated[
        str | None, option("A built-in surface to export for. Default: the run's own.")
    ] = None,
    resolution: Annotated[int | None, option("The resolution of --surface.")] = None,
    mesh: Annotated[Path | None, option("A mesh file to export for.")] = None,
    remesh: shared.Remesh = None,
    keep_units: Annotated[
        bool, option("Never scale --mesh to the run's area.", "--keep-units")
    ] = False,
    fixed: Annotated[
        str | None, option('The prescribed vertices: rims, none, or as in "z < 0.1".')
    ] = None,
    model: Annotated[str | None, option("The run's model, if your own or one of several.")] = None,
    data: Annotated[Path | None, option("The dataset of a run that lacks its .zip file.")] = None,
    overwrite: shared.Overwrite = False,
) -> None:
    """Write one step of a saved network, on one mesh, to a file that runs without curvbench.

    The file is compared with the model on new inputs, and is not written if they differ.
    """
    options = dict(locals())

    import curvbench

    curvbench.export(**options)
    print(f"Wrote {out}. On new inputs it agrees with the model.")
