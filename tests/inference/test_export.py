"""`curvbench export`: its files give what `rollout` does, in a process that lacks curvbench."""

import subprocess
import sys
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh
from torch import nn

from curvbench import CurvbenchError, CurvbenchWarning, Dataset, evaluate, export, load
from tests.datasets.cars import cars
from tests.inference.test_module import trained
from tests.inference.test_travel import QUICK, Z, heating, posed
from tests.networks import built

pytestmark = pytest.mark.filterwarnings("ignore::curvbench.CurvbenchWarning")

ELSEWHERE = """
import json, sys
sys.modules["curvbench"] = None
import numpy as np, onnxruntime, torch
given, notes = dict(np.load("given.npz")), {"curvbench.json": ""}
session = onnxruntime.InferenceSession("step.onnx")
found = dict(zip((f"onnx {x.name}" for x in session.get_outputs()), session.run(None, given)))
step = torch.export.load("step.pt2", extra_files=notes).module()
tensors = {name: torch.tensor(x, requires_grad=True) for name, x in given.items()}
outputs = step(**tensors)
found |= {f"pt2 {name}": x.detach() for name, x in outputs.items()}
next(iter(outputs.values())).sum().backward()
found |= {f"slope {name}": x.grad for name, x in tensors.items()}
assert session.get_modelmeta().custom_metadata_map == notes
np.savez("found.npz", vertices=json.loads(notes["curvbench.json"])["vertices"], **found)
"""


def exported(cli, *options, **given):
    for out in ("step.onnx", "step.pt2"):
        outcome = cli("export", "runs", "--out", out, *options)
        assert (outcome.code, "one sample only" in outcome.err) == (0, False), outcome.err
    np.savez("given.npz", **{name: np.array(x, "f4") for name, x in given.items()})
    subprocess.run([sys.executable, "-c", ELSEWHERE], check=True)
    return np.load("found.npz")


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("diffusionnet", {}),
        *(
            pytest.param(x, {}, marks=pytest.mark.slow)
            for x in ("transolver", "meshgraphnet", "gat")
        ),
        *(
            pytest.param(x, {"model_args": {"layers": 1}}, marks=pytest.mark.slow)
            for x in ("curvformer", "curvformer2", "curv-gt-local")
        ),
        pytest.param("transolver", {"points": 16}, marks=pytest.mark.slow),
    ],
)
def test_the_files_match_without_curvbench(model, options, tmp_path, cli):
    surrogate = trained(model, heating(tmp_path / "data.zarr"), tmp_path, **options)
    rates = np.linspace(12, 28, 5)
    starts = 300 + np.outer(rates / 3, Z)
    found = exported(cli, u=starts, q=rates)
    expected = [surrogate.rollout(1, u=u, q=q).u[1] for u, q in zip(starts, rates, strict=True)]
    np.testing.assert_allclose(found["onnx u_next"], expected, atol=1e-4)
    np.testing.assert_allclose(found["pt2 u"], expected, atol=1e-4)
    module, u, q = surrogate.module(), torch.tensor(starts), torch.tensor(rates)
    slopes = (module(u=u, q=q + 1e-6)["u"] - module(u=u, q=q - 1e-6)["u"]).sum(1) / 2e-6
    np.testing.assert_allclose(found["slope q"], slopes, rtol=1e-3, atol=1e-4)


@pytest.mark.slow
def test_an_ensemble_of_drag_is_exported_for_a_new_file(tmp_path, cli):
    options = {"record": "drag = integral(p*nx)"}
    data = Dataset.from_samples(tmp_path / "d", cars(), ["speed"], ["p"], **options)
    surrogate = trained("resnet", data, tmp_path, seeds=2)
    (ball := trimesh.creation.icosphere(1)).export("ball.ply")
    found, expected = (
        exported(cli, "--mesh", "ball.ply", speed=[1.5]),
        surrogate.rollout(mesh=ball, speed=1.5),
    )
    np.testing.assert_allclose(found["vertices"], ball.vertices, atol=1e-6)
    for kind in ("onnx", "pt2"):
        for name in ("drag", "drag_std", "p", "p_std"):
            np.testing.assert_allclose(found[f"{kind} {name}"][0], expected[name], atol=1e-5)


@pytest.mark.slow
def test_the_file_of_a_posed_problem_sets_its_fixed_values(tmp_path, cli):
    surrogate = trained("resnet", posed(tmp_path / "data.zarr"), tmp_path)
    expected = surrogate.rollout(1, q=1.5, s=7)
    given = {
        name: [x[0] if "time" in x.dims else x] for name, x in expected[surrogate.inputs].items()
    }
    found = exported(cli, **given)
    for name in ("onnx u_next", "pt2 u"):
        np.testing.assert_allclose(found[name][0], expected.u[1], atol=1e-4)


class Plain(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.layer = nn.Linear(in_channels, out_channels)

    def forward(self, x, geometry):
        return self.layer(x)


class Counting(Plain):
    def forward(self, x, geometry):
        return self.layer(x) + geometry.positions[:, :1].expand(len(x), -1, -1)


class Noisy(Plain):
    def forward(self, x, geometry):
        return self.layer(x + torch.randn_like(x))


class Branching(Plain):
    def forward(self, x, geometry):
        return self.layer(x if x.sum() > 0 else -x)


@pytest.mark.parametrize(
    ("model", "cause"),
    [(Noisy, "differs from the model's"), (Branching, "test_export.py, line")],
)
def test_a_model_that_no_file_matches_leaves_the_old_file(model, cause, tmp_path):
    result = evaluate(model, data=heating(tmp_path / "d"), out=tmp_path / "run", **QUICK)
    (out := tmp_path / "step.pt2").write_text("mine")
    with pytest.raises(CurvbenchError, match=f"nothing was written.*{cause}"):
        export(result, out, model=model, overwrite=True)
    assert out.read_text() == "mine"
    assert {path.name for path in tmp_path.iterdir()} == {"d", "run", "step.pt2"}


def test_a_model_that_fixes_its_batch_is_exported_for_one_sample(tmp_path):
    given = [x | {"speed [m/s]": x["speed"]} for x in cars(subdivisions=1)]
    given = [x | {"vertices": given[0]["vertices"]} for x in given]
    data = Dataset.from_samples(tmp_path / "d", given, ["speed [m/s]"], ["heat"])
    result = evaluate(Counting, data=data, out=tmp_path / "run", **QUICK)
    with pytest.warns(CurvbenchWarning, match="one sample only"):
        step = torch.export.load(export(result, tmp_path / "step.pt2", model=Counting)).module()
    expected = load(result, model=Counting).rollout(**{"speed [m/s]": 1.5}).heat
    np.testing.assert_allclose(
        step(input_0=torch.tensor([1.5]))["heat"][0].detach(), expected, 1e-6
    )


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("name", ["curvformer2", "curvformer", "gat", "la2former"])
def test_the_legacy_onnx_exporter_is_refused_where_it_would_be_wrong(name):
    network, geometry, x = built(name, resolution=6)
    forward = network.forward
    network.forward = lambda x: forward(x, geometry)
    with pytest.raises(CurvbenchError, match="curvbench export"):
        torch.onnx.export(network, (x,), BytesIO(), dynamo=False)


def test_a_direction_is_refused_since_its_axes_are_found_outside_torch(tmp_path):
    given = [x | {"fibre": np.tile([0, 0, 1.0], (80, 1))} for x in cars(subdivisions=1)]
    given = [x | {"vertices": given[0]["vertices"]} for x in given]
    inputs = ["speed", "fibre"]
    data = Dataset.from_samples(tmp_path / "d", given, inputs, ["heat"], directions=["fibre"])
    result = evaluate(Plain, data=data, out=tmp_path / "run", **QUICK)
    with pytest.raises(CurvbenchError, match="main axes of fibre"):
        export(result, tmp_path / "step.pt2", model=Plain)


def test_what_cannot_be_exported_is_refused_with_the_cause(small, cli):
    evaluate("fem", data=small(), out="fem")
    Path("mine.pt2").write_text("mine")
    assert "is a classical model" in cli("export", "fem", "--out", "a.pt2").err
    assert ".pt2 or .onnx" in cli("export", "fem", "--out", "a.pt").err
    assert "--overwrite" in cli("export", "fem", "--out", "mine.pt2").err
    assert not list(Path().glob("a.*"))
