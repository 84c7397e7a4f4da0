"""Training speed and peak memory of every built-in network, on a small mesh and a large one.

    python benchmarks/zoo.py [MODEL ...] [--batch-size N]

Each network, at its `cpu` size, trains on random fields over an elliptic paraboloid, in a process
of its own for each mesh. One that needs a sphere gets that of the nearest size. The first step,
which also prepares the geometry, is timed apart. Memory is the process's peak, less what it held
before the network was built.
"""

import argparse
import json
import math
import subprocess
import sys
import time

from curvbench.evaluation.results import machine
from curvbench.models.registry import BUILT_IN, find_model

RESOLUTIONS = (50, 158)  # 2,500 and 24,964 vertices
TIMED_SECONDS = 0.3  # steps are taken until this has passed
SLOW_STEP_SECONDS = 15  # a first step as long as this is not repeated


def measure(name: str, resolution: int, batch_size: int, device: str = "cpu") -> dict[str, float]:
    import psutil
    import torch

    from curvbench.core.allocator import keep_freed_memory
    from curvbench.layers.geometry import Geometry
    from curvbench.manifolds.surfaces import EllipticParaboloid
    from curvbench.manifolds.triangulations import icosphere

    keep_freed_memory()  # as the training loop does
    model, surface = find_model(name), EllipticParaboloid()
    mesh, grid_shape = surface.mesh(resolution), surface.grid_shape(resolution)
    if "sphere" in model.needs:
        mesh, grid_shape = icosphere(round(math.log(mesh.vertex_count / 10, 4))), None
    geometry = Geometry(mesh, grid_shape=grid_shape, device=device)
    x, target = torch.randn(batch_size, mesh.vertex_count, 3).to(device).split([2, 1], dim=-1)
    torch.optim.Adam([torch.zeros(1)]).step()  # Its imports are no cost of the network's.
    before, start = psutil.Process().memory_info().rss, time.perf_counter()
    network = model.cls(in_channels=2, out_channels=1, **model.told_of(geometry)).to(device)
    optimizer = torch.optim.Adam(network.parameters(), fused=True)

    def step(start: float) -> float:
        optimizer.zero_grad()
        loss = (network(x, geometry) - target).square().mean()
        loss.backward()
        optimizer.step()
        loss.item()  # which waits for a GPU
        return time.perf_counter() - start

    first, durations = step(start), []
    while sum(durations) < TIMED_SECONDS and first < SLOW_STEP_SECONDS:
        durations.append(step(time.perf_counter()))
    return {
        "vertices": geometry.vertex_count,
        "first": first,
        "speed": batch_size / min(durations, default=first),
        "megabytes": (machine.peak_memory() - before) / 1e6,
    }


def in_own_process(name: str, resolution: int, batch_size: int) -> dict[str, float]:
    options = ["--batch-size", str(batch_size), "--measure", str(resolution)]
    output = subprocess.check_output([sys.executable, __file__, name, *options])
    return json.loads(output)


def print_table(names: list[str], batch_size: int) -> None:
    small, large = (f"{resolution**2:,}" for resolution in RESOLUTIONS)
    print(f"Batches of {batch_size}. Time grows as the vertices to the power given.\n")
    print(
        f"| Model | Samples/s at {small} | at {large} | Power | MB at {small} | at {large} "
        f"| First step at {large} (s) |\n|---|{'--:|' * 6}"
    )
    for name in names:
        a, b = (in_own_process(name, resolution, batch_size) for resolution in RESOLUTIONS)
        power = math.log(a["speed"] / b["speed"], b["vertices"] / a["vertices"])
        print(
            f"| `{name}` | {a['speed']:,.0f} | {b['speed']:,.1f} | {power:.2f} "
            f"| {a['megabytes']:,.0f} | {b['megabytes']:,.0f} | {b['first']:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", metavar="MODEL", help="all, if none is named")
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--measure", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        print(json.dumps(measure(arguments.models[0], arguments.measure, arguments.batch_size)))
    else:
        names = arguments.models or [name for name in BUILT_IN if find_model(name).is_network]
        print_table(names, arguments.batch_size)
