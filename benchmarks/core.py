"""Whether each core task tells methods apart, and how its ladder climbs. On validation data only.

python benchmarks/core.py [--models resnet,diffusionnet] [--lr RATE] [TASK …]
"""

import argparse
from functools import partial

import curvbench
from curvbench.evaluation.probes.front import timed
from curvbench.evaluation.registry import find_model
from curvbench.evaluation.suites import SUITES
from curvbench.evaluation.training.fitting import checked_prediction, fit_model
from curvbench.evaluation.training.options import Options


def ladder(dataset: curvbench.Dataset) -> None:
    rungs = [Options(model_args={"refinements": n}) for n in range(4)]
    fits = [fit_model(find_model("simulator"), dataset, options) for options in rungs]
    predictors = [partial(checked_prediction, "simulator", fit.predictor) for fit in fits]
    for fit, timing in zip(fits, timed(predictors, dataset.samples("validation")), strict=True):
        error, (warm, cold) = fit.validation, timing
        print(f"  {error:.3g} in {1e3 * warm:.3g} ms ({1e3 * cold:.3g} cold): {fit.chosen}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=SUITES["core"].tasks)
    parser.add_argument("--models", default="persistence,simulator,resnet,diffusionnet")
    parser.add_argument("--lr", type=float, help="in place of the search")
    asked = parser.parse_args()
    for task in asked.tasks:
        dataset = curvbench.load_task(task)
        print(task, "with an estimated error of", dataset.header.estimated_error, flush=True)
        for name in asked.models.split(","):
            if name == "simulator":
                ladder(dataset)
                continue
            fit = fit_model(find_model(name), dataset, Options(lr=asked.lr))
            print(f"  {name}: {fit.validation:.3g} after {fit.seconds:.0f} s", flush=True)
