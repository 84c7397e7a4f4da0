"""What each part of `curvformer2` is worth, and what parallel transport is, on validation data.

    python benchmarks/ablations.py parts
    python benchmarks/ablations.py transport --steps 2000

Each line is one variant's `field_l2`, for each task and seed.
"""

import argparse

import torch

from curvbench import validation_score
from curvbench.curvature.curvformer2 import PARTS
from curvbench.curvature.tangent import TRANSPORTS
from curvbench.evaluation.suites import SUITES

RATE = 0.02
STUDIES = {
    "parts": (
        "curvformer2",
        SUITES["core"].tasks,
        [{"without": []}, *({"without": [part]} for part in PARTS)],
    ),
    "transport": (
        "curv-gt-local",
        ["blobs/vector-poisson"],
        [{"transport": transport} for transport in TRANSPORTS],
    ),
}


def main(study: str, steps: int, seeds: list[int], tasks: list[str] | None) -> None:
    model, usual, variants = STUDIES[study]
    tasks = tasks or usual
    print(f"{model}, {steps} steps at the rate {RATE}, on {', '.join(tasks)}")
    for variant in variants:
        options = {"model_args": variant, "lr": RATE, "train_steps": steps}
        scores = (validation_score(model, task=t, seed=s, **options) for t in tasks for s in seeds)
        print(variant, *(f"{score:.3g}" for score in list(scores)), sep=" | ", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101])
    parser.add_argument("--tasks", nargs="+")
    torch.set_num_threads(1)
    main(**vars(parser.parse_args()))
