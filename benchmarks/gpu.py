"""Training speed of every built-in network on a GPU, against two cores of the same machine.

    python benchmarks/gpu.py [MODEL ...]

Each network has its `cpu` size, and trains on 2,500 vertices in batches of 8, as in zoo.py.
"""

import sys

import torch
from zoo import RESOLUTIONS, measure

from curvbench.models.registry import BUILT_IN, find_model
from curvbench.training.devices import choose_device

BATCH_SIZE = 8

if __name__ == "__main__":
    choose_device("cuda")  # with the harness's settings
    torch.set_num_threads(2)
    print(f"{torch.cuda.get_device_name()}\n")
    print("| Model | Samples/s on the GPU | Over two cores | MB on the GPU |\n|---|--:|--:|--:|")
    for name in sys.argv[1:] or [name for name in BUILT_IN if find_model(name).is_network]:
        torch.cuda.reset_peak_memory_stats()
        gpu, cpu = (measure(name, RESOLUTIONS[0], BATCH_SIZE, d)["speed"] for d in ("cuda", "cpu"))
        megabytes = torch.cuda.max_memory_allocated() / 1e6
        print(f"| `{name}` | {gpu:,.0f} | {gpu / cpu:.1f}× | {megabytes:,.0f} |", flush=True)
