"""Configs, lists as arguments, factories, partials and packages."""

import os
import shlex
from functools import partial
from pathlib import Path

import pytest
from torch import nn

import curvbench
from curvbench import CurvbenchError, Result, evaluate
from curvbench.baselines.resnet import ResNet
from curvbench.cli.options import literal, literals
from curvbench.leaderboard.commands import command
from curvbench.models.registry import find_model

SCALES = """
from functools import partial
from torch import nn

def stack(in_channels, out_channels, ks=(2,), other=None, activation=nn.Tanh):
    hash((ks, other))  # as geometry.derived would
    sizes = [in_channels, *ks, *(other or ())]
    layers = [x for pair in zip(sizes, sizes[1:]) for x in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers, nn.Linear(sizes[-1], out_channels))

Wide = partial(stack, ks=(9,), activation=nn.ReLU)
"""


def saved(folder="runs"):
    return sorted(map(Result.load, Path(folder).glob("*.json")), key=lambda r: str(r.settings))


def repeated(run, cli):
    words = shlex.split(command(run))
    assert cli(*words[words.index("curvbench") + 1 :], "--out", "again").code == 0
    return Result.load(f"again/{run.stem}.json")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("[16,36]", [[16, 36]]),
        ("[16, 36],[8],4", [[16, 36], [8], 4]),
        ("(1,),(),[relu,(2.5,None)]", [(1,), (), ["relu", (2.5, None)]]),
        ("""["a,]", 'b,('],it's,{"k": [1, 2]}""", [["a,]", "b,("], "it's", {"k": [1, 2]}]),
    ],
)
def test_commas_within_brackets_do_not_split(text, values):
    assert literals(text) == values


@pytest.mark.parametrize("text", ["[16,36", "(1,2]", "[[1]", "[" * 5000 + "]" * 5000], ids=len)
def test_brackets_must_match(text):
    with pytest.raises(CurvbenchError, match="brackets"):
        literal(text)


def test_lists_and_tuples_reach_a_factory_and_its_saved_run(small, cli):
    Path("m.py").write_text(SCALES)
    flags = "--model-arg", "ks=[4,5],[3]", "--model-arg", "other=(2,)", "--budget", "smoke"
    assert cli("sweep", "--models", "m.py:stack", "--tasks", small().path, *flags).code == 0
    runs = saved()
    assert [run.cost["parameters"] for run in runs] == [12 + 8 + 3, 16 + 25 + 12 + 3]
    assert evaluate("m.py:stack", from_run=runs[1], probes="rigid").probes["rigid"]["vertices"]
    (table,) = curvbench.write_leaderboard("runs", "site")
    assert repeated(first := table.rows[0].runs[0], cli).metrics == first.metrics


def test_a_partial_in_a_file_is_a_model(small, cli):
    Path("m.py").write_text(SCALES)
    run = evaluate("m.py:Wide", data=small(), budget="smoke")
    assert (run.model, run.cost["parameters"]) == ("Wide", 36 + 10)
    assert repeated(run, cli).metrics == run.metrics
    curvbench.check_network(partial(find_model("gcn").cls, width=4))
    with pytest.raises(CurvbenchError, match="lets no vertex influence"):
        curvbench.check_network("m.py:Wide")


def test_a_partial_with_plain_values_is_its_model_with_those_arguments(small, tmp_path):
    asked, model = {"data": small(), "budget": "smoke"}, partial(ResNet, width=4, layers=3)
    named = evaluate("resnet", model_args={"width": 4, "layers": 1}, **asked)
    run = evaluate(model, model_args={"layers": 1}, **asked)
    assert (run.stem, run.metrics) == (named.stem, named.metrics)
    (swept,) = curvbench.sweep(
        tmp_path, models=model, tasks=small(), budget="smoke", model_args={"layers": 1}
    )
    assert (swept.stem, swept.metrics) == (named.stem, named.metrics)


def layered(in_channels, out_channels, activation=nn.Tanh):
    return nn.Sequential(nn.Linear(in_channels, 4), activation(), nn.Linear(4, out_channels))


def test_unlike_partials_and_lambdas_are_unlike_runs(small, tmp_path):
    models = [
        layered,
        partial(layered, activation=nn.ReLU),
        partial(layered, activation=nn.GELU),
        partial(layered, activation=lambda: nn.LeakyReLU(0.3)),
        partial(layered, activation=lambda: nn.LeakyReLU(0.6)),
        lambda **channels: layered(**channels, activation=nn.ELU),
        lambda **channels: layered(**channels, activation=nn.Sigmoid),
    ]
    runs = curvbench.sweep(tmp_path, models=models, tasks=small(), budget="smoke")
    assert len({run.metrics["paper_l2"] for run in runs}) == len(saved(tmp_path)) == len(models)
    assert evaluate(models[2], from_run=runs[2], probes="rigid").status == "ok"
    with pytest.raises(CurvbenchError, match="is not what it was"):
        evaluate(models[1], from_run=runs[2], probes="rigid")


def test_what_a_factory_returns_is_checked(small):
    with pytest.raises(CurvbenchError, match=r"returned NoneType, not a torch"):
        evaluate(lambda **_: None, data=small())
    one, core = nn.Linear(2, 1), small("blobs", "poisson", trajectories=8, resolution=60)
    with pytest.raises(CurvbenchError, match="a new network at each call"):
        evaluate(lambda **_: one, data=core, budget="smoke")
    with pytest.raises(CurvbenchError, match="a new network at each call"):
        evaluate(lambda **_: one, data=small("sphere"), budget="smoke", tune=True)
    on_grid = type("OnGrid", (nn.Linear,), {"needs": ("grid",)})
    assert evaluate(lambda **_: on_grid(2, 1), data=core).status == "not-applicable"


@pytest.mark.parametrize("has_init", [True, False])
def test_a_file_may_use_relative_imports(small, tmp_path, has_init):
    """The package bears the name of one that is imported already."""
    files = {
        "torch/sizes.py": "WIDTH = 4",
        "torch/my nets/blocks.py": "from .. import sizes\ndef width(): return sizes.WIDTH",
        "torch/my nets/net.py": SCALES + "from ..sizes import WIDTH\nfrom .blocks import width\n"
        "def Net(**channels): return stack(**channels, ks=(WIDTH, width()))",
    }
    if has_init:
        files |= {"torch/__init__.py": "from .sizes import WIDTH", "torch/my nets/__init__.py": ""}

    def run(place):
        for name, text in files.items():
            (path := tmp_path / place / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        return evaluate(f"{tmp_path / place}/torch/my nets/net.py:Net", data=small(), epochs=1)

    first, moved = run("a"), run("b")
    assert first.settings["source"] == moved.settings["source"]
    files["torch/sizes.py"] = "WIDTH = 10"
    edited = run("a")
    assert (first.cost["parameters"], edited.cost["parameters"]) == (16 + 20 + 5, 40 + 110 + 11)
    assert edited.settings["source"] != first.settings["source"]


def test_a_config_is_the_same_run_as_its_flags_which_override_it(small, cli, tmp_path):
    (folder := tmp_path / "study").mkdir()
    (folder / "m.py").write_text(SCALES)
    data = os.path.relpath(small().path, folder)
    text = (
        f"model = 'm.py:stack'\ndata = '{data}'\nout = 'results'\nseed = 3\nepochs = 2\n"
        "weight-decay = 1\nprobe = 'rigid'\n[model_args]\nks = [3, 4]"
    )
    (folder / "e.toml").write_text(text, "utf-8-sig", newline="\r\n")
    flags = ["--model", "study/m.py:stack", "--weight-decay", "1", "--model-arg", "ks=[3,4]"]
    flags += ["--data", small().path]
    assert cli("evaluate", "--config", "study/e.toml").code == 0
    assert cli("evaluate", *flags, "--seed", 3, "--epochs", 2).code == 0
    (configured,), (flagged,) = saved("study/results"), saved()
    assert (configured.stem, configured.metrics) == (flagged.stem, flagged.metrics)
    assert list(configured.probes) == ["rigid"]
    assert evaluate(config="study/e.toml", seed=3).stem == flagged.stem
    more = "--seed", 0, "--train-steps", 1, "--model-arg", "other=(2,)"
    assert cli("evaluate", "--config", "study/e.toml", *more, "--out", "a").code == 0
    assert cli("evaluate", *flags, *more, "--out", "b").code == 0
    assert saved("a")[0].stem == saved("b")[0].stem


def test_a_config_holds_a_sweep(small, cli):
    Path("s.toml").write_text(
        f"models = 'resnet'\ntasks = ['{small().path}', 'torus/heat']\nseeds = [0, 1]\n"
        "name = 'Ours'\ntrain_size = [4, 8]\n[model_args]\nwidth = [4, 8, 16]\nlayers = 1"
    )
    runs = curvbench.sweep(config="s.toml", dry_run=True)
    assert len({run.stem for run in runs}) == 2 * 2 * 2 * 3
    assert {(run.model, run.settings["model_args"]["layers"]) for run in runs} == {("Ours", 1)}
    Path("t.toml").write_text("models = 'gcn, gat'\ntasks = 'torus/heat,torus/wave'")
    assert len(curvbench.sweep(config="t.toml", dry_run=True)) == 4
    assert "12 pending" in cli("sweep", "--config", "s.toml", "--seeds", 7, "--dry-run").out


@pytest.mark.parametrize(
    ("command", "text", "cause"),
    [
        ("evaluate", b"weigth_decay = 0.1", "unknown key 'weigth_decay'. Did you mean 'weight_d"),
        ("evaluate", b"[training]\nepochs = 1", "unknown key 'training'"),
        ("evaluate", b"[model_args]\nwidht = 1", "Did you mean 'width'"),
        ("evaluate", b"[model_args]\nepochs = 1", "Unknown gat argument 'epochs'"),
        ("sweep", b"seed = 1", "Did you mean 'seeds'"),
        ("evaluate", b"tune = 'no'", "tune must be true or false"),
        ("evaluate", b"lr = [0.1, 0.2]", "lr must be a number"),
        ("evaluate", b"loss = 'h2'", "Unknown loss 'h2'"),
        ("sweep", b"seeds = [0, '1']", "a whole number, or a list"),
        ("evaluate", b"train-size = 1\ntrain_size = 2", "twice"),
        ("evaluate", b"out = ''", "out is empty"),
        ("evaluate", rb'out = "runs\new"', "Write paths with /"),
        ("evaluate", rb'out = "C:\Users"', "Write paths with /"),
        ("evaluate", b"epochs: 3", "not valid TOML"),
        ("evaluate", "epochs = 3".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_faulty_config_is_explained(small, cli, command, text, cause):
    Path("e.toml").write_bytes(text)
    flags = (
        ("--model", "gat", "--data") if command == "evaluate" else ("--models", "gat", "--tasks")
    )
    outcome = cli(command, *flags, small().path, "--config", "e.toml")
    assert (outcome.code, cause in outcome.err) == (1, True), outcome.err
    assert not Path("runs").exists()
