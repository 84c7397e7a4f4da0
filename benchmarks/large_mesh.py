"""Time and peak memory of inspecting a binary STL, up to a million faces."""

import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from curvbench.manifolds.files.stl import FACET
from curvbench.manifolds.loading import inspect_mesh
from curvbench.manifolds.triangulations import grid_faces


def write_torus(path: Path, rings: int) -> None:
    """4 · rings² faces, each with vertices of its own, as STL has them."""
    phi, theta = np.mgrid[: 2 * rings, :rings].reshape(2, -1) * [[np.pi], [2 * np.pi]] / rings
    radius = 2 + np.cos(theta)
    vertices = np.c_[radius * np.cos(phi), radius * np.sin(phi), np.sin(theta)]
    facets = np.zeros(4 * rings**2, FACET)
    facets["corners"] = vertices[grid_faces((2 * rings, rings), (True, True))]
    path.write_bytes(bytes(80) + len(facets).to_bytes(4, "little") + facets.tobytes())


def measure(path: Path) -> tuple[int, float, float]:
    start = time.process_time()
    report = inspect_mesh(path)
    seconds = time.process_time() - start
    assert (report["euler_characteristic"], report["boundary_loops"]) == (0, 0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return report["faces"], seconds, peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)


def main() -> None:
    results = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "torus.stl")
        for rings in 125, 250, 500:
            write_torus(path, rings)
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                results.append(pool.apply(measure, [path]))
            print("{:>9,} faces  {:5.1f} s  {:.2f} GB".format(*results[-1]))
    faces, seconds, _ = np.log(results).T
    print(f"Time grows as faces^{np.polyfit(faces, seconds, 1)[0]:.2f}")


if __name__ == "__main__":
    main()
