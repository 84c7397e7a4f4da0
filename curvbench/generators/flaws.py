"""What can make a correctly generated dataset useless for scoring."""

import numpy as np

from curvbench.core.errors import warn
from curvbench.datasets.reader import Dataset
from curvbench.generators.recipe import Recipe

WORRYING_ERROR = 0.02  # of the change in one step


def warn_of_flaws(dataset: Dataset, recipe: Recipe) -> None:
    free, u = ~dataset.read("dirichlet"), dataset.read("u", 0)
    if not free.any():
        warn(
            "Every vertex is on the rim and so prescribed, which leaves nothing to predict. "
            "Use a finer mesh (--remesh N), or --unforced."
        )
        return
    error = dataset.header.estimated_error
    if error and error["change"] > WORRYING_ERROR:
        warn(
            f"The truth's one-step change has an estimated error of {error['change']:.1%}. "
            "Raise --refinements, or use a finer or better-shaped mesh (--remesh N)."
        )
    change = np.abs(np.diff(u[:, free], axis=0)).max()
    if np.spacing(np.abs(u).max()) > WORRYING_ERROR * change / 10:
        warn(
            f"In one step u changes by at most {change:.2g}, which is little beside its rounding "
            f"in {u.dtype}. Use --dtype float64, a longer --dt, or a solution that moves more."
        )
    varied = {name for name, (low, high) in recipe.params.items() if low < high}
    if recipe.solution and len(dataset) > 1 and not varied & recipe.symbols_in(recipe.solution):
        warn("No --param varies the solution, so it is the same in all three splits.")
