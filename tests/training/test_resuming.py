"""An interrupted run ends exactly as a whole one does, whatever its network and optimiser hold."""

import os
import random
from collections import deque
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from torch import nn, optim

import curvbench
from curvbench.models.registry import find_model
from curvbench.training.fitting import fit_model
from curvbench.training.options import Options


class Base(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.lift, self.project = nn.Linear(in_channels, 6), nn.Linear(6, out_channels)
        self.build()

    def build(self):
        self.weight = nn.Parameter(torch.randn(6, 6))

    def mix(self, h):
        return h @ self.weight

    def forward(self, x):
        return self.project(self.mix(self.lift(x).tanh()))


class Transposed(Base):
    def build(self):
        self.weight = nn.Parameter(torch.randn(6, 6).T)


class TransposedWithOwnAdam(Transposed):
    def configure_optimizer(self, lr):
        return optim.Adam(self.parameters(), lr, fused=True)


class Sliced(Base):
    def build(self):
        self.weight = nn.Parameter(torch.randn(6, 12)[:, ::2])


class Tied(Base):
    def build(self):
        self.one, self.other, self.norm = nn.Linear(6, 6), nn.Linear(6, 6), nn.BatchNorm1d(6)
        self.other.weight, self.view = self.one.weight, self.one.bias.detach()

    def mix(self, h):
        return self.norm(self.other(self.one(h).tanh() + self.view).mT).mT


class Complex(Base):
    def build(self):
        self.weight = nn.Parameter(torch.randn(6, 6, dtype=torch.complex128).T)

    def mix(self, h):
        return (h.to(self.weight.dtype) @ self.weight).abs().float()


class Counting(Base):
    """None of this is in its `state_dict`."""

    def build(self):
        self.calls, self.means = 0, {"h": torch.zeros(6)}
        self.register_buffer("last", torch.zeros(6), persistent=False)

    def mix(self, h):
        if self.training:
            self.calls += 1
            self.means["h"].lerp_(h.detach().mean(dim=(0, 1)), 0.1)
            self.last += 0.01
        return h * (1 + self.calls / 20) - self.means["h"] + self.last


class Drawing(Base):
    def build(self):
        self.own, self.rng = torch.Generator().manual_seed(0), np.random.default_rng(0)

    def mix(self, h):
        drawn = random.random() + np.random.rand() + self.rng.random()  # noqa: NPY002
        return h * (drawn + torch.rand(6, generator=self.own) if self.training else 2)


class Peculiar(optim.SGD):
    def step(self):
        self.taken = getattr(self, "taken", 0) + 1
        for p in self.param_groups[0]["params"]:
            state = self.state[p] = self.state[p] or {
                "sum": torch.full((), 1e9, dtype=torch.float64),
                "latest": deque(maxlen=2),
                "by step": {},
                "kind": "norm",
            }
            size = getattr(p.grad, state["kind"])()
            state["sum"] += size
            state["latest"].append(size)
            state["by step"][self.taken] = np.array([float(size)])
            p.grad *= sum(state["latest"]) / (state["sum"] - 1e9) / state["by step"][1][0]
        super().step()


class OwnState(Base):
    def configure_optimizer(self, lr):
        return Peculiar(self.parameters(), lr)


class Caching(Base):
    """The cache belongs to the shape that it was made for."""

    def forward(self, x, geometry):
        if getattr(self, "geometry", None) is not geometry:
            self.geometry, self.heights = geometry, geometry.positions[:, :1].clone()
        return super().forward(x) + self.heights


def history_of(model, data, folder, stops=(), **options):
    """With the rounds that were trained."""
    trained = []

    def watch(now):
        trained.append(now.number)
        if now.number in stops:
            raise KeyboardInterrupt

    asked = Options(epochs=4, lr=0.01, callbacks=[watch], **options)
    for _ in stops:
        with pytest.raises(KeyboardInterrupt):
            fit_model(find_model(model), data, asked, folder)
    fit = fit_model(find_model(model), data, asked, folder)
    prediction = fit.predictor.predict(data.samples("test").batch(0).inputs)
    return fit.history, prediction.tolist(), trained


@pytest.mark.parametrize(
    "model", [Transposed, TransposedWithOwnAdam, Sliced, Tied, Complex, Counting, Drawing, OwnState]
)
def test_any_state_resumes(small, tmp_path, model):
    assert history_of(model, small(), tmp_path, (1, 3)) == history_of(model, small(), None)


@pytest.mark.parametrize("options", [{"ema": 0.8}, {"precision": "bf16"}], ids=str)
def test_the_options_resume(small, tmp_path, options):
    whole = history_of(Tied, small(), None, **options)
    assert history_of(Tied, small(), tmp_path, (2, 4), **options) == whole


def test_a_cache_is_not_restored_without_its_shape(tmp_path):
    data = curvbench.Dataset(Path(__file__).parents[1] / "fixtures/v2/core.zarr")
    assert history_of(Caching, data, tmp_path, (1, 2, 3)) == history_of(Caching, data, None)


def test_a_slice_of_a_tensor_trains_as_its_copy_does(small):
    class Copied(Base):
        def build(self):
            self.weight = nn.Parameter(torch.randn(6, 12)[:, ::2].contiguous())

    sliced, copied = (history_of(model, small(), None)[0]["loss"] for model in (Sliced, Copied))
    assert sliced == pytest.approx(copied, rel=1e-4)


def test_a_damaged_checkpoint_costs_only_time(small, tmp_path):
    whole = history_of(Base, small(), tmp_path)
    (checkpoint,) = tmp_path.iterdir()
    os.truncate(checkpoint, 500)
    assert history_of(Base, small(), tmp_path) == whole


@pytest.mark.skipif(not psutil.LINUX, reason="reads modes and maps")
def test_files_follow_the_umask_and_do_not_stay_mapped(small, tmp_path):
    before = os.umask(0o027)
    try:
        history_of(Base, small(), tmp_path, (2,))
        run = curvbench.evaluate("resnet", data=small(), budget="smoke", out=tmp_path)
    finally:
        os.umask(before)
    assert [file.stat().st_mode & 0o777 for file in tmp_path.glob("*.safetensors")] == [0o640] * 2
    module = curvbench.load(run).module()
    assert not [x for x in psutil.Process().memory_maps() if str(tmp_path) in x.path], module
