"""LA2Former's local attention against its equations as printed, forwards and backwards.

Run from the repository's root: python benchmarks/la2former.py
"""

import statistics
import sys
import time
from pathlib import Path

import numpy as np
import torch

from curvbench.baselines.attention.la2former import LocalAttention, patches
from curvbench.layers.geometry import Geometry
from curvbench.manifolds.mesh import Mesh

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.baselines.la2former_reference import local_attention

WIDTH, BATCH, ROUNDS = 128, 2, 4
CASES = [(972, 30, 15), (7225, 40, 30)]  # points, neighbours, target: its Elasticity and Darcy


def seconds(forward, grad):
    start = time.perf_counter()
    forward().backward(grad)
    return time.perf_counter() - start


def compare(points, count):
    """Median seconds of the fast and the literal form, which take turns."""
    positions = np.random.default_rng(0).random((points, 3)) * [1, 1, 0]
    geometry = Geometry(Mesh(positions, np.zeros((0, 3), np.int64)), mass=np.ones(points))
    layer = LocalAttention(WIDTH, WIDTH // 2, neighbours=count)
    h = torch.randn(BATCH, points, WIDTH, requires_grad=True)
    grad = torch.randn(BATCH, points, WIDTH // 2)

    def fast():
        return layer(h, patches(geometry, count))

    def literal():
        return local_attention(layer, h, geometry.neighbours(count))

    with torch.no_grad():
        torch.testing.assert_close(fast(), literal(), atol=1e-4, rtol=1e-4)
    fast_times, literal_times = [], []
    for _ in range(ROUNDS):
        fast_times += [seconds(fast, grad) for _ in range(8)]
        literal_times += [seconds(literal, grad)]
    return statistics.median(fast_times), statistics.median(literal_times)


def main():
    torch.manual_seed(0)
    print(f"Width {WIDTH} to {WIDTH // 2}, batch {BATCH}, {torch.get_num_threads()} threads")
    for points, count, target in CASES:
        fast, literal = compare(points, count)
        print(
            f"{points} points, K = {count}: {1e3 * fast:.1f} ms against {1e3 * literal:.0f} ms: "
            f"{literal / fast:.1f}× (target {target}×)"
        )


if __name__ == "__main__":
    main()
