"""Tables 2 and 3 and Figure 8 of the curvature paper, measured afresh for docs/papers.md.

Run from the repository's root: python benchmarks/curvature_paper.py EXPERIMENT…

All of it takes several hours on one core. Each finished run is kept in --out and not repeated, so
the script may be stopped at any time. Empty that folder after changing a model.
"""

import argparse
import hashlib
import json
import math
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import curvbench
from curvbench.core.atomic import write_text
from curvbench.manifolds.partition import subtree_partition
from curvbench.manifolds.surfaces import SURFACES, Torus

SEEDS = (0, 1, 2)
RATES, SEARCH_EPOCHS = (1e-3, 5e-3, 2e-2), 10
EPOCHS = 300  # the paper's
DISPUTED = ("gat-linear-map", "curv-gat")
BALANCE = 0.75  # where `resnet` scores about 29, as in the paper's Table 1
SMALL_GAT = {"width": 24, "layers": 2}
NARROW = {"width": 16}
TABLE_2 = {
    "gat": SMALL_GAT,
    "gat-concat": SMALL_GAT,
    "gat-linear-map": SMALL_GAT,
    "curv-gat": SMALL_GAT,
    "graph-transformer": NARROW,
    "curv-gt": NARROW | {"revision": 1},
    "gnot": NARROW | {"revision": 1},
    "curv-gnot": NARROW | {"revision": 1},
}
FIGURE_8 = [(heads, 4) for heads in (1, 2, 3, 6)] + [(3, depth) for depth in (1, 2, 8, 16)]


@dataclass
class Runs:
    """Trains a model, unless its result is already in the folder."""

    folder: Path
    allowed: float
    models: list[str]  # Table 2's rows

    def searched_rate(self, model, data, size):
        """The same short search for every model: one seed, and validation data only."""

        def validation(lr):
            options = {"model_args": size, "lr": lr, "epochs": SEARCH_EPOCHS}
            return self._once(curvbench.validation_score, model, data, options)

        return min(RATES, key=validation)

    def test(self, model, data, size, **options):
        return self._once(_evaluate, model, data, {"model_args": size, **options})

    def _once(self, compute, model, data, options):
        key = json.dumps([compute.__name__, model, data.header.fingerprint, options])
        path = self.folder / f"{model}--{hashlib.sha256(key.encode()).hexdigest()[:12]}.json"
        if not path.exists():
            if self.allowed < 1:
                sys.exit("There are more runs to do: run the same command again.")
            self.allowed -= 1
            write_text(
                path, json.dumps({"run": key, "value": compute(model, data=data, **options)})
            )
        return json.loads(path.read_text())["value"]


def _evaluate(model, **options):
    result = curvbench.evaluate(model, budget="cpu", **options)
    score = result.metrics["paper_l2"] if result.status == "ok" else math.nan
    return {"paper_l2": score, "parameters": result.cost["parameters"], "history": result.history}


def spread(values):
    return f"{np.mean(values):.2f}" + (f" ± {np.std(values, ddof=1):.2f}" if values[1:] else "")


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def seeded(runs, model, data, size, seed, **options):
    """A seed draws the weights, the order of batches and, where there are any, the partitions."""
    partitions = {"partition_seed": seed} if model.startswith("curv-") else {}
    return runs.test(model, data, size | partitions, **options, seed=seed)


def seeds_row(label, runs, model, data, size, lr, seeds=SEEDS, **options):
    results = [seeded(runs, model, data, size, seed, lr=lr, **options) for seed in seeds]
    parameters = round(statistics.mean(result["parameters"] for result in results))
    row(*label, f"{parameters:,}", lr, spread([result["paper_l2"] for result in results]))


def table_2(runs, data=None):
    """Rates are searched on the named task, and serve the easier dataset too."""
    task = curvbench.load_task("wrinkle/p-laplacian")
    row("Model", "Parameters", "Rate", "paper_l2")
    for model in runs.models:
        size = TABLE_2[model]
        seeds_row([model], runs, model, data or task, size, runs.searched_rate(model, task, size))


def table_2_balanced(runs):
    path = runs.folder / f"balance-{BALANCE}.zarr"
    if not path.exists():
        curvbench.generate(path, surface="wrinkle", pde="p-laplacian", balance=BALANCE)
    data = curvbench.Dataset(path)
    table_2(runs, data)
    print(f"resnet scores {runs.test('resnet', data, {}, lr=5e-3)['paper_l2']:.1f}")


def table_2_long(runs):
    """At the paper's 300 epochs, with the GNOT pair at its `cpu` size.

    The tensor fields and the shared linear map get three seeds, and a lower rate to choose from.
    """
    task = curvbench.load_task("wrinkle/p-laplacian")
    row("Model", "Parameters", "Rate", "paper_l2")
    for model in runs.models:
        size = {} if "gnot" in model else TABLE_2[model]
        rates = [runs.searched_rate(model, task, size)]
        if model in DISPUTED:
            rates.append(rates[0] / 4)
        first = {lr: seeded(runs, model, task, size, 0, lr=lr, epochs=EPOCHS) for lr in rates}
        lr = min(rates, key=lambda lr: min(first[lr]["history"]["validation"]))
        seeds_row([model], runs, model, task, size, lr, SEEDS if rates[1:] else [0], epochs=EPOCHS)


def figure_8(runs):
    task = curvbench.load_task("torus/p-laplacian")
    size = TABLE_2["curv-gt"]
    lr = runs.searched_rate("curv-gt", task, size)
    row("Heads", "Depth", "Parameters", "Rate", "paper_l2")
    for heads, depth in FIGURE_8:
        seeds_row(
            [heads, depth], runs, "curv-gt", task, size | {"heads": heads, "depth": depth}, lr
        )


class SquareTorus(Torus):
    def grid_shape(self, resolution):
        return resolution, resolution


def table_3(_):
    """Mean ± standard deviation over 100 partitions."""
    meshes = {"torus, 32 × 32": SquareTorus().mesh(32), "wrinkle": SURFACES["wrinkle"].mesh()}
    row("Mesh", "Depth", "Subtrees", "Mean size", "Standard deviation of size")
    for name, mesh in meshes.items():
        for depth in (3, 4, 5, 6):
            forests = (subtree_partition(mesh, depth, np.random.default_rng(s)) for s in range(100))
            sizes = [np.bincount(forest.subtrees) for forest in forests]
            row(name, depth, *(spread([of(s) for s in sizes]) for of in (len, np.mean, np.std)))


EXPERIMENTS = {
    "table-2": table_2,
    "table-2-balanced": table_2_balanced,
    "table-2-long": table_2_long,
    "figure-8": figure_8,
    "table-3": table_3,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiments", nargs="+", choices=EXPERIMENTS)
    parser.add_argument("--out", type=Path, default=Path("runs/curvature-paper"))
    parser.add_argument("--runs", type=int, default=math.inf, help="stop after this many new runs")
    parser.add_argument("--models", nargs="+", choices=TABLE_2, default=list(TABLE_2))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    runs = Runs(arguments.out, arguments.runs, arguments.models)
    for name in arguments.experiments:
        print(f"\n{name}")
        EXPERIMENTS[name](runs)


if __name__ == "__main__":
    main()
