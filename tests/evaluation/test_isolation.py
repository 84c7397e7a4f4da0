"""The harness and a user's code cannot disturb each other."""

import os
import pickle
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import curvbench
from curvbench import Dataset, Predictor, evaluate
from curvbench.core import torch_settings


def draws():
    return random.random(), np.random.uniform(), torch.rand(()).item()  # noqa: NPY002


def seed():
    random.seed(5)
    np.random.seed(5)  # noqa: NPY002
    torch.manual_seed(5)


def test_the_callers_generators_go_on_as_they_were(small, tmp_path):
    data = small()
    run = evaluate("resnet", data=data, epochs=1, out=tmp_path / "runs")
    seed()
    expected = [draws() for _ in range(5)]
    seed()
    for work, wanted in zip(
        [
            lambda: curvbench.validation_score("resnet", data=data, epochs=1),
            lambda: evaluate("persistence", data=data),
            lambda: evaluate(from_run=run, probes="rigid"),
            lambda: curvbench.sweep(tmp_path / "more", models="persistence", tasks=data),
            lambda: curvbench.predict(run, tmp_path / "p", initial="x", steps=1),
        ],
        expected,
        strict=True,
    ):
        work()
        assert draws() == wanted


@pytest.mark.slow
def test_torch_is_not_left_seeded_by_the_run_that_imports_it(small):
    script = (
        f"import curvbench; curvbench.validation_score('resnet', data={str(small().path)!r}, "
        "epochs=1); import torch; print(torch.initial_seed())"
    )
    assert int(subprocess.check_output([sys.executable, "-c", script])) != 0


def test_the_callers_settings_do_not_reach_a_run(small):
    expected = evaluate("resnet", data=small(), epochs=1).metrics
    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad(), torch.autocast("cpu"), torch.device("meta"), np.errstate(all="raise"):
            assert evaluate("resnet", data=small(), epochs=1).metrics == expected
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert pickle.loads(pickle.dumps(curvbench.evaluate)) is curvbench.evaluate


def switches():
    backends = torch.backends
    return (
        torch.get_num_threads(),
        torch.get_float32_matmul_precision(),
        *(backends.cudnn.benchmark, backends.mkldnn.enabled, backends.cuda.flash_sdp_enabled()),
        *(torch.are_deterministic_algorithms_enabled(), sys.float_info.min / 2),
    )


MEDDLER = """
import torch

torch.set_float32_matmul_precision("high")
torch.backends.cudnn.benchmark = True

class Meddler(torch.nn.Linear):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)
        torch.set_num_threads(2)
        torch.backends.mkldnn.enabled = False
        torch.backends.cuda.enable_flash_sdp(False)
        torch.set_deterministic_debug_mode(2)
"""


def test_a_models_switches_are_recorded_and_reach_nothing_else(small, tmp_path):
    (tmp_path / "meddler.py").write_text(MEDDLER)
    before, model = switches(), f"{tmp_path}/meddler.py:Meddler"
    alone = evaluate(model, data=small(), epochs=1)
    assert switches() == before
    swept, plain = curvbench.sweep(tmp_path, models=[model, "resnet"], tasks=small(), epochs=1)
    assert switches() == before
    expected = {"float32_matmul_precision": "high", "cudnn.benchmark": True, "flash_sdp": False}
    for run in alone, swept:
        assert run.hardware["threads"] == 2
        assert run.hardware["torch_settings"].items() >= expected.items()
    assert plain.hardware["threads"] == before[0]
    assert not plain.hardware.get("torch_settings", {}).keys() & expected.keys()


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_the_callers_switches_are_recorded_and_kept(small, tmp_path, workers):
    with torch_settings.restored():
        torch.set_float32_matmul_precision("high")
        before = switches()
        (run,) = curvbench.sweep(tmp_path, models="gcn", tasks=small(), epochs=1, workers=workers)
        assert switches() == before
    assert run.hardware["torch_settings"]["float32_matmul_precision"] == "high"


class Rounding(nn.Linear):
    """It stands for a machine on which the precision of products matters."""

    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels)

    def forward(self, x, geometry):
        return super().forward(x) + (torch.get_float32_matmul_precision() != "highest")


@pytest.mark.parametrize(("then", "now"), [("high", "highest"), ("highest", "high")])
def test_a_run_is_checked_in_its_own_precision(small, tmp_path, then, now):
    with torch_settings.restored():
        torch.set_float32_matmul_precision(then)
        run = evaluate(Rounding, data=small(), epochs=1, out=tmp_path)
        torch.set_float32_matmul_precision(now)
        assert curvbench.load(run, model=Rounding).seeds == [0]
        assert torch.get_float32_matmul_precision() == now


@pytest.mark.slow
def test_the_run_that_imports_torch_leaves_it_as_it_would_be(small, tmp_path):
    (tmp_path / "meddler.py").write_text(MEDDLER)
    script = (
        f"import curvbench; curvbench.evaluate('meddler.py:Meddler', data={str(small().path)!r}, "
        "epochs=1); import torch; print(torch.get_num_threads(), torch.backends.cudnn.benchmark, "
        "torch.get_float32_matmul_precision())"
    )
    one = os.environ | {"OMP_NUM_THREADS": "1"}
    said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=one, text=True)
    assert said.split() == ["1", "False", "highest"]


class Halving(Predictor):
    def predict(self, inputs):
        return inputs.current * 0.99


def test_a_solver_may_work_in_a_folder_of_its_own(small, own_copy, tmp_path, monkeypatch):
    class Wandering(Halving):
        def fit(self, problem, train):
            os.chdir(tmp_path / "case")

    monkeypatch.chdir(tmp_path)
    Path("case").mkdir()
    data, expected = Dataset(own_copy.name), evaluate(Halving, data=small()).metrics
    for given in data, own_copy.name:
        result = evaluate(Wandering, data=given, out="runs")
        assert (result.metrics, result.file.parent) == (expected, tmp_path / "runs")
        assert Path.cwd() == tmp_path


class Vandal(Halving):
    @classmethod
    def candidates(cls, problem):
        problem.domains[0].mesh.vertices[:] *= 3
        return [{}]

    def fit(self, problem, train):
        self.domain = problem.domains[0]
        self.domain.mesh.vertices[:] /= 5
        self.domain.mass[:] **= 2
        train.header.inputs.reverse()
        train.shape_index[:] = 9
        problem.targets.append("w")

    def predict(self, inputs):
        assert inputs.domain is self.domain
        prediction = super().predict(inputs)
        inputs.domain.mesh.faces[:] = 0
        inputs.domain.dirichlet[:] = True
        inputs.fields["u"][:] = inputs.boundary[:] = 0
        inputs.targets.clear()
        return prediction


class Bias(nn.Module):
    def __init__(self, in_channels, out_channels, damages):
        super().__init__()
        self.bias, self.damages = nn.Parameter(torch.zeros(1)), damages

    def forward(self, x, geometry):
        if self.damages:
            geometry.mesh.vertices[:, 0] *= 2
            geometry.mass.zero_()
        return x[..., 1:2] + self.bias


def test_nothing_that_a_model_is_handed_changes_a_score(small):
    data = Dataset(small().path)
    assert evaluate(Vandal, data=data).metrics == evaluate(Halving, data=small()).metrics
    harmful, harmless = (
        evaluate(Bias, data=one, epochs=1, model_args={"damages": one is data}).metrics
        for one in (data, small())
    )
    assert harmful == harmless
    assert evaluate("fem", data=data).metrics == evaluate("fem", data=small()).metrics


class Peeking(Predictor):
    def predict(self, inputs):
        return np.roll(inputs.current, -1, axis=0)


@pytest.mark.parametrize("surface", ["sphere", "shapes"])
def test_no_scored_batch_holds_a_target_among_its_inputs(small, surface):
    result = evaluate(Peeking, data=small(surface, steps=10))
    assert min(error for error, _ in result.samples["paper_l2"]) > 1e-6


def test_subnormal_numbers_are_flushed_only_in_the_backward_pass(small):
    flushed = set()

    class Watcher(nn.Linear):
        def __init__(self, in_channels, out_channels):
            super().__init__(in_channels, out_channels)

        def forward(self, x, geometry):
            flushed.add(("forward", sys.float_info.min / 2 == 0))
            if (output := super().forward(x)).requires_grad:
                output.register_hook(lambda _: flushed.add(("back", sys.float_info.min / 2 == 0)))
            return output

    curvbench.validation_score(Watcher, data=small(), epochs=1)
    assert flushed == {("forward", False), ("back", True)}
    assert sys.float_info.min / 2 > 0


def test_a_constructor_cannot_change_the_callers_arguments(small):
    class Greedy(nn.Linear):
        def __init__(self, in_channels, out_channels, widths):
            widths.append(out_channels)
            super().__init__(in_channels, out_channels)

        def forward(self, x, geometry):
            return super().forward(x)

    result = evaluate(Greedy, data=small(), epochs=1, model_args={"widths": (widths := [4])})
    assert widths == result.settings["model_args"]["widths"] == [4]
