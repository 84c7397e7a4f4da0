"""The solver of `--equation`, in CPU time on one thread.

    python benchmarks/systems.py [compiling] [scaling] [by_hand]

It times the compiling of the gallery, a step on ever larger meshes, and two core tasks against the
solvers that were written for them by hand, at equal error.
"""

import os
import resource
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

import curvbench
from curvbench.baselines.classical.simulator import Simulator
from curvbench.core.toml import read_toml
from curvbench.evaluation.probes.front import SECONDS, front_time
from curvbench.generators.problems.generator import SystemGenerator
from curvbench.generators.problems.recipe import STATEMENTS, SystemRecipe
from curvbench.pdes.language.problem import SystemProblem
from curvbench.solvers.evolution import Evolution
from curvbench.solvers.spaces.grid import Grid

GALLERY = Path(__file__).parents[1] / "examples/problems"
STEPS = 10
CORE = {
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


def block_of(name: str, **changes):
    options = read_toml(GALLERY / f"{name}.toml") | changes
    options |= {key: np.atleast_1d(options[key]).tolist() for key in options.keys() & STATEMENTS}
    params = {key: np.resize(x, 2).tolist() for key, x in options.pop("param", {}).items()}
    del options["name"]
    generator = SystemGenerator(SystemRecipe.of(**options, params=params))
    return generator.block(generator.keys(range(8)))


def seconds(function, *arguments) -> float:
    began = time.process_time()
    function(*arguments)
    return time.process_time() - began


def compiling() -> None:
    for name in sorted(file.stem for file in GALLERY.glob("*.toml")):
        with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, CURVBENCH_CACHE=empty):
            block = block_of(name)
            grid = Grid(block.shape.mesh, 0, block.shape.locate)
            first, second = (seconds(block.simulated, grid, 1e-2) for _ in range(2))
        print(f"{name} compiles in {first - second:.1f} s", flush=True)


def scaling() -> None:
    """Eight trajectories on linear elements. An explicit step is given for each of its stages."""
    for name in "three-species", "cahn-hilliard":
        times = []
        for resolution in 142, 448:
            block = block_of(name, surface="torus", resolution=resolution)
            evolution = Evolution(*block.posed(Grid(block.shape.mesh, 0)), block.dt, 1e-3)
            state = evolution.state
            step = evolution.method.attempt, 0, block.dt / 64, state, evolution.rate()
            work = step if evolution.newton else (evolution.rates, 0, state)
            times.append(np.median([seconds(*work) for _ in range(STEPS)]))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(
            f"{name}: {block.shape.mesh.vertex_count:,} vertices take {times[1] / times[0]:.1f}× "
            f"the time of a tenth as many, and at most {peak:.1f} GB",
            flush=True,
        )


class General(Simulator):
    @classmethod
    def candidates(cls, problem, refinements=2):
        return [{"refinements": refinements}]

    def fit(self, problem, train):
        system = SystemProblem.of(CORE[f"blobs/{problem.physics.name}"] | {"is_curved": True})
        super().fit(replace(problem, physics=None, system=system), train)


def by_hand() -> None:
    for task in CORE:
        for level in 1, 2:
            options = {"model_args": {"refinements": level}, "probes": "cost"}
            run = curvbench.evaluate(General, task=task, **options)
            cost, error = run.probes["cost"], run.metrics["field_l2"]
            front = [
                (x["error"], x["seconds"]) for x in cost["front"] if x["solver"] == "simulator"
            ]
            ratio = cost[SECONDS] / front_time(*np.transpose(front), error)[0]
            print(f"{task}, level {level}: {error:.3g}, in {ratio:.2g}× the time", flush=True)


with threadpool_limits(1):
    for part in sys.argv[1:] or ["compiling", "scaling", "by_hand"]:
        {"compiling": compiling, "scaling": scaling, "by_hand": by_hand}[part]()
