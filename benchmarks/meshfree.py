"""`meshfree`'s step against `curvformer`'s, and how its preparation grows with the mesh.

OMP_NUM_THREADS=1 python benchmarks/meshfree.py
"""

import multiprocessing
import time

import numpy as np

from curvbench.evaluation.probes.clock import Racer
from curvbench.evaluation.probes.cost import seconds_per_sample
from curvbench.evaluation.results import machine
from curvbench.generators.opening import load_task
from curvbench.manifolds.stencils import fit_stencils
from curvbench.manifolds.surfaces import Torus
from curvbench.models.registry import find_model
from curvbench.solvers.spaces.differences import Differences
from curvbench.solvers.steppers.screening import screened
from curvbench.training.fitting import fit_model
from curvbench.training.options import Options

TASKS = ("wrinkle/heat", "wrinkle/p-laplacian", "wrinkle/wave")
RESOLUTIONS = (112, 224, 448)  # up to 100,352 vertices


def compare_steps(task: str) -> None:
    """As the cost probe times them. An epoch will do, since training does not alter the time."""
    dataset = load_task(task)
    racers = [
        Racer(name, fit_model(find_model(name), dataset, Options(epochs=1)).predictor)
        for name in ("meshfree", "curvformer")
    ]
    ours, theirs = 1000 * np.array(seconds_per_sample(racers, dataset.samples("test")))
    print(f"{task}: {ours:.3f} ms a sample, {ours / theirs:.1%} of curvformer's {theirs:.2f} ms")


def prepare(resolution: int) -> tuple[int, float, float, float]:
    """The time step stays that of the coarse task, so each step of the screening gets stiffer."""
    mesh, _ = Torus().sample(resolution, irregular=True)
    dt, start = load_task("torus/heat").header.dt, time.perf_counter()
    differences = Differences(mesh, mesh.on_boundary, fit_stencils(mesh))
    fitted = time.perf_counter()
    differences = screened(differences, 1, dt, 0.0)
    assert min(differences.gradient.nnz, differences.hessian.nnz) > 60 * mesh.vertex_count
    end = time.perf_counter()
    return mesh.vertex_count, fitted - start, end - start, machine.peak_memory() / 1e9


def main() -> None:
    results = []
    for resolution in RESOLUTIONS:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            results.append(pool.apply(prepare, [resolution]))
        print("{:>7,} vertices: {:.1f} s to fit, {:.1f} s in all, {:.2f} GB".format(*results[-1]))
    powers, _ = np.polyfit(np.log(results)[:, 0], np.log(results)[:, 1:3], 1)
    print("Fitting grows as vertices^{:.2f}, and the whole as vertices^{:.2f}".format(*powers))
    for task in TASKS:
        compare_steps(task)


if __name__ == "__main__":
    main()
