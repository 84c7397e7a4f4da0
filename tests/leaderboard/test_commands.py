import json
import shlex
from pathlib import Path

import numpy as np
import pytest

from curvbench import Result, evaluate, write_leaderboard
from curvbench.cli.options import literal
from curvbench.leaderboard.commands import caveats, command
from tests.leaderboard.fabricated import GPU, run

EXAMPLES = Path(__file__).parents[2] / "examples"
TRAINING = {"epochs": 2, "batch_size": 5, "lr": 0.003, "noise": 0.1, "literature": True}


@pytest.mark.parametrize(
    "options",
    [
        {"model": "fem", "model_args": {"theta": 0.5, "mass": "lumped"}, "probes": "rigid"},
        {"model": "resnet", "model_args": {"width": 4}, "seed": 3, "name": "-it's $x", **TRAINING},
        {"model": f"{EXAMPLES}/my_model.py:MyModel", "tune": True},
        {"predictions": "PREDICTIONS.npy", "name": "mine", "epochs": 7},
    ],
    ids=["classical", "network", "own", "self-reported"],
)
def test_a_command_repeats_its_run(options, small, cli):
    np.save("PREDICTIONS.npy", np.ones((6, 144)))
    first = evaluate(data=small(), budget="smoke", device="cpu", out="some/runs", **options)
    (table,) = write_leaderboard("some", "site")
    words = shlex.split(command(table.rows[0].runs[0]))
    assert cli(*words[words.index("curvbench") + 1 :]).code == 0
    again = Result.load(*Path("runs").glob("*.json"))
    assert again.stem == first.stem or first.self_reported
    assert again.metrics == pytest.approx(first.metrics, rel=1e-6)
    assert (again.division, again.probes.keys()) == (first.division, first.probes.keys())


def test_departures_are_recovered_from_a_result_that_has_only_their_words(tmp_path):
    division = "cpu, epochs 7, batch size 3, literature, over 100,000 parameters"
    entries = json.loads(run("a", 1.0, division=division).to_json())
    entries["format_version"] = 1
    del entries["departures"], entries["budget_class"], entries["protocol"]
    (tmp_path / "r.json").write_text(json.dumps(entries))
    words = command(Result.load(tmp_path / "r.json"))
    assert words.endswith("--epochs 7 --batch-size 3 --literature")


def test_a_command_names_the_task_device_and_threads():
    result = run("gat", 1.0, settings={"model": "gat", "epochs": 30}, hardware=GPU)
    assert command(result) == (
        "OMP_NUM_THREADS=1 curvbench evaluate --model gat --task torus/heat --budget cpu --seed 0 "
        "--device cuda"
    )


@pytest.mark.parametrize("value", ["true", "None", "12", " a b ", "", None, False, 1e-9, [1, "a"]])
def test_an_argument_keeps_its_type(value):
    result = run("a", 1.0, settings={"model_args": {"k": value}}, overrides={"k": value})
    words = shlex.split(command(result))
    read = literal(words[words.index("--model-arg") + 1].removeprefix("k="))
    assert (read, type(read)) == (value, type(value))


def test_a_self_reported_row_says_that_its_command_does_not_reproduce_the_model():
    assert "Self-reported" in caveats([run("a", 1.0, self_reported=True)])[0]
    assert not caveats([run("a", 1.0)])
