import subprocess
import sys
import time

import numpy as np
import pytest
import xarray

import curvbench
from curvbench import CurvbenchError, Dataset, generate
from curvbench.datasets import source
from curvbench.generators.build import make_generator
from curvbench.generators.recipe import Recipe
from curvbench.generators.stored import Key
from curvbench.generators.tasks import task_recipe
from tests.cases import slow_except

TINY = {"surface": "torus", "resolution": 8, "trajectories": 10}


def rows(dataset, split, name="f"):
    return dataset.read(name)[dataset.split == split]


def test_xarray_opens_the_documented_layout(small):
    data = xarray.open_zarr(
        small("wrinkle", "heterogeneous-wave", steps=2).path, consolidated=False
    )
    assert dict(data.sizes) == {
        "trajectory": 30,
        "time": 4,
        "vertex": 144,
        "xyz": 3,
        "face": 242,
        "corner": 3,
    }
    assert data.u.dims == data.f.dims == ("trajectory", "time", "vertex")
    assert data.a.dims == ("trajectory", "vertex")
    assert data.u.dtype == np.float32
    np.testing.assert_array_equal(data.dirichlet, np.abs(data.vertices[:, :2]).max("xyz") == 5)
    np.testing.assert_allclose(np.diff(data.time), data.attrs["dt"])
    assert data.attrs["truth"] == "exact"


def test_a_trajectory_depends_only_on_seed_split_and_index(tmp_path, monkeypatch):
    options = TINY | {"pde": "double-phase", "dtype": "float64"}
    few = generate(tmp_path / "few", **options)
    monkeypatch.setattr(source, "CHUNK_BYTES", 1500)
    many = generate(tmp_path / "many", **options | {"trajectories": 25}, workers=2)
    assert few.arrays["u"].chunks != many.arrays["u"].chunks
    for split in range(3):
        for name in "ufa":
            expected = rows(few, split, name)
            np.testing.assert_array_equal(rows(many, split, name)[: len(expected)], expected)
    other = generate(tmp_path / "other", **options, seed=1)
    assert not np.isin(other.read("u"), many.read("u")).any()


def test_every_resolution_has_the_same_solutions(small):
    coarse, fine = small("sphere"), small("sphere", resolution=2)
    np.testing.assert_allclose(fine.read("f")[..., :42], coarse.read("f"), atol=1e-4)


@pytest.mark.parametrize(("pde", "balance"), [("heat", 1), ("p-laplacian", 0.1), ("wave", 3)])
def test_the_operator_is_in_balance_with_the_time_derivative(pde, balance):
    generator = make_generator(Recipe(surface="torus", pde=pde, balance=balance))
    made = generator.trajectories([Key(0, i) for i in range(200)])
    operator, rate, u = (
        np.sqrt(
            np.average((x**2).mean(axis=(0, 1)), weights=generator.domains([Key(0, 0)])[0].mass)
        )
        for x in (made["rate"] - made["f"], made["rate"], made["u"])
    )
    assert operator / rate == pytest.approx(balance, rel=0.15)
    assert u == pytest.approx(1, rel=0.05)


def test_parameters_are_drawn_for_each_trajectory(tmp_path):
    data = generate(tmp_path / "d", **TINY, solution="k + t*x", params={"k": (2, 3)})
    drawn = data.read("u")[:, 0, 0]
    assert len(set(drawn)) == 10
    assert 2 <= drawn.min() < drawn.max() <= 3


def test_a_task_is_frozen():
    """If this fails, published scores no longer describe the task."""
    task = curvbench.load_task("sphere/heat")
    assert task.header.fingerprint == "5d98f09fc6b2e697"
    assert list(np.bincount(task.split)) == [356, 40, 99]
    np.testing.assert_allclose(
        task.read("u")[400, 1, :3], [0.5631865, 2.166909, 0.3024768], rtol=1e-5
    )
    np.testing.assert_allclose(
        task.read("f")[400, 1, :3], [1.003238, 15.67196, 1.981008], rtol=1e-5
    )


def test_a_task_is_cached_and_no_seed_reaches_it(small):
    first = curvbench.load_task("sphere/heat")
    written = (first.path / "zarr.json").stat().st_mtime_ns
    assert (curvbench.load_task("sphere/heat").path / "zarr.json").stat().st_mtime_ns == written
    assert task_recipe("sphere/heat").seed == 0
    assert not np.allclose(first.read("u")[0], small("sphere", resolution=2).read("u")[0], atol=0.1)


def test_the_fingerprint_follows_the_values_not_the_spelling():
    plain = Recipe(surface="torus").fingerprint
    assert Recipe(surface="torus", resolution=32, balance=1, seed=0).fingerprint == plain
    changes = [{"seed": 1}, {"resolution": 30}, {"dt": 0.1}, {"pde": "wave"}, {"unforced": True}]
    assert len({plain, *(Recipe(surface="torus", **c).fingerprint for c in changes)}) == 6


@pytest.mark.parametrize("pde", slow_except(["heat"], ["heat", "wave", "double-phase"]))
def test_default_tasks_tell_methods_apart(pde):
    """benchmarks/tasks.py shows this for all thirty."""
    report = curvbench.verify(curvbench.load_task(f"sphere/{pde}").path)
    assert report.ok
    assert 300 * report.scores["exact_operator"] < report.scores["pointwise_fit"]
    assert report.scores["exact_operator"] < 0.05
    assert report.scores["meshfree"] < 1.5 * report.scores["exact_operator"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"surface": "tours"}, "Did you mean 'torus'"),
        ({"pde": "plaplacian"}, "Did you mean 'p-laplacian'"),
        ({"sed": 1}, "Did you mean 'seed'"),
        ({"pde": "p-laplacian", "pde_args": {"p": 1.5}}, "from 2 to 10"),
        ({"pde_args": {"p": 3}}, "Unknown heat option"),
        ({"solution": "log(x) + t"}, "not finite"),
        ({"solution": "1/(x - 0.123) + t"}, "not finite"),
        ({"solution": "tan(x) + t"}, "not finite"),
        ({"solution": "1e60*x*t"}, "not finite in float32"),
        ({"solution": "abs(x)"}, "kink"),
        ({"solution": "x", "params": {"k": (0, 1)}}, "uses the --param k"),
        ({"solution": "x", "params": {"x": (0, 1)}}, "cannot name"),
        ({"solution": "k", "params": {"k": (1, 0)}}, "LOW ≤ HIGH"),
        ({"solution": "x", "unforced": True}, "forced"),
        ({"pde": "heterogeneous-heat", "coefficient": "x"}, "must be positive"),
        ({"pde": "double-phase", "coefficient": "1 - t", "dt": 2}, "must be positive"),
        ({"pde": "heterogeneous-heat", "coefficient": "2 + t"}, "constant in time"),
        ({"coefficient": "2"}, "no coefficient"),
        ({"conductivity": "u"}, "negative"),
        ({"reaction": "sqrt(u)"}, "not finite"),
        ({"resolution": 10**6}, "limit"),
        ({"surface": "sphere", "resolution": 10**9}, "limit"),
        ({"resolution": 2}, "whole number from 6"),
        ({"trajectories": 0}, "whole number"),
        ({"resolution": 2000, "steps": 1000}, "limit"),
        ({"resolution": 2000, "steps": 20, "trajectories": 10**6}, "free"),
        ({"dt": float("nan")}, "positive"),
        ({"dt": 1e200}, "positive"),
        ({"height": "x"}, "one of"),
        ({"task": "torus/heat"}, "frozen"),
    ],
)
def test_bad_options_are_refused_and_leave_nothing(tmp_path, options, cause):
    with pytest.raises(CurvbenchError, match=cause):
        generate(tmp_path / "new" / "d.zarr", **TINY | options)
    assert not list(tmp_path.iterdir())


def test_one_solution_in_all_splits_trains_no_network(tmp_path):
    options = {"solution": "sin(x + t)", "pde": "double-phase", "coefficient": "k"}
    with pytest.warns(curvbench.CurvbenchWarning, match="three splits"):
        data = generate(tmp_path / "d", **TINY, params={"k": (1, 2)}, **options)
    assert "score by recall" in curvbench.evaluate("resnet", data=data).message


def test_overwrite_replaces_only_a_dataset_and_only_with_a_whole_one(tmp_path):
    out = tmp_path / "d.zarr"
    before = generate(out, **TINY).read("u")
    with pytest.raises(CurvbenchError, match="--overwrite"):
        generate(out, **TINY, seed=1)
    with pytest.raises(CurvbenchError, match="not finite"):
        generate(out, **TINY, solution="log(x)", overwrite=True)
    np.testing.assert_array_equal(Dataset(out).read("u"), before)
    assert not np.array_equal(generate(out, **TINY, seed=1, overwrite=True).read("u"), before)
    assert list(tmp_path.iterdir()) == [out]

    (out / "thesis.tex").write_text("years of work")
    for path in (out, tmp_path, out / "thesis.tex"):
        with pytest.raises(CurvbenchError, match="not a curvbench dataset"):
            generate(path, **TINY, overwrite=True)
    assert (out / "thesis.tex").read_text() == "years of work"


def test_a_killed_run_leaves_nothing_that_opens(tmp_path):
    out = tmp_path / "d.zarr"
    command = f"-m curvbench generate --surface torus --trajectories 100000 --out {out}"
    with subprocess.Popen([sys.executable, *command.split()], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(tmp_path.glob(".*/new/u/c.*")):
            time.sleep(0.02)
        process.kill()
    folders = [path for path in tmp_path.rglob("*") if path.is_dir()]
    assert folders
    assert not out.exists()
    for folder in folders:
        with pytest.raises(CurvbenchError):
            Dataset(folder)
    generate(out, **TINY)
    assert list(tmp_path.iterdir()) == [out]
