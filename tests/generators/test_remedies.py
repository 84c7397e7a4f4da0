"""What a person means is what is done, and what a message advises helps."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import trimesh

import curvbench
from curvbench import CurvbenchError, CurvbenchWarning, generate
from curvbench.core.fingerprints import fingerprint
from curvbench.generators.recipe import Recipe
from curvbench.generators.variations import vary
from curvbench.manifolds.triangulations import icosphere

pytestmark = pytest.mark.filterwarnings("error::curvbench.CurvbenchWarning")

WAVES = {"surface": "sphere", "solution": "sin(k*x+t)^2", "params": {"k": (0.5, 1)}}


@pytest.mark.parametrize(
    ("plain", "spelt_out"),
    [
        ({"surface": "sphere", "pde": "p-laplacian"}, {"pde_args": {"p": 3}}),
        (
            {"surface": "sphere", "pde": "double-phase", "pde_args": {"q": 4}},
            {"pde_args": {"p": 2, "q": 4}},
        ),
        (WAVES, {"dt": 0.01}),
        ({"height": "x*y"}, {"domain": "-1:1"}),
        ({"surface": "sphere", "pde": "allen-cahn"}, {"unforced": True, "dt": 0.1}),
        ({"surface": "sphere", "unforced": True}, {"refinements": 2}),
    ],
)
def test_the_same_values_have_the_same_fingerprint(tmp_path, plain, spelt_out):
    one = generate(tmp_path / "one", trajectories=3, **plain)
    other = generate(tmp_path / "other", trajectories=3, **plain | spelt_out)
    np.testing.assert_array_equal(one.read("f"), other.read("f"))
    np.testing.assert_array_equal(one.read("u"), other.read("u"))
    assert one.header.fingerprint == other.header.fingerprint


def test_other_values_have_another():
    changes = [{"pde_args": {"p": 4}}, {"dt": 0.01}, {"domain": "-1:1,0:1"}, {"domain": "0:1,-1:1"}]
    changes += [{}, {"height": "x^(2^3)"}, {"height": "(x^2)^3"}, {"unforced": True}]
    recipes = [Recipe(**{"height": "x", "pde": "p-laplacian"} | change) for change in changes]
    assert len({recipe.fingerprint for recipe in recipes}) == len(changes)


def test_a_dataset_keeps_the_fingerprint_that_it_was_stored_with(tmp_path, monkeypatch):
    options = {"surface": "sphere", "pde": "p-laplacian", "pde_args": {"p": 3.0}, "trajectories": 9}
    with monkeypatch.context() as patch:
        patch.setattr(Recipe, "fingerprint", old := fingerprint([1, options]))
        data = generate(tmp_path / "d", **options)
        curvbench.evaluate("linear", data=data, out=tmp_path / "runs")
    assert curvbench.verify(data.path).ok
    (run,) = (tmp_path / "runs").glob("*.json")
    assert curvbench.evaluate(from_run=run, probes="resolution").fingerprint == old


def test_a_parameter_may_be_named_with_the_micro_sign(cli):
    command = "generate --surface sphere --trajectories 3 --solution µ+t --param µ=1:2 --out d"
    assert cli(*command.split()).code == 0
    assert 1 < curvbench.Dataset("d").read("u")[0, 0, 0] < 2


def test_a_mesh_keeps_its_units_with_a_constant_and_else_its_scaling_is_announced(cli):
    ball = icosphere(2)
    trimesh.Trimesh(50 * ball.vertices, ball.faces).export("ball.off")
    command = "generate --mesh ball.off --unforced --trajectories 1 --steps 3"
    said = cli(*command.split(), "--dt", "0.1", "--out", "scaled")
    assert "scaled by 0.020" in said.out
    assert "--keep-units" in said.err
    said = cli(*command.split(), "--out", "kept", "--conductivity", "97")
    assert "scaled" not in said.out + said.err

    data = curvbench.Dataset("kept")
    modes = np.linalg.norm(data.read("u")[0] * data.read("mass") @ data.read("vertices"), axis=1)
    rate = np.log(modes[0] / modes[-1]) / (data.times[-1] - data.times[0])
    assert rate == pytest.approx(2 * 97 / 50**2, rel=0.05)
    assert curvbench.verify(data.path).ok


@pytest.mark.parametrize(
    ("options", "cause", "remedy"),
    [
        pytest.param(
            {"surface": "torus", "reaction": "u*(1-u)", "steps": 50, "trajectories": 8},
            "negative start",
            {"reaction": "u*(1 - abs(u))"},
            marks=pytest.mark.slow,
        ),
        (
            {"pde": "allen-cahn", "reaction": "-sqrt(u)"},
            "not defined at such a negative start",
            {"reaction": "-sqrt(u^2 + 0.01)"},
        ),
        ({"reaction": "-100*u^3", "dt": 1}, "smaller --dt", {"dt": 1e-4}),
        ({"refinements": 10}, "fewer --refinements", {"refinements": 3}),
    ],
)
def test_a_failed_simulation_names_its_cause(tmp_path, options, cause, remedy):
    options = {"surface": "sphere", "trajectories": 1, "unforced": True} | options
    with pytest.raises(CurvbenchError, match=cause):
        generate(tmp_path / "d", **options)
    generate(tmp_path / "d", **options | remedy)


def test_a_message_names_a_flag_that_exists(tmp_path):
    with pytest.raises(CurvbenchError, match="no --pde-arg\\."):
        generate(tmp_path / "d", task="sphere/heat", pde_args={"p": 3})


def truncate(path):
    path.write_bytes(path.read_bytes()[:20])


@pytest.mark.parametrize(
    ("file", "damage"),
    [("u/c.0.0.0", truncate), ("f/c.0.0.0", Path.unlink), ("zarr.json", truncate)],
)
def test_a_damaged_probe_dataset_is_made_again(small, tmp_path, monkeypatch, file, damage):
    monkeypatch.setenv("CURVBENCH_CACHE", str(tmp_path))
    cached = vary(small(), "finer")
    before = cached.read("u")
    damage(cached.path / file)
    with pytest.warns(CurvbenchWarning, match="generated again"):
        np.testing.assert_array_equal(vary(small(), "finer").read("u"), before)


@pytest.mark.slow
def test_two_processes_mend_a_cached_task_once(tmp_path, monkeypatch):
    monkeypatch.setenv("CURVBENCH_CACHE", str(tmp_path))
    task = curvbench.load_task("sphere/heat")
    before = task.read("u")
    truncate(task.path / "u" / "c.3.0.0")
    command = [sys.executable, "-c", "import curvbench as c; c.load_task('sphere/heat').read('u')"]
    processes = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    said = "".join(process.communicate()[1] for process in processes)
    assert [process.returncode for process in processes] == [0, 0]
    assert said.count("CurvbenchWarning") == 1
    np.testing.assert_array_equal(curvbench.load_task("sphere/heat").read("u"), before)
