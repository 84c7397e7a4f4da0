"""--ema, --precision and --compile."""

import shlex
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.optim.optimizer import register_optimizer_step_post_hook

import curvbench
from curvbench import CurvbenchError, Result, TorchDataset, evaluate
from curvbench.leaderboard.commands import command
from tests.training.test_resuming import Base

OPTIONS = {"ema": 0.5, "precision": "bf16", "compile": True}


@pytest.fixture
def graphs(monkeypatch):
    """Those that torch would compile. They run as they are."""
    found = []

    def backend(graph, _):
        found.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    return found


def test_the_average_is_validated_and_kept_and_leaves_the_steps_alone(small, tmp_path):
    steps, rounds, asked = [], [], {"data": small(), "epochs": 3, "lr": 0.05}
    with register_optimizer_step_post_hook(
        lambda optimizer, *_: steps.append(
            nn.utils.parameters_to_vector(optimizer.param_groups[0]["params"]).detach()
        )
    ):
        usual = evaluate(Base, **asked)
    run = evaluate(Base, ema=0.7, callbacks=rounds.append, **asked)
    assert run.history["loss"] == usual.history["loss"]
    networks = [Base(3, 1) for _ in rounds]
    for now, network in zip(rounds, networks, strict=True):
        taken = np.array(steps[: len(steps) * now.number // 3])
        average = np.average(taken, axis=0, weights=0.7 ** np.arange(len(taken))[::-1])
        nn.utils.vector_to_parameters(torch.tensor(average).float(), network.parameters())
        torch.testing.assert_close(dict(now.weights), dict(network.state_dict()))
        score = TorchDataset(small(), "validation").score(network)["paper_l2"]
        assert now.validation == pytest.approx(score, rel=1e-5)
    best = TorchDataset(small(), "test").score(networks[run.chosen["epoch"] - 1])
    assert run.metrics == pytest.approx(best, rel=1e-5)
    assert run.metrics != pytest.approx(usual.metrics, rel=1e-2)


def test_bf16_is_torchs_autocast_in_training_alone(small):
    class ByHand(Base):
        def forward(self, x):
            with torch.autocast("cpu", torch.bfloat16, enabled=self.training):
                return super().forward(x).float()

    asked = {"data": small(steps=2), "epochs": 2, "unroll": 2}
    run, by_hand = evaluate(Base, precision="bf16", **asked), evaluate(ByHand, **asked)
    assert (run.history, run.metrics) == (by_hand.history, by_hand.metrics)
    assert run.history != evaluate(Base, **asked).history


@pytest.mark.slow
def test_the_options_are_recorded_and_their_weights_travel(small, cli, graphs):
    asked = {"data": small(), "budget": "smoke", "device": "cpu"}
    usual, run = evaluate("resnet", **asked), evaluate("resnet", **asked, **OPTIONS)
    assert graphs
    assert evaluate("resnet", ema=0, precision="fp32", compile=False, **asked).stem == usual.stem
    assert not OPTIONS.keys() & usual.settings.keys()
    assert OPTIONS.items() <= run.settings.items()
    assert run.overrides == OPTIONS
    words = shlex.split(command(run))
    assert cli(*words[words.index("curvbench") + 1 :]).code == 0
    assert Result.load(file := f"runs/{run.stem}.json").metrics == run.metrics != usual.metrics
    Path("a.toml").write_text('ema = 0.5\nprecision = "bf16"\ncompile = true')
    (swept,) = curvbench.sweep(
        "swept", models="resnet", tasks=small(), budget="smoke", config="a.toml"
    )
    assert (swept.stem, swept.metrics) == (run.stem, run.metrics)
    assert evaluate(weights=file, data=small()).metrics == pytest.approx(run.metrics, rel=1e-6)
    assert cli("export", file, "--out", "step.pt2").code == 0  # which compares it with the model


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        *(("ema", decay, "between 0 and 1") for decay in (1, -0.5, 99, float("nan"))),
        ("precision", "fp16", "Unknown precision.*bf16"),
        ("compile", "max-autotune", "true or false"),
    ],
)
def test_a_value_that_means_nothing_is_refused(small, option, value, cause):
    with pytest.raises(CurvbenchError, match=cause):
        evaluate(Base, data=small(), **{option: value})
