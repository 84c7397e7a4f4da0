"""No failure loses finished work, and each message's remedy works."""

import errno
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import trimesh

import curvbench
from curvbench import CurvbenchError, CurvbenchWarning, Dataset, Result, evaluate
from curvbench.manifolds.triangulations import grid_faces
from curvbench.training import checkpoints, memory, neural


def strip(count):
    x, y = np.meshgrid(np.linspace(0, 4, count), np.linspace(0, 1, 4), indexing="ij")
    return np.column_stack([x.ravel(), y.ravel(), 0 * x.ravel()]), grid_faces((count, 4))


def test_only_the_rims_that_were_held_are_held(tmp_path):
    vertices, faces = strip(9)
    u = np.random.default_rng(0).normal(size=(10, 2, 36))
    arrays = {"vertices": vertices, "faces": faces, "dirichlet": vertices[:, 0] == 0}
    data = Dataset.from_arrays(tmp_path / "d", **arrays, u=u, dt=1, pde="heat")
    run = evaluate(
        "fem", data=data, model_args={"mass": "lumped", "theta": 0.5}, out=tmp_path / "runs"
    )
    order = np.random.default_rng(0).permutation(36)
    trimesh.Trimesh(vertices[order], order.argsort()[faces], process=False).export(
        tmp_path / "a.obj"
    )
    trimesh.Trimesh(*strip(17), process=False).export(tmp_path / "finer.obj")

    def final(**options):
        asked = {"initial": "400 - x", "steps": 200, "overwrite": True}
        return curvbench.predict(run, tmp_path / "p", **asked, **options).read("u")[0, -1]

    for options in (
        {},
        {"mesh": tmp_path / "a.obj"},
        {"mesh": tmp_path / "finer.obj", "fixed": "x < 0.01"},
    ):
        np.testing.assert_allclose(final(**options), 400, atol=0.1)
    np.testing.assert_allclose(final(fixed="none"), 398, atol=0.1)
    with pytest.raises(CurvbenchError, match="Say which are held"):
        final(mesh=tmp_path / "finer.obj")


def test_a_full_disk_loses_no_scores(small, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    asked = {"models": ["resnet"], "tasks": [small().path], "epochs": 1}
    with monkeypatch.context() as patch:
        patch.setattr(neural, "serialised", full)
        patch.setattr(checkpoints, "serialised", full)
        with pytest.raises(CurvbenchError, match=r"No space left.*paper_l2 \d"):
            evaluate("resnet", data=small(), epochs=1, out=tmp_path)
        with pytest.warns(CurvbenchWarning) as caught:
            curvbench.sweep(tmp_path, **asked)
        assert ["checkpoint" in str(warning.message) for warning in caught] == [True, False]
    (kept,) = map(Result.load, tmp_path.glob("*.json"))
    assert (kept.status, kept.weights) == ("ok", None)
    (again,) = curvbench.sweep(tmp_path, **asked)
    assert (again.metrics, (tmp_path / again.weights).exists()) == (kept.metrics, True)


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: os.truncate(path, 500)])
def test_a_sweep_trains_again_if_a_probe_needs_weights_that_are_lost(small, tmp_path, damage):
    asked = {"models": ["resnet"], "tasks": [small().path], "epochs": 1}
    (first,) = curvbench.sweep(tmp_path, **asked)
    damage(tmp_path / first.weights)
    assert curvbench.sweep(tmp_path, **asked, dry_run=True)[0].status == "ok"
    (again,) = curvbench.sweep(tmp_path, **asked, probes="rigid")
    assert (again.metrics, again.probes["rigid"]["status"]) == (first.metrics, "ok")


@pytest.mark.parametrize(
    "arguments", ["generate --help", pytest.param("list pdes", marks=pytest.mark.slow)]
)
def test_an_encoding_without_greek_letters(arguments):
    command = [sys.executable, "-m", "curvbench", *arguments.split()]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert b"heat" in printed


def test_blocks_that_torch_keeps_on_a_gpu_count_as_free(monkeypatch):
    gpu = SimpleNamespace(
        mem_get_info=lambda _: (1, 10), memory_reserved=lambda _: 8, memory_allocated=lambda _: 2
    )
    monkeypatch.setattr(memory.torch, "cuda", gpu)
    assert memory._free_on(None) == 7


def test_memory_is_checked_for_a_network_that_runs_on_its_own_mesh_alone(small, monkeypatch):
    class Rigid(torch.nn.Module):
        def __init__(self, in_channels, out_channels, width):
            super().__init__()
            self.shift = torch.nn.Parameter(torch.zeros(625, width))

        def forward(self, x):
            return (x[..., :1] + self.shift).tanh().mean(dim=-1, keepdim=True)

    monkeypatch.setattr("curvbench.core.limits.free_memory", lambda: 1e7)
    asked = {"data": small(resolution=25), "epochs": 1, "batch_size": 20}
    assert evaluate(Rigid, model_args={"width": 10}, **asked).status == "ok"
    with pytest.raises(CurvbenchError, match="needs about"):  # 20 × 625 × 300 numbers are 15 MB.
        evaluate(Rigid, model_args={"width": 300}, **asked)
