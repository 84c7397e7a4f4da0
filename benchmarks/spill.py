"""What is gained by keeping on disk what was derived from shapes that do not fit in memory.

    OMP_NUM_THREADS=1 python benchmarks/spill.py [MODEL ...]

A step is a forward and a backward pass on 8 samples of a shape of `blobs/poisson` that was met
before. Its CPU time is the least of several.
"""

import math
import sys
import time

import torch

import curvbench
from curvbench.models.registry import find_model
from curvbench.training import geometries

MODELS = "diffusionnet", "curvformer2", "gat"
SETTINGS = {"in memory": (math.inf, 0), "from disk": (0, 0), "derived again": (0, math.inf)}
SHAPES, EPOCHS = 2, 3


def milliseconds(network: torch.nn.Module, domains: list) -> float:
    geometry_of, durations = geometries.Geometries(torch.device("cpu")), []
    for domain in domains * EPOCHS:
        start = time.process_time()
        network(torch.randn(8, len(domain.mass), 1), geometry_of(domain)).sum().backward()
        durations.append(time.process_time() - start)
    return 1e3 * min(durations[len(domains) :])


if __name__ == "__main__":
    data = curvbench.load_task("blobs/poisson")
    domains = [data.domains[k] for k in range(SHAPES)]
    for name in sys.argv[1:] or MODELS:
        network, found = find_model(name).cls(in_channels=1, out_channels=1), []
        for setting, (geometries.KEPT_BYTES, geometries.LEFT_FREE) in SETTINGS.items():
            found.append(f"{milliseconds(network, domains):.0f} ms {setting}")
        print(f"{name}: {', '.join(found)}")
