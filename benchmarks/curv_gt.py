"""Speed of `curv-gt` at its published size, against a plain two-layer GAT of torch_geometric's.

Run from the repository's root: python benchmarks/curv_gt.py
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

BATCH, CHANNELS, ROUNDS = 20, 3, 7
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
    """A function that runs forwards and backwards once, and returns the seconds that took."""
    geometry = Geometry(SURFACES["wrinkle"].mesh(resolution))
    model, x = build(geometry), torch.randn(BATCH, geometry.vertex_count, CHANNELS)

    def step():
        start = time.perf_counter()
        model.zero_grad()
        (model(x, geometry) - x[..., :1]).square().mean().backward()
        return time.perf_counter() - start

    return step


def medians(*steps):
    """They take turns, so noise hits all alike. A turn counts its best of three steps."""
    rounds = [[min(step() for _ in range(3)) for step in steps] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def peak_gigabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def main():
    torch.manual_seed(0)
    print(f"Wrinkle, batch {BATCH}, {torch.get_num_threads()} threads, forwards and backwards")
    step = stepper(curv_gt)
    medians(step)
    print(f"Peak memory of the whole process: {peak_gigabytes():.2f} GB (target: under 1)")
    ours, theirs = medians(step, stepper(PlainGAT))
    print(
        f"Samples a second: curv-gt {BATCH / ours:.0f}, plain GAT {BATCH / theirs:.0f}: "
        f"{theirs / ours:.1f}× (target 1.5×, aim 3×)"
    )
    small, large = medians(step, stepper(curv_gt, TEN_TIMES_THE_VERTICES))
    print(f"At ten times the vertices: {large / small:.1f}× the time (target: at most 12×)")


if __name__ == "__main__":
    main()
