"""Writes tests/fixtures/tasks.json: what each named task holds, in every later release too.

It only adds the tasks that the file lacks. Run it with the code that first releases them.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from curvbench.generators.build import make_generator
from curvbench.generators.tasks import TASKS, task_recipe

FROZEN = Path(__file__).parents[1] / "tests" / "fixtures" / "tasks.json"
PROJECTIONS = 3


def main() -> None:
    frozen = json.loads(FROZEN.read_text()) if FROZEN.exists() else {}
    for name in sorted(TASKS.keys() - frozen.keys()):
        sketches = {key: sketch(values) for key, values in first_trajectory(name).items()}
        frozen[name] = {"fingerprint": task_recipe(name).fingerprint, "arrays": sketches}
    lines = (f"{json.dumps(name)}: {json.dumps(task)}" for name, task in sorted(frozen.items()))
    FROZEN.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def first_trajectory(task: str) -> dict[str, ArrayLike]:
    """Its shape and its stored fields, with the task's times and splits."""
    generator = make_generator(task_recipe(task))
    (first,) = generator.made([0])
    return {
        "split": generator.split,
        "time": generator.times,
        "vertices": first.domain.mesh.vertices,
        "edges": first.domain.mesh.edges,
        "mass": first.domain.mass,
        "dirichlet": first.domain.dirichlet,
    } | {field.name: first.values[field.name] for field in generator.fields}


def sketch(array: ArrayLike) -> dict[str, Any]:
    """The root mean square, then random projections. A change moves those by about its own."""
    values = np.asarray(array, float).ravel()
    directions = np.random.default_rng(0).normal(size=(PROJECTIONS, values.size))
    numbers = np.r_[np.linalg.norm(values), directions @ values] / np.sqrt(values.size or 1)
    return {"shape": list(np.shape(array)), "numbers": [float(f"{x:.9g}") for x in numbers]}


if __name__ == "__main__":
    main()
