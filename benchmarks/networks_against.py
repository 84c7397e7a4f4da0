"""The CPU time of networks on one thread, against that of an earlier commit.

    python benchmarks/networks_against.py COMMIT [MODEL ...] [--rounds N]

Each network has its `cpu` size, and takes batches of 8 on the wrinkle. "MODEL+paper" has its
published size, and "MODEL+vectors" takes and gives a vector. The two versions take turns, in
processes of their own, and each figure is the least that was seen. The first call on a shape also
prepares it.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from processes import ROOT, checkout

MODELS = (
    "gat graph-transformer curv-gat curv-gt curv-gt+paper curv-gt-local curvformer "
    "curvformer2 curvformer2+vectors"
)
BATCH, CHANNELS, REPEATS = 8, 3, 8


def milliseconds(work: Callable[[], object], repeats: int) -> float:
    ends = [time.process_time(), *((work(), time.process_time())[1] for _ in range(repeats))]
    return 1e3 * np.diff(ends).min()


def measure(name: str) -> list[float]:
    """Training, prediction, and the first call on a shape."""
    import torch

    from curvbench import Geometry
    from curvbench.manifolds.surfaces import SURFACES

    try:
        from curvbench.models.registry import find_model
    except ModuleNotFoundError:  # where the first releases had it
        from curvbench.evaluation.registry import find_model

    name, _, variant = name.partition("+")
    model, geometry = find_model(name), Geometry(SURFACES["wrinkle"].mesh())
    told = {"geometry": geometry} if "fixed-mesh" in model.needs else {}
    vectors = dict.fromkeys(["in_vectors", "out_vectors"], ((0, 1, 2),))
    told |= {"": {}, "vectors": vectors, "paper": model.cls.paper_size}[variant]
    torch.manual_seed(0)
    network = model.cls(in_channels=CHANNELS, out_channels=CHANNELS, **told)
    x = torch.randn(BATCH, geometry.vertex_count, CHANNELS)
    training = milliseconds(lambda: network(x, geometry).square().mean().backward(), REPEATS)
    with torch.no_grad():
        prediction = milliseconds(lambda: network(x, geometry), REPEATS)
        first = milliseconds(lambda: network(x, Geometry(SURFACES["wrinkle"].mesh())), 1)
    return [training, prediction, first]


def in_own_process(code: Path, names: list[str]) -> list[list[float]]:
    # As in the training loop, glibc keeps the memory that is freed.
    kept = {f"MALLOC_{x}_THRESHOLD_": str(2**30) for x in ("MMAP", "TRIM")}
    environment = os.environ | kept | {"PYTHONPATH": str(code), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, __file__, "--measure", "-", *names]
    return json.loads(subprocess.check_output(command, env=environment))


def main(commit: str, names: list[str], rounds: int) -> None:
    with checkout(commit) as earlier:
        turns = [[in_own_process(code, names) for code in (earlier, ROOT)] for _ in range(rounds)]
    print(f"Milliseconds, and in brackets their ratio to those of {commit}.\n")
    print("| Model | Training | Prediction | First call on a shape |\n|---|--:|--:|--:|")
    for name, before, now in zip(names, *np.min(turns, axis=0), strict=True):
        cells = (f"{new:.1f} ({new / old:.2f}×)" for old, new in zip(before, now, strict=True))
        print(f"| `{name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("commit")
    parser.add_argument("models", nargs="*", metavar="MODEL", default=MODELS.split())
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--measure", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        print(json.dumps([measure(name) for name in arguments.models]))
    else:
        main(arguments.commit, arguments.models, arguments.rounds)
