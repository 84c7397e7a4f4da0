"""Speed of `curv-gt` at its published size, against a plain two-layer GAT of torch_geometric's.

Run from the repository's root: OMP_NUM_THREADS=1 python benchmarks/curv_gt.py
"""

import resource
import statistics
import sys
import time

import torch
from torch import nn
from torch.nn.functional import elu

from curvbench.curvature.curv_gt import CurvGT
from curvbench.layers.blocks import with_positions
from curvbench.layers.geometry import Geometry
from curvbench.manifolds.surfaces import SURFACES

BATCH, CHANNELS, ROUNDS = 20, 3, 5
TEN_TIMES_THE_VERTICES = 111  # a resolution: 111² against 35²


class PlainGAT(nn.Module):
    """Two layers of 3 × 3 channels. The batch is one graph, built once and with its loops."""

    def __init__(self, geometry):
        from torch_geometric.nn import GATConv  # Late, so that it is not in the memory measured.

        super().__init__()
        count = geometry.vertex_count
        edges = torch.cat([geometry.edges.flip(0), torch.arange(count).expand(2, -1)], dim=1)
        self.edges = torch.cat([edges + sample * count for sample in range(BATCH)], dim=1)
        self.layers = nn.ModuleList(
            GATConv(fan_in, 3, heads=3, add_self_loops=False) for fan_in in (CHANNELS + 3, 9)
        )
        self.project = nn.Linear(9, 1)

    def forward(self, x, geometry):
        h = with_positions(x, geometry).flatten(0, 1)
        for layer in self.layers:
            h = elu(layer(h, self.edges))
        return self.project(h).view(BATCH, -1, 1)


def curv_gt(geometry):
    return CurvGT(in_channels=CHANNELS, out_channels=1, geometry=geometry, **CurvGT.paper_size)


def stepper(build, resolution=None):
    """A function that runs forwards and backwards once, and returns its CPU seconds."""
    geometry = Geometry(SURFACES["wrinkle"].mesh(resolution))
    model, x = build(geometry), torch.randn(BATCH, geometry.vertex_count, CHANNELS)

    def step():
        start = time.process_time()
        model.zero_grad()
        (model(x, geometry) - x[..., :1]).square().mean().backward()
        return time.process_time() - start

    return step


def ratios(one, other):
    """Of their times. They take turns, so noise hits both alike. A turn is the best of three."""
    turns = ([min(step() for _ in range(3)) for step in (one, other)] for _ in range(ROUNDS))
    return sorted(first / second for first, second in turns)


def peak_gigabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def main():
    torch.manual_seed(0)
    print(f"Wrinkle, batch {BATCH}, {torch.get_num_threads()} threads, forwards and backwards")
    step = stepper(curv_gt)
    seconds = min(step() for _ in range(ROUNDS))
    print(f"Samples a second: {BATCH / seconds:.0f}")
    print(f"Peak memory of the whole process: {peak_gigabytes():.2f} GB (target: under 1)")
    gains = ratios(stepper(PlainGAT), step)
    print(
        f"As fast as the plain GAT: {statistics.median(gains):.2f}×, from {gains[0]:.2f} to "
        f"{gains[-1]:.2f} (target 2×, aim 3×)"
    )
    growth = statistics.median(ratios(stepper(curv_gt, TEN_TIMES_THE_VERTICES), step))
    print(f"At ten times the vertices: {growth:.1f}× the time (target: at most 12×)")


if __name__ == "__main__":
    main()
