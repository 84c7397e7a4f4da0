"""Which training options make sense on which data."""

from curvbench.core.errors import CurvbenchError, NotApplicable
from curvbench.datasets.reader import Dataset
from curvbench.models.registry import Model
from curvbench.training.options import Options


def require_suited(model: Model, options: Options, dataset: Dataset) -> None:
    header, steps = dataset.header, dataset.samples("train").windows
    if options.points and {*model.needs} - {"points"}:
        raise NotApplicable(f"{model.name} needs a whole mesh, so it cannot train on --points.")
    if options.points and (options.loss == "h1" or options.correct):
        raise CurvbenchError("--points leaves no faces, which --loss h1 and --correct need.")
    if options.noise and not header.order:
        raise CurvbenchError("--noise disturbs the input state, and these data have none.")
    if options.unroll > 1 and not header.order:
        raise CurvbenchError("--unroll steps through time, and these data are steady.")
    if options.unroll > steps:
        raise CurvbenchError(
            f"--unroll {options.unroll} needs as many steps in each trajectory, and these data "
            f"have {steps}. Lower it, or generate data with more --steps."
        )
    if options.augment and header.rules.is_planar:
        raise CurvbenchError("--augment cannot rotate these data: they are posed in a fixed plane.")
    if options.augment and not header.inputs:
        raise CurvbenchError(
            "--augment cannot rotate these data: their only inputs are the coordinates, so the "
            "targets may depend on how the shape lies. Give them an input, such as a direction."
        )
    if options.loss == "h1" and not len(dataset.domains[0].mesh.faces):
        raise CurvbenchError("--loss h1 needs faces, and these data are a point cloud.")
    if options.correct and not dataset.problem.has_simulator:
        raise CurvbenchError(
            "--correct needs the model simulator, which solves only the core suite's equations, "
            "posed problems and those of --equation. These data state none of them."
        )
    if options.literature and header.rules.counts_steps and not options.lr:
        raise CurvbenchError(
            "--literature leaves no validation data on which to search for the learning rate. "
            "Run without it first, then give --lr."
        )
