"""What each benchmark's files hold, and which of it the literature uses."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from curvbench.core.arrays import Floats, Indices
from curvbench.datasets.planar import cloud_domains, grid_domains, grid_points
from curvbench.datasets.shapes import Domain
from curvbench.importers.download import Download

FNO = "https://drive.google.com/drive/folders/1UnbQh2WWc6knEHbLn-ZaXrKUZhp7pjt-"
GEO_FNO = "https://drive.google.com/drive/folders/1YBuaoTdOSr_qzaow-G-iwvbUI7fiUzu8"
NEURALOPERATOR = (
    "https://github.com/neuraloperator/neuraloperator/tree/93d3f06/neuralop/data/datasets/data"
)


@dataclass(frozen=True)
class FlatContents:
    """Fields are (sample, [time,] point) or (sample, [time,] i, j), training samples first."""

    domains: list[Domain]
    inputs: dict[str, Floats]
    targets: dict[str, Floats]
    times: Floats = field(default_factory=lambda: np.zeros(1))
    header: dict[str, Any] = field(default_factory=dict)  # where it is not a steady problem's


@dataclass(frozen=True, kw_only=True)
class Layout:
    load: Callable[..., FlatContents]  # of this layout, and a Download for each of `files`
    files: tuple[str, ...]
    address: str
    points: tuple[int, ...]  # the shape of a field in the files
    samples: int  # in a file
    train: range
    test: range
    note: str = "Imported from files with the published names and shapes."

    @property
    def rows(self) -> Indices:
        """Where one file holds both splits."""
        return np.array([*self.train, *self.test])


def _elasticity(layout: Layout, xy: Download, stress: Download) -> FlatContents:
    points = xy.read((*layout.points, 2, layout.samples), {2: layout.rows}).transpose(2, 0, 1)
    u = stress.read((*layout.points, layout.samples), {1: layout.rows}).T
    return FlatContents(cloud_domains(points), {"x": points[..., 0], "y": points[..., 1]}, {"u": u})


def _plasticity(layout: Layout, file: Download) -> FlatContents:
    (length, height), times = layout.points, np.linspace(0, 1, 20)
    die = file.read((layout.samples, length), {0: layout.rows}, "input")
    output = file.read((layout.samples, length, height, len(times), 4), {0: layout.rows}, "output")
    channels = output.transpose(4, 0, 3, 1, 2)
    names = ["deformed_x", "deformed_y", "displacement_x", "displacement_y"]
    return FlatContents(
        _grid(np.arange(length) / 2, np.arange(height) / 2),
        {
            "die": np.broadcast_to(die[..., None], (*die.shape, height)),
            "t": np.broadcast_to(times[:, None, None].astype(np.float32), channels[0].shape),
        },
        dict(zip(names, channels, strict=True)),
        times,
        {"parts": {"displacement": names[2:]}},
    )


def _airfoil(layout: Layout, *files: Download) -> FlatContents:
    """The Mach number, of density, two velocities, pressure and Mach number."""
    return _flow(layout, *files, channel=4, channels=5)


def _pipe(layout: Layout, *files: Download) -> FlatContents:
    """The velocity along the pipe, of two velocities and pressure."""
    return _flow(layout, *files, channel=0, channels=3)


def _flow(layout: Layout, *files: Download, channel: int, channels: int) -> FlatContents:
    x, y = (file.read((layout.samples, *layout.points), {0: layout.rows}) for file in files[:2])
    shape = (layout.samples, channels, *layout.points)
    u = files[2].read(shape, {0: layout.rows, 1: np.array([channel])})[:, 0]
    return FlatContents(grid_domains(np.stack([x, y], axis=-1)), {"x": x, "y": y}, {"u": u})


def _navier_stokes(layout: Layout, file: Download) -> FlatContents:
    times = np.arange(1.0, 21)
    u = file.read((layout.samples, *layout.points, len(times)), {0: layout.rows}, "u")
    fields = {"u": np.moveaxis(u, -1, 1)}
    header = {"window": 10, "order": 1, "dt": 1.0, "rollout": True, "periodic": True}
    return FlatContents(
        _grid(*(np.arange(n) / n for n in layout.points)), fields, fields, times, header
    )


def _darcy(layout: Layout, train: Download, test: Download) -> FlatContents:
    i, j = (np.arange(0, n, 5) for n in layout.points)
    shape = (layout.samples, *layout.points)
    splits = [(train, np.array(layout.train)), (test, np.array(layout.test))]
    a, u = (
        np.concatenate([file.read(shape, {0: rows, 1: i, 2: j}, key) for file, rows in splits])
        for key in ("coeff", "sol")
    )
    return FlatContents(_grid(i / i[-1], j / j[-1]), {"a": a}, {"u": u})


def _darcy_small(layout: Layout, train: Download, test: Download) -> FlatContents:
    splits = [(train, len(layout.train)), (test, len(layout.test))]
    a, u = (
        np.concatenate([file.read((count, *layout.points), {}, key) for file, count in splits])
        for key in ("x", "y")
    )
    # The first row and column lie on the boundary, and the last stop a step short of it.
    return FlatContents(_grid(*(np.arange(n) / n for n in layout.points)), {"a": a}, {"u": u})


def _grid(x: Floats, y: Floats) -> list[Domain]:
    return grid_domains(grid_points(x, y)[None])


LAYOUTS = {
    "elasticity": Layout(
        load=_elasticity,
        files=("Random_UnitCell_XY_10.npy", "Random_UnitCell_sigma_10.npy"),
        address=GEO_FNO,
        points=(972,),
        samples=2000,
        train=range(1000),
        test=range(1800, 2000),
    ),
    "plasticity": Layout(
        load=_plasticity,
        files=("plas_N987_T20.mat",),
        address=GEO_FNO,
        points=(101, 31),
        samples=987,
        train=range(900),
        test=range(907, 987),
    ),
    "airfoil": Layout(
        load=_airfoil,
        files=("NACA_Cylinder_X.npy", "NACA_Cylinder_Y.npy", "NACA_Cylinder_Q.npy"),
        address=GEO_FNO,
        points=(221, 51),
        samples=2490,
        train=range(1000),
        test=range(1000, 1200),
    ),
    "pipe": Layout(
        load=_pipe,
        files=("Pipe_X.npy", "Pipe_Y.npy", "Pipe_Q.npy"),
        address=GEO_FNO,
        points=(129, 129),
        samples=2310,
        train=range(1000),
        test=range(1000, 1200),
    ),
    "navier-stokes": Layout(
        load=_navier_stokes,
        files=("NavierStokes_V1e-5_N1200_T20.mat",),
        address=FNO,
        points=(64, 64),
        samples=1200,
        train=range(1000),
        test=range(1000, 1200),
    ),
    "darcy": Layout(
        load=_darcy,
        files=("piececonst_r421_N1024_smooth1.mat", "piececonst_r421_N1024_smooth2.mat"),
        address=FNO,
        points=(421, 421),
        samples=1024,
        train=range(1000),
        test=range(200),
    ),
    "darcy-small": Layout(
        load=_darcy_small,
        files=("darcy_train_16.pt", "darcy_test_16.pt"),
        address=NEURALOPERATOR,
        points=(16, 16),
        samples=1000,
        train=range(1000),
        test=range(50),
        note="Imported from neuraloperator's small Darcy files, a different distribution from "
        "the benchmark's, so errors are not comparable with published ones.",
    ),
}
