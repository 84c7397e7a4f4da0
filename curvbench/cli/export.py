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
    resolution: shared.Resolution = None,
    mesh: Annotated[Path | None, option("A mesh file to export for.")] = None,
    remesh: shared.Remesh = None,
    keep_units: shared.KeepUnits = False,
    fixed: shared.Fixed = None,
    model: shared.RunModel = None,
    data: shared.RunData = None,
    overwrite: shared.Overwrite = False,
) -> None:
    """Write one step of a saved network, on one mesh, to a file that runs without curvbench.

    The file is compared with the model on new inputs, and is not written if they differ.
    """
    options = dict(locals())

    import curvbench

    curvbench.export(**options)
    print(f"Wrote {out}. On new inputs it agrees with the model.")
