"""Whether a step's eight samples should come from one shape or from four, on validation data.

    python benchmarks/shapes_per_step.py [MODEL:TASK ...] [--seeds 100 101 102]

Four shapes take four calls of the network, so one shape also runs for as many more steps as make
up for that time. Each line gives `field_l2` and the CPU seconds of the three runs.
"""

import argparse
import time
from itertools import islice
from unittest.mock import patch

import torch

from curvbench import load_task, validation_score
from curvbench.datasets.samples import Samples

CELLS = [
    f"{model}:{task}"
    for task in ("blobs/poisson", "blobs/barkley", "blobs/navier-stokes")
    for model in ("diffusionnet", "curvformer2")
]
SHAPES, STEPS = 4, 2000
RATE = 0.03  # which the search chooses in these cells


def from_several_shapes(samples, size, rng):
    batches = samples.batches(size // SHAPES, rng)
    return iter(lambda: list(islice(batches, SHAPES)), [])


def train(model: str, task: str, seed: int, steps: int) -> tuple[float, float]:
    start = time.process_time()
    score = validation_score(model, task, seed=seed, lr=RATE, train_steps=steps, device="cpu")
    return score, time.process_time() - start


def main(cells: list[str], seeds: list[int]) -> None:
    print("| Model | Task | Seed | One shape | Four shapes | One shape, as long | Its steps |")
    for model, task in (cell.split(":") for cell in cells):
        load_task(task)
        train(model, task, 0, 5)  # Compiles it.
        for seed in seeds:
            one = train(model, task, seed, STEPS)
            with patch.object(Samples, "steps", from_several_shapes):
                four = train(model, task, seed, STEPS)
            longer = train(model, task, seed, steps := round(STEPS * four[1] / one[1]))
            runs = (f"{score:.4f} in {seconds:.0f} s" for score, seconds in (one, four, longer))
            print(f"| {model} | {task}", seed, *runs, f"{steps} |", sep=" | ", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cells", nargs="*", default=CELLS, metavar="MODEL:TASK")
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101, 102])
    torch.set_num_threads(1)
    main(**vars(parser.parse_args()))
