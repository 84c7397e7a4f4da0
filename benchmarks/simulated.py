"""Simulated truth against the first release's: the time it takes, and how far the values differ.

    python benchmarks/simulated.py [--trajectories 16] [--heat-trajectories N] [TASK ...]

bunny/heat is generated whole, as a process. Each TASK, by default bunny/p-laplacian, is timed on
its first trajectories, with the set-up of its solver.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from processes import ROOT, checkout, run_command

import curvbench

RELEASE = "e7e892a"

# Run by both versions, of which the release must be given the mesh.
SIMULATE = """
import inspect, sys, time
import numpy as np
from curvbench.generators.build import make_generator
from curvbench.generators.polyhedra import bunny_polyhedron
from curvbench.generators.simulated import Key
from curvbench.generators.tasks import task_recipe

task, count, out = sys.argv[1:]
needs_mesh = task.startswith("bunny") and "mesh" in inspect.signature(make_generator).parameters
generator = make_generator(task_recipe(task), bunny_polyhedron().mesh if needs_mesh else None)
start = time.perf_counter(), time.process_time()
u = generator.trajectories([Key(0, i) for i in range(int(count))])["u"]
np.savez(out, u=u, seconds=np.subtract((time.perf_counter(), time.process_time()), start))
"""


def environment(code: Path) -> dict[str, str]:
    threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return {"PYTHONPATH": str(code), "PYTHONSAFEPATH": "1", **threads}


def generate(code: Path, options: str, folder: str) -> tuple[np.ndarray, np.ndarray]:
    """Wall and CPU seconds, and u."""
    command = f"generate {options} --workers 1 --overwrite --out {folder}/d"
    usage = run_command(command, **environment(code))
    return np.array([usage.seconds, usage.cpu_seconds]), curvbench.Dataset(f"{folder}/d").read("u")


def simulate(code: Path, task: str, count: int, folder: str) -> tuple[np.ndarray, np.ndarray]:
    """Wall and CPU seconds for each trajectory, and u."""
    command = [sys.executable, "-c", SIMULATE, task, str(count), out := f"{folder}/u.npz"]
    subprocess.run(command, env=os.environ | environment(code), check=True)
    with np.load(out) as saved:
        return saved["seconds"] / count, saved["u"]


def report(what: str, release: tuple, present: tuple) -> None:
    (before, old), (after, new) = release, present
    state = np.abs(new - old).max() / np.abs(old).max()
    change = np.abs(np.diff(new - old, axis=1)).max() / np.abs(np.diff(old, axis=1)).max()
    print(what)
    for clock, slow, fast in zip(("wall", "CPU"), before, after, strict=True):
        print(f"  {clock}: {slow:.3g} s, now {fast:.3g} s: {slow / fast:.1f}× as fast")
    print(f"  largest difference: {state:.0e} of u, {change:.0e} of a step's change", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=["bunny/p-laplacian"])
    parser.add_argument("--trajectories", type=int, default=16, help="of each TASK")
    parser.add_argument("--heat-trajectories", type=int, help="in place of the task's 495")
    arguments = parser.parse_args()
    heat = "--task bunny/heat"
    if arguments.heat_trajectories:
        heat = f"--surface bunny --trajectories {arguments.heat_trajectories}"

    with checkout(RELEASE) as release, tempfile.TemporaryDirectory() as folder:
        start, small = time.perf_counter(), "--surface sphere --resolution 1 --trajectories 3"
        for pde in ("heterogeneous-heat", "p-laplacian"):
            generate(ROOT, f"{small} --unforced --pde {pde}", folder)
        print(f"small runs, so that numba has compiled: {time.perf_counter() - start:.0f} s")

        report(f"generate {heat}", *(generate(code, heat, folder) for code in (release, ROOT)))
        for task in arguments.tasks:
            runs = (simulate(c, task, arguments.trajectories, folder) for c in (release, ROOT))
            report(f"{task}, for each of {arguments.trajectories} trajectories", *runs)


if __name__ == "__main__":
    main()
