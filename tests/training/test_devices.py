"""What travels to a device in training, and which GPU is taken."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch

from curvbench import CurvbenchError, CurvbenchWarning, evaluate
from curvbench.core.entry_points import isolated
from curvbench.training import devices, resident

ROOT = Path(__file__).parents[2]
# The transfers of each step, found as the difference between the ends of two steps.
COUNTING = """
import json, sys, torch, curvbench
from torch.optim.optimizer import register_optimizer_step_post_hook
from curvbench.training import neural
from tests import standin

class Own(torch.nn.Linear):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)

class Informed(Own):
    def loss(self, output, target, batch):
        (after,), (truth,) = batch.prediction.values(), batch.truth.values()
        return batch.data_loss + batch.mean(batch.laplacian(after - truth) ** 2)

for data, options in json.loads(sys.argv[1]):
    model, totals, runs = Informed if options.pop("own", 0) else Own, [], []
    for device in torch.device("cpu"), standin.DEVICE:
        neural.choose_device = lambda _: device
        with standin.counting() as count:
            hook = register_optimizer_step_post_hook(lambda *_: totals.append(count.totals))
            asked = {"budget": "smoke", "train_steps": 12, "lr": 0.01, "batch_size": 1, **options}
            runs.append(curvbench.validation_score(model, data=data, **asked))
            hook.remove()
    steps = [[b[k] - a[k] for k in standin.KINDS] for a, b in zip(totals[-12:], totals[-11:])]
    print(json.dumps([min(steps), *runs]))
"""


@pytest.mark.slow
def test_a_step_on_a_prepared_shape_is_one_upload_and_never_waits(small):
    heat, stored = str(small(steps=3).path), ROOT / "tests/fixtures"
    everything = {"noise": 0.1, "unroll": 3, "loss": "h1"}
    cases = [
        (heat, {"ema": 0.9}),
        (heat, everything),
        (heat, {"own": True, "unroll": 2}),
        (f"{stored}/v1/flat-darcy.zarr", {"loss": "h1"}),
        (f"{stored}/v2/moving.zarr", {"unroll": 2, "loss": "h1"}),
        (f"{stored}/v3/cells.zarr", {"loss": "h1"}),
        (f"{stored}/v2/core.zarr", {"augment": "rotate"}),
    ]
    command = [sys.executable, "-c", COUNTING, json.dumps(cases)]
    lines = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    for (_, options), line in zip(cases, lines, strict=True):
        (uploads, downloads, waits), on_cpu, on_device = json.loads(line)
        assert 1 <= uploads <= (3 if "augment" in options else 1), options
        assert (downloads, waits) == (0, 0), options
        assert on_device == pytest.approx(on_cpu, rel=1e-3), options


@pytest.mark.parametrize("name", ["v1/flat-darcy", "v2/moving", "v2/core", "v3/cells"])
def test_samples_that_stay_on_the_device_train_as_those_that_are_read(name, monkeypatch):
    data = ROOT / f"tests/fixtures/{name}.zarr"
    train = partial(evaluate, "resnet", data=data, epochs=2, lr=0.01, batch_size=3, device="cpu")
    kept = train()
    monkeypatch.setattr(resident, "KEPT_BYTES", 0)
    monkeypatch.setattr(resident, "Scaled", None)
    assert train().history["loss"] == pytest.approx(kept.history["loss"], rel=1e-5)


@pytest.fixture
def two_gpus(monkeypatch):
    """The calls that torch gets."""
    calls = []
    monkeypatch.setattr(torch, "use_deterministic_algorithms", lambda _, **k: calls.append(k))
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    for name, stub in {
        "is_available": lambda: True,
        "current_device": lambda: 0,
        "device_count": lambda: 2,
        "set_device": calls.append,
        "reset_peak_memory_stats": lambda: calls.append("reset"),
    }.items():
        monkeypatch.setattr(torch.cuda, name, stub)
    return calls


def test_a_gpu_is_taken_by_its_number_for_the_length_of_a_run(two_gpus):
    assert (devices.choose_device("auto"), two_gpus) == (torch.device("cuda:0"), [{}, "reset"])
    with isolated():
        assert devices.choose_device("cuda:1") == torch.device("cuda:1")
    assert [call for call in two_gpus if isinstance(call, int)] == [1, 0]
    with pytest.raises(CurvbenchError, match=r"cuda:2 does not exist.* only cuda:0, cuda:1"):
        devices.choose_device("cuda:2")


def test_a_device_that_is_not_there_is_refused(small, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(CurvbenchError, match="--device cuda:1 needs a GPU"):
        evaluate("resnet", data=small(), device=torch.device("cuda", 1))
    for name in "cuda:", "cuda:-1", "cuda:one", "gpu":
        with pytest.raises(CurvbenchError, match=r"Unknown device.*cuda:N"):
            evaluate("resnet", data=small(), device=name)


def test_determinism_is_strict_until_an_operation_has_no_such_form():
    torch.use_deterministic_algorithms(True)
    try:  # On a CPU too, `put_` has no deterministic form.
        with pytest.warns(CurvbenchWarning, match="put_"):
            found = devices.deterministic_if_possible(
                lambda: torch.zeros(2).put_(torch.tensor([1]), torch.ones(1))
            )
    finally:
        torch.use_deterministic_algorithms(False)
    assert found.tolist() == [0, 1]
