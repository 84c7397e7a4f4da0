"""The compiled solver, in CPU time on one thread.

    python benchmarks/systems.py compiling   # the gallery, with nothing cached
    python benchmarks/systems.py scaling     # a step on 1,000, 10,000 and 100,000 vertices
    python benchmarks/systems.py by_hand COMMIT …

The last races two core tasks, as they are and as a user would write them, against the solvers that
each commit had written for them by hand. Every measurement has a process of its own.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import tomllib
from dataclasses import replace

import numpy as np
from processes import ROOT, checkout

import curvbench
from curvbench.baselines.classical.simulator import Simulator

GALLERY = ROOT / "examples/problems"
WRITTEN = {
    "blobs/barkley": {
        "equation": [
            "dt(u) = 0.01*lap(u) + u*(1 - u)*(u - (v + 0.02)/0.75)/0.03",
            "dt(v) = u - v",
        ]
    },
    "blobs/poisson": {
        "equation": ["u - div(a*grad(u)) = f"],
        "given": ["a = random(0, 1)", "f = random(0, 1)"],  # The task's own take their place.
    },
}


def elsewhere(function, *arguments, code=ROOT, **environment):
    call = [sys.executable, __file__, function.__name__, *map(str, arguments)]
    environment |= {"PYTHONPATH": str(code), "OMP_NUM_THREADS": "1"}
    # As in the cost probe, freed memory is kept.
    environment |= dict.fromkeys(["MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"], str(2**25))
    return json.loads(subprocess.check_output(call, env=os.environ | environment))


def seconds(function, *arguments) -> float:
    began = time.process_time()
    function(*arguments)
    return time.process_time() - began


def block_of(name: str, **changes):
    from curvbench.generators.problems.generator import ProblemGenerator
    from curvbench.generators.problems.recipe import STATEMENTS, ProblemRecipe

    options = tomllib.loads((GALLERY / f"{name}.toml").read_text()) | changes
    options |= {key: np.atleast_1d(options[key]).tolist() for key in options.keys() & STATEMENTS}
    params = {key: np.resize(x, 2).tolist() for key, x in options.pop("param", {}).items()}
    del options["name"]
    generator = ProblemGenerator(ProblemRecipe.of(**options, params=params))
    return generator.block(generator.keys(range(8)))


def first_solve(name: str) -> float:
    from curvbench.generators.problems.refining import truth

    block = block_of(name)
    return seconds(truth, block, 2) - seconds(truth, block, 2)


def compiling() -> None:
    for name in sorted(file.stem for file in GALLERY.glob("*.toml")):
        with tempfile.TemporaryDirectory() as empty:
            fresh = elsewhere(first_solve, name, CURVBENCH_CACHE=empty, NUMBA_CACHE_DIR=empty)
        with tempfile.TemporaryDirectory() as empty:
            later = elsewhere(first_solve, name, CURVBENCH_CACHE=empty)
        print(f"{name}: {fresh:.1f} s on a new machine, and {later:.1f} s after any other equation")


def step(name: str, resolution: str) -> list[float]:
    """Of eight trajectories on linear elements. An explicit one is given for each of its stages."""
    from curvbench.solvers.evolution import Evolution, Stepping
    from curvbench.solvers.spaces.grid import Grid

    block = block_of(name, surface="torus", resolution=int(resolution))
    evolution = Evolution(*block.posed(Grid(block.shape.mesh, 0)), block.dt, Stepping())
    discrete, state, times = evolution.discrete, evolution.state, []
    for _ in range(12):
        work, out = discrete.work, discrete.scratch("after", len(state))
        taken = seconds(evolution.method.attempt, 0, block.dt / 64, state, out)
        times.append(taken if evolution.newton else taken / (discrete.work - work) * state.size)
    return [np.median(times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6]


def scaling() -> None:
    for name in "three-species", "chemotaxis", "cahn-hilliard":
        times, peaks = np.transpose([elsewhere(step, name, n) for n in (45, 142, 448)])
        ratios = " and then ".join(f"{x:.1f}×" for x in times[1:] / times[:-1])
        print(f"{name}: ten times the vertices take {ratios} the time, in {peaks[-1]:.1f} GB")


class Written(Simulator):
    @classmethod
    def candidates(cls, problem, refinements=2):
        return [{"refinements": refinements}]

    def fit(self, problem, train):
        from curvbench.pdes.problem import BoundaryValueProblem

        posed = BoundaryValueProblem(**WRITTEN[f"blobs/{problem.physics.name}"], is_symbolic=True)
        super().fit(replace(problem, physics=None, posed=posed), train)


def curve(task: str, how: str) -> list[list[float]]:
    """Each level's error on the test split, and its seconds for a frame on a prepared shape."""
    data, points = curvbench.load_task(task), []
    runs = [[batch.inputs for batch in steps] for steps in data.samples("test").scored(8)][:5]
    for level in range(4):
        kind = Written if how == "written" else Simulator
        result = curvbench.evaluate(kind, task=task, model_args={"refinements": level})
        (solver := kind(**result.chosen)).fit(data.problem, data.samples("train"))

        def rollout(steps, solver=solver):
            state, total = None, 0.0
            for inputs in steps:
                if state is not None:
                    frames = np.moveaxis(state, -1, 0)[:, :, None]
                    inputs = replace(inputs, fields=dict(zip(inputs.targets, frames, strict=True)))
                began, state = time.process_time(), solver.predict(inputs)
                total += time.process_time() - began
            return total / len(steps) / 8

        times = [np.median([rollout(steps) for _ in range(15)]) for steps in runs]
        points.append([result.metrics["field_l2"], np.mean(times)])
    return points


def by_hand(*commits: str) -> None:
    # Not at the top, since the earlier commits run this file too.
    from curvbench.evaluation.probes.work_precision import time_at_error

    for task in WRITTEN:
        curves = {how: elsewhere(curve, task, how) for how in ("named", "written")}
        for commit in commits:
            with checkout(commit) as code:
                errors, times = np.transpose(elsewhere(curve, task, "named", code=code))
            for how, points in curves.items():
                ratios = (
                    f"{t / time_at_error(errors, times, e)[0]:.2f}× at {e:.2g}" for e, t in points
                )
                print(f"{task}, {how}, over {commit}: {', '.join(ratios)}", flush=True)


if __name__ == "__main__":
    if (found := globals()[sys.argv[1]](*sys.argv[2:])) is not None:
        print(json.dumps(found))
