"""A GPU gives what a CPU gives. Without one, these are skipped."""

import pytest
import torch

from curvbench import CurvbenchError, Geometry, evaluate
from curvbench.evaluation.saved import SavedRun
from curvbench.evaluation.sweep import sweep
from curvbench.manifolds.surfaces import SURFACES
from curvbench.models.registry import BUILT_IN, find_model
from curvbench.scoring.scores import score
from curvbench.training import loop

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

NETWORKS = [name for name, location in BUILT_IN.items() if ".classical." not in location]


@pytest.mark.parametrize("name", NETWORKS)
def test_outputs_and_gradients_are_the_cpus(name):
    model, mesh, grid_shape = find_model(name), SURFACES["wrinkle"].mesh(16), (16, 16)
    if "sphere" in model.needs:
        mesh, grid_shape = SURFACES["sphere"].mesh(2), None
    cpu, gpu = (
        Geometry(mesh, grid_shape=grid_shape, device=device, dtype=torch.float64)
        for device in ("cpu", "cuda")
    )
    x, found = torch.randn(3, mesh.vertex_count, 3, dtype=torch.float64), []
    for geometry in (cpu, gpu):
        torch.manual_seed(0)
        network = model.cls(in_channels=3, out_channels=2, **model.told_of(geometry)).double()
        with torch.no_grad():  # Some layers start at zero, and would hide what they hold.
            for parameter in network.parameters():
                parameter += 0.05 * torch.randn(parameter.shape).to(parameter)
        output = network.to(geometry.device)(x.to(geometry.device), geometry)
        output.square().sum().backward()
        found.append([output, *(parameter.grad for parameter in network.parameters())])
    torch.testing.assert_close(*found, check_device=False, rtol=1e-6, atol=1e-6)


@pytest.fixture
def data(name, small):
    if "grid" in (needs := find_model(name).needs):
        return small("flat", "darcy", trajectories=12, resolution=16)
    return small("sphere", resolution=2) if "sphere" in needs else small()


@pytest.mark.parametrize("pde", ["vector-poisson", "barkley"])
@pytest.mark.parametrize("name", ["diffusionnet", "hermes", "curv-gt-local", "curvformer2"])
def test_vectors_and_rollouts_on_unseen_shapes_score_as_on_a_cpu(name, pde, small):
    data = small("blobs", pde, trajectories=12, resolution=420)
    options = {"augment": "rotate", "correct": True} | ({"unroll": 2} if pde == "barkley" else {})
    cpu, gpu = (
        evaluate(name, data=data, budget="smoke", lr=1e-4, device=device, **options).metrics
        for device in ("cpu", "cuda")
    )
    assert gpu["field_l2"] == pytest.approx(cpu["field_l2"], rel=1e-2)


@pytest.mark.parametrize("name", NETWORKS)
def test_weights_from_a_gpu_score_the_same_on_a_cpu(name, data, tmp_path):
    result = evaluate(name, data=data, budget="smoke", device="cuda", out=tmp_path)
    assert result.hardware["device"] == torch.cuda.get_device_name()
    predictor = SavedRun.open(tmp_path).predictor(data, "cpu")
    scores = score(predictor.predict, data.samples("test")).as_dict()
    assert scores[result.ranked_by] == pytest.approx(result.metrics[result.ranked_by], rel=1e-3)


@pytest.mark.parametrize("name", NETWORKS)
def test_a_seed_repeats(name, data):
    one, other = (evaluate(name, data=data, epochs=3, device="cuda") for _ in range(2))
    assert one.metrics == other.metrics


def test_interrupted_training_goes_on(small, tmp_path, monkeypatch):
    options = {"models": ["resnet"], "tasks": [str(small().path)], "epochs": 4, "device": "cuda"}
    (whole,) = sweep(tmp_path / "whole", **options)
    save = loop.Training._save

    def save_and_stop(self, path):
        save(self, path)
        if len(self.history.loss) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop.Training, "_save", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        sweep(tmp_path / "broken", **options)
    (resumed,) = sweep(tmp_path / "broken", **options)
    assert resumed.history == whole.history


def test_what_would_not_fit_in_the_gpu_is_refused(small):
    with pytest.raises(CurvbenchError, match="needs about"):
        evaluate("resnet", data=small(resolution=400), model_args={"width": 8192}, device="cuda")
