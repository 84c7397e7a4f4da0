"""A GPU gives what a CPU gives. Without one these are skipped, unless `make gpu` rehearses."""

import subprocess
import sys

import pytest
import torch

from curvbench import CurvbenchError, evaluate
from curvbench.core.entry_points import isolated
from curvbench.evaluation.saved import SavedRun
from curvbench.evaluation.sweep import sweep
from curvbench.scoring.scores import score
from curvbench.training import loop
from curvbench.training.devices import choose_device
from tests.networks import NETWORKS, built, data_for, outcome

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
on_real_cuda = pytest.mark.skipif(torch.version.cuda is None, reason="the stand-in cannot do it")


@pytest.mark.parametrize("name", NETWORKS)
def test_outputs_and_gradients_are_the_cpus(name):
    with isolated():
        both = map(choose_device, ["cpu", "cuda"])
        found = [outcome(*built(name, device=x, dtype=torch.float64)) for x in both]
    torch.testing.assert_close(*found, check_device=False, rtol=1e-6, atol=1e-6)


@pytest.fixture
def data(name, small):
    return data_for(name, small)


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


@on_real_cuda
def test_what_would_not_fit_in_the_gpu_is_refused(small):
    with pytest.raises(CurvbenchError, match="needs about"):
        evaluate("resnet", data=small(resolution=400), model_args={"width": 8192}, device="cuda")


@pytest.mark.parametrize(
    ("option", "value"),
    [("ema", 0.5), ("precision", "bf16"), pytest.param("compile", True, marks=on_real_cuda)],
)
def test_a_training_option_scores_as_on_a_cpu(option, value, small):
    asked = {"data": small(), "epochs": 2, "lr": 1e-3}
    cpu = evaluate("diffusionnet", device="cpu", ema=value if option == "ema" else 0, **asked)
    gpu = evaluate("diffusionnet", device="cuda:0", **{option: value}, **asked)
    assert gpu.score == pytest.approx(cpu.score, rel=5e-2 if option == "precision" else 1e-2)


PAST_THE_END = """
import torch

class PastTheEnd(torch.nn.Linear):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)

    def forward(self, x, geometry):
        index = torch.full([1], 10**6 * x.is_cuda, device=x.device)
        return super().forward(x) + x[:, index, :1]
"""


@on_real_cuda
def test_an_assertion_in_a_kernel_fails_only_its_own_run(small, tmp_path):
    (tmp_path / "m.py").write_text(PAST_THE_END)
    flags = f"--models m.py:PastTheEnd,resnet --tasks {small().path} --budget smoke --device cuda"
    command = [sys.executable, "-m", "curvbench", "sweep", *flags.split()]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "1 failed, 1 ok" in said.stdout, said.stderr
