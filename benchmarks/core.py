"""Whether each core task tells methods apart, and what the solvers give. On validation data only.

python benchmarks/core.py [--models resnet,diffusionnet] [--lr RATE] [TASK …]
"""

import argparse

import curvbench
from curvbench.evaluation.probes.clock import Racer, timed
from curvbench.evaluation.probes.levels import BATCH, SOLVERS
from curvbench.evaluation.suites import SUITES
from curvbench.models.registry import find_model
from curvbench.training.fitting import fit_model
from curvbench.training.options import Options


def levels(name: str, dataset: curvbench.Dataset) -> None:
    model = find_model(name)
    for n in model.cls.levels(dataset):
        fit = fit_model(model, dataset, Options(model_args={"refinements": n}))
        times, samples = timed([Racer(name, fit.predictor)], dataset.samples("validation"), BATCH)
        warm, cold = 1e3 * times[0].sum(axis=0) / samples.sum()
        print(f"  {name}: {fit.validation:.3g} in {warm:.3g} ms ({cold:.3g} cold), {fit.chosen}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=SUITES["core"].tasks)
    parser.add_argument("--models", default="persistence,simulator,calibrated,resnet,diffusionnet")
    parser.add_argument("--lr", type=float, help="in place of the search")
    asked = parser.parse_args()
    for task in asked.tasks:
        dataset = curvbench.load_task(task)
        print(task, "with an estimated error of", dataset.header.estimated_error, flush=True)
        for name in asked.models.split(","):
            if name in SOLVERS:
                levels(name, dataset)
                continue
            fit = fit_model(find_model(name), dataset, Options(lr=asked.lr))
            print(f"  {name}: {fit.validation:.3g} after {fit.seconds:.0f} s", flush=True)
