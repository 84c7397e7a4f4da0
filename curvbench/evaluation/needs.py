"""Which models can run on which data."""

from curvbench.core.errors import NotApplicable, lookup
from curvbench.datasets.samples import Problem
from curvbench.evaluation.registry import Model


def require_applicable(model: Model, problem: Problem) -> None:
    domain = problem.domains[0]
    has_faces = len(domain.mesh.faces) > 0
    needs = {
        "points": (True, ""),
        "mesh": (has_faces, "a mesh, and these data are a point cloud"),
        "orientation": (
            has_faces and domain.mesh.is_oriented,
            "an oriented mesh, and this one is non-orientable or not consistently wound",
        ),
        "grid": (domain.grid_shape is not None, "a grid, and these data are not on one"),
        "fixed-mesh": (
            len(problem.domains) == 1,
            "one fixed mesh, and these data have many shapes",
        ),
        "equation": (problem.equation is not None, "the equation, and these data state none"),
    }
    for need in model.needs:
        met, what = lookup("need", need, needs)
        if not met:
            raise NotApplicable(f"{model.name} is not applicable: it needs {what}.")
