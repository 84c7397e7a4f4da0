"""bunny/heat: how accurate its truth is, and its cost against spsolve for each linear solve."""

import math
import tempfile
import time
from statistics import median

import numpy as np
from processes import run_command
from scipy.sparse.linalg import spsolve

import curvbench
from curvbench.generators.build import make_generator
from curvbench.generators.tasks import task_recipe
from curvbench.manifolds.operators import lumped_mass, stiffness
from curvbench.solvers.steppers.ars import GAMMA

STAGES = 2  # linear solves in a substep


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        ours = run_command(f"generate --task bunny/heat --workers 1 --out {folder}/d").seconds
        data = curvbench.Dataset(f"{folder}/d")
        fem = math.sqrt(curvbench.validation_score("fem", data=data) / 100)
        simulation = make_generator(task_recipe("bunny/heat"))
    level = simulation.level(simulation.refinements)
    mesh, _ = simulation.refine(simulation.refinements)
    matrix = lumped_mass(mesh) + GAMMA * level.integrator.step * stiffness(mesh)
    durations = []
    for right_side in np.random.default_rng(0).normal(size=(7, mesh.vertex_count)):
        start = time.perf_counter()
        spsolve(matrix.tocsc(), right_side)
        durations.append(time.perf_counter() - start)
    solves = len(data) * (simulation.skipped + 1) * level.substeps * STAGES
    slow = solves * median(durations)
    print(f"bunny/heat: {ours:.0f} s as a whole process")
    print(f"{solves:,} calls of spsolve: {slow:.0f} s, which is {slow / ours:.1f}× as long")

    estimate = data.header.estimated_error["change"]
    print(f"error of the one-step change: estimated {estimate:.3%}")
    print(f"fem's error: {fem:.2%}, which is {fem / estimate:.0f}× the estimate")


if __name__ == "__main__":
    main()
