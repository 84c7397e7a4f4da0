"""Time and peak memory of importing a surface of two million cells, and of a tenth of that.

As in a CFD solver's output, the cells are quads and triangles in single precision, with a hanging
node in some, and the fields are on the cells. Memory is the sum over the command's processes. Then
a network is trained on points of three such surfaces, and scored on every cell of one.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyvista

import curvbench

MOST_GIGABYTES, MOST_RATIO = 4, 12


def write_torus(path: Path, cells: int, phase: float = 0) -> float:
    """Returns its drag. Its normals point inwards."""
    rings = round((cells / 2.2) ** 0.5)
    phi, theta = np.mgrid[: 2 * rings, :rings].reshape(2, -1) * np.pi / rings * [[1], [2]]
    radius = 2 + np.cos(theta)
    points = np.c_[radius * np.cos(phi), radius * np.sin(phi), np.sin(theta)]
    index = np.arange(len(points)).reshape(2 * rings, rings)
    shifts = (0, 0), (0, -1), (-1, -1), (-1, 0)
    quads = np.stack([np.roll(index, shift, (0, 1)).ravel() for shift in shifts], axis=1)
    # One quad in twenty becomes three triangles, whose new corner hangs on the quad before it.
    split = np.flatnonzero((index % rings % 20 == 10).ravel())
    new = len(points) + np.arange(len(split))
    points = np.r_[points, points[quads[split][:, [0, 3]]].mean(axis=1)].astype(np.float32)
    triangles = np.concatenate([np.c_[new, quads[split, k : k + 2]] for k in range(3)])
    pentagons = np.c_[quads[split - 1, :2], new, quads[split - 1, 2:]]
    groups = np.delete(quads, np.r_[split, split - 1], axis=0), triangles, pentagons
    corners = [points[group].astype(float) for group in groups]
    areas = (
        np.concatenate(
            [np.cross(x - x[:, :1], np.roll(x, -1, 1) - x[:, :1]).sum(1) for x in corners]
        )
        / 2
    )
    centres = np.concatenate([x.mean(axis=1) for x in corners])
    faces = [np.insert(group, 0, group.shape[1], axis=1).ravel() for group in groups]
    surface = pyvista.PolyData(points, np.concatenate(faces))
    surface.cell_data["p"] = pressure = np.sin(centres @ [1, 0.3, 0.2] + phase).astype(np.float32)
    surface.cell_data["tau"] = np.cos(centres).astype(np.float32)
    surface.field_data["phase"] = [phase]
    surface.save(path)
    return float(pressure.astype(float) @ areas[:, 0])


def measure(command: list[str]) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of processor time, and gigabytes."""
    start, peak, spent = time.perf_counter(), 0, {}
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
                spent |= {each.pid: sum(each.cpu_times()[:2]) for each in family}
            time.sleep(0.02)
    if process.returncode:
        sys.exit(f"{command[3]} failed.")
    return time.perf_counter() - start, sum(spent.values()), peak / 1e9


def train(cells: int) -> float:
    """Its gigabytes."""
    with tempfile.TemporaryDirectory() as folder:
        for run in range(3):
            write_torus(Path(folder, f"run{run}.vtp"), cells, run / 100)
        program, data = [sys.executable, "-m", "curvbench"], f"{folder}/data.zarr"
        measure(
            [*program, "import", "meshes", folder, "--inputs=phase", "--targets=p", "--out", data]
        )
        options = "--model transolver --points 4096 --train-steps 100 --lr 0.01"
        _, seconds, size = measure(
            [*program, "evaluate", *options.split(), "--data", data, "--out", folder]
        )
        score = curvbench.Result.load(next(Path(folder).glob("*.json"))).metrics["field_l2"]
    print(f"{options}: field_l2 {score:.3f}, in {seconds:.0f} s of CPU and {size:.2f} GB.")
    return size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=2_000_000)
    cells, results = parser.parse_args().cells, []
    print("    Cells   Clock     CPU   Memory  Error in drag  Load")
    for count in cells // 10, cells:
        with tempfile.TemporaryDirectory() as folder:
            path, out = Path(folder, "boundary.vtp"), Path(folder, "out.zarr")
            drag = write_torus(path, count)
            command = [sys.executable, "-m", "curvbench", "import", "meshes", str(path)]
            command += [
                "--targets",
                "p,tau",
                "--record",
                "drag = integral(p*nx)",
                "--out",
                str(out),
            ]
            results.append(figures := measure(command))
            stored = curvbench.Dataset(out).trajectory(0)
            print(
                "{:9,}  {:4.1f} s  {:4.1f} s  {:4.2f} GB  {:13.1e}  {:.1f} on {} cores".format(
                    len(stored["p"]),
                    *figures,
                    abs(stored["drag"].item() / drag - 1),
                    psutil.getloadavg()[0],
                    os.cpu_count(),
                )
            )
    clock, processor, _ = np.divide(*results[::-1])
    print(f"Ten times the cells take {clock:.1f} times as long, and {processor:.1f} times the CPU.")
    sys.exit(bool(max(results[1][2], train(cells)) >= MOST_GIGABYTES or clock > MOST_RATIO))


if __name__ == "__main__":
    main()
