"""What the authors' code would gain over some departures from it, on validation data.

    python benchmarks/departures.py [MODEL ...]

Each line gives a network's score as it is here, then with what its authors have, and their ratio.
Each side has the best of the learning rates that are listed for it.
"""

import argparse
import math

import torch
from torch import nn
from torch.nn.functional import gelu, layer_norm

from curvbench import validation_score
from curvbench.baselines.attention.oformer import OFormer
from curvbench.baselines.graph.graph_unet import GraphUNet
from curvbench.baselines.grid.f_fno import FFNO
from curvbench.baselines.grid.factformer import FactFormer
from curvbench.baselines.grid.lsm import LSM
from curvbench.baselines.spectral.gino import GINO
from curvbench.curvature.curv_gt import CurvGT
from curvbench.layers.blocks import mlp
from curvbench.layers.fourier import FourierLayer
from curvbench.layers.softmax_free import kernel_integral


class Apply(nn.Module):
    """function(v, *parts) as a layer."""

    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, v):
        return self.function(v, *self.parts)


def channels_last(layer):
    return Apply(lambda v, layer: layer(v.movedim(-1, 1)).movedim(1, -1), layer)


class PlacedBlock(nn.Module):
    def __init__(self, attention, scale=8, width=20):
        super().__init__()
        self.attention, self.norm = attention, nn.LayerNorm(width)
        self.register_buffer("waves", 2 * math.pi * scale * torch.randn(2, width // 2))
        self.embed = nn.Linear(width, width)

    def forward(self, v):
        rows, columns = (torch.linspace(0, 1, size) for size in v.shape[1:3])
        angles = rows[:, None, None] * self.waves[0] + columns[:, None] * self.waves[1]
        v = v + self.embed(torch.cat([angles.cos(), angles.sin()], -1))
        h = self.norm(v)
        return v + self.attention(h) - h


def factformer(in_channels, out_channels):
    network = FactFormer(in_channels=in_channels, out_channels=out_channels, revision=1)
    blocks = [PlacedBlock(attention) for attention in network.body]
    expand, step = nn.Linear(20, 40), nn.Sequential(nn.LayerNorm(40), mlp(40, 20, 40))
    tail = expand, Apply(lambda v, step: v + step(v), step), channels_last(nn.GroupNorm(4, 40))
    network.body, network.project = nn.Sequential(*blocks, *tail), mlp(40, 40, 20, out_channels)
    return network


def lsm(in_channels, out_channels):
    network = LSM(in_channels=in_channels, out_channels=out_channels)
    for pair in [*network.body.down, *network.body.up]:
        for place in 3, 1:
            pair.insert(place, channels_last(nn.BatchNorm2d(pair[0].out_channels)))
    return network


def f_fno(in_channels, out_channels):
    network = FFNO(in_channels=in_channels, out_channels=out_channels, layers=24, shared=True)
    for weight in network.body.spectral.parameters():  # Xavier's start, with a gain of 0.1
        nn.init.normal_(weight, std=0.1 / math.sqrt(2 * 12 * 16))
    return network


def sines(points):
    angles = (points[..., None] * torch.tensor([1.0, 2.0, 4.0]) * (math.pi / 2)).flatten(-2)
    return torch.cat([points, angles.cos(), angles.sin()], -1)


class NormedFourierLayer(FourierLayer):
    def __init__(self, width=10):
        super().__init__(width, modes=3, dimension=3)
        self.first, self.second = (channels_last(nn.GroupNorm(1, width)) for _ in range(2))
        self.mlp, self.gate = mlp(width, width, width), nn.Parameter(torch.ones(width))

    def forward(self, v):
        h = gelu(self.pointwise(v) + self.first(self.spectral(v)))
        return gelu(self.second(self.mlp(h) + self.gate * v))


def gino(in_channels, out_channels):
    network = GINO(in_channels=in_channels, out_channels=out_channels)
    for integral in network.encoder, network.decoder:
        integral.kernel = nn.Sequential(Apply(sines), mlp(42, 32, 32, 10))
    network.lift_grid = nn.Sequential(Apply(sines), nn.Linear(28, 10))
    network.layers = nn.Sequential(mlp(10, 20, 10), *(NormedFourierLayer() for _ in range(3)))
    return network


def graph_unet(in_channels, out_channels):
    network, seen = GraphUNet(in_channels=in_channels, out_channels=out_channels), {}
    network.lift.register_forward_hook(lambda _, __, lifted: seen.update(lifted=lifted))
    parted = Apply(lambda total: torch.cat([total - seen["lifted"], seen.pop("lifted")], -1))
    network.project = nn.Sequential(parted, mlp(96, 48, out_channels))
    return network


class RotaryAttention(nn.Module):
    """One head, which turns by up to `highest` radians for half a side."""

    def __init__(self, width, highest, axes):
        super().__init__()
        pairs = torch.arange(width // 2)
        self.axis, self.frequency = pairs % axes, highest ** (pairs // axes / (pairs[-1] // axes))
        self.projections = nn.ModuleList(nn.Linear(size, width) for size in (width, 32, 32))
        self.out = nn.Linear(width, width)

    def forward(self, h, context, positions, mass):
        sources = zip(self.projections, (h, context, context), strict=True)
        q, k, v = (project(x) for project, x in sources)
        k, v = (layer_norm(x, x.shape[-1:]) for x in (k, v))
        turns = torch.exp(1j * positions[:, self.axis] * self.frequency)
        q, k = (torch.view_as_complex(x.unflatten(-1, (-1, 2))) * turns for x in (q, k))
        q, k = (torch.view_as_real(x).flatten(-2) for x in (q, k))
        return self.out(kernel_integral(q, k, v, mass))


def oformer(in_channels, out_channels, highest=8.0, axes=3):
    network = OFormer(in_channels=in_channels, out_channels=out_channels)
    *layers, last = (RotaryAttention(width, highest, axes) for width in (32, 32, 48))
    network.attention, network.cross_attention = nn.ModuleList(layers), last
    return network


def curv_gt(in_channels, out_channels, geometry):
    network = CurvGT(in_channels=in_channels, out_channels=out_channels, geometry=geometry)
    for mixer in network.attend:
        mixer.project.insert(
            0, Apply(lambda h: layer_norm(h.movedim(0, -1), h.shape[:1]).movedim(-1, 0))
        )
    return network


def side(model, *rates, **model_args):
    return [{"model": model, "lr": lr, "model_args": model_args} for lr in rates]


TORUS, FLOW = "torus/heat", "flat/navier-stokes"
DEEP = {"layers": 24, "shared": True}
# The model, the data, the epochs, ours, and the authors'.
STUDIES = [
    ("graph-unet", TORUS, 30, side("graph-unet", 0.02), side(graph_unet, 0.02)),
    ("mgkn", "bunny/heat", 10, side("mgkn", 0.02), side("mgkn", 0.02, levels=5)),
    ("deeponet", TORUS, 30, side("deeponet", 1e-3), side("deeponet", 3e-4, 1e-3, sensors=512)),
    ("gino", TORUS, 30, side("gino", 0.005), side(gino, 0.005)),
    ("f-fno", FLOW, 3, side("f-fno", 0.005, **DEEP), side(f_fno, 0.005)),
    ("lsm", FLOW, 6, side("lsm", 0.005), side(lsm, 0.005, 0.02)),
    ("factformer", FLOW, 6, side("factformer", 0.02), side(factformer, 0.02)),
    ("oformer", FLOW, 4, side(oformer, 0.005), side(oformer, 0.005, highest=32.0, axes=2)),
    ("curv-gt", TORUS, 30, side("curv-gt", 0.02), side(curv_gt, 0.02)),
]


def main(models):
    for name, task, epochs, *sides in (study for study in STUDIES if study[0] in models):
        ours, theirs = (
            min(validation_score(task=task, epochs=epochs, **run) for run in runs) for runs in sides
        )
        print(f"{name} on {task}: {ours:.3g}, {theirs:.3g}, {ours / theirs:.2f}×", flush=True)


if __name__ == "__main__":
    known = [study[0] for study in STUDIES]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", metavar="MODEL", help="all, if none is named")
    models = parser.parse_args().models or known
    if strangers := set(models) - set(known):
        parser.error(f"there is no study of {', '.join(strangers)}")
    torch.set_num_threads(1)
    main(models)
