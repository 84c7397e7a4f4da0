"""`curvbench.load`, and `predict` on arrays and files."""

import json
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import pyvista
import torch
import trimesh

import curvbench
from curvbench import CurvbenchError, CurvbenchWarning, Dataset, evaluate, load, predict

FIXTURES = Path(__file__).parents[1] / "fixtures"
STORED = [
    "v1/runs/shapes-heat-*--fem--*",
    "v1/runs/torus-gray-scott-*--fem--*",
    "v1/runs/*--curv-gat--*",
    "v1/runs-flat/*--fno--*",
    "v2/runs/*",
]
# The definition of field_l2 on plain arrays, with nothing of the harness's scoring.
SCORING = """
import sys, numpy as np, curvbench
surrogate, arrays, ratios = curvbench.load(sys.argv[1]), np.load(sys.argv[2]), []
for u, q in zip(arrays["u"], arrays["q"]):
    mass, error = arrays["mass"], surrogate.rollout(steps=3, u=u[0], q=q).u.values[1:] - u[1:]
    variation = u[1:] - np.average(u[1:], axis=1, weights=mass)[:, None]
    ratios.append(np.sqrt((error**2 @ mass).sum() / (variation**2 @ mass).sum()))
print(np.mean(ratios))
"""
BALL = trimesh.creation.icosphere(1, radius=50)
X, Y, Z = BALL.vertices.T


@pytest.fixture(scope="module")
def cooling(tmp_path_factory):
    """A ball in millimetres whose temperature decays to 300 at a rate q."""
    folder, rng = tmp_path_factory.mktemp("cooling"), np.random.default_rng(0)
    samples = [
        {
            "vertices": BALL.vertices,
            "faces": BALL.faces,
            "q": q,
            "u": 300 + np.exp(-q * np.arange(4))[:, None] * (BALL.vertices @ rng.normal(size=3)),
        }
        for q in np.linspace(0.1, 0.5, 15)
    ]
    data = Dataset.from_samples(folder / "data.zarr", samples, ["q"], ["u"], dt=0.5)
    return evaluate("resnet", data=data, budget="smoke", out=folder / "run").file


@pytest.fixture(scope="module")
def surrogate(cooling):
    return load(cooling)


@pytest.mark.slow
def test_a_new_process_reproduces_the_score_from_plain_arrays(surrogate, cooling, tmp_path):
    data = surrogate.dataset
    test = [data.trajectory(i) for i in np.flatnonzero(data.split == 2)]
    arrays = {name: np.array([one[name] for one in test]) for name in ("u", "q")}
    np.savez(tmp_path / "test.npz", mass=test[0].mass, **arrays)
    call = [sys.executable, "-c", SCORING, cooling, tmp_path / "test.npz"]
    score = float(subprocess.run(call, capture_output=True, check=True).stdout)
    assert score == pytest.approx(json.loads(cooling.read_text())["metrics"]["field_l2"], rel=1e-5)


@pytest.mark.filterwarnings("ignore::curvbench.CurvbenchWarning")  # They had few samples.
@pytest.mark.parametrize("pattern", STORED)
def test_stored_runs_of_every_kind_reproduce_their_scores(pattern):
    for path in FIXTURES.glob(f"{pattern}.json"):
        stored = json.loads(path.read_text())
        model = load(path, data=path.parents[1] / Path(stored["data"]).name)
        header, predictions = model.dataset.header, []
        for one in map(model.dataset.trajectory, np.flatnonzero(model.dataset.split == 2)):
            steps = one.sizes.get("time", 1) - header.window
            starts = [0] if header.rollout or not header.window else range(steps)
            for start in starts:
                given = one.isel(time=slice(start, None), missing_dims="ignore")
                fields = {name: given[name].values.copy() for name in header.field_names}
                for name in header.targets:  # No answer is given away.
                    later = (
                        fields[name][header.window :] if "time" in one.dims else fields[name][None]
                    )
                    later[:, ~one.dirichlet.values] = 0
                count = None if len(starts) == 1 else 1
                result = model.rollout(steps=count, mesh=one, **fields)
                shape = -1, one.sizes["vertex"]
                columns = [
                    result[name].values.reshape(*shape, 3 if "xyz" in result[name].dims else 1)
                    for name in header.targets
                ]
                predictions += list(np.concatenate(columns, axis=-1)[header.window :])
        main = header.rules.probed
        score = curvbench.score_predictions(predictions, model.dataset)[main]
        # A rollout measures distances along the faces, and the dataset along the curved surface.
        has_site = "site" in header.field_names
        assert score == pytest.approx(stored["metrics"][main], rel=0.01 if has_site else 1e-3)
        assert not has_site or curvbench.verify(path).ok
    assert predictions


def test_the_network_comes_back_with_its_weights(surrogate, cooling):
    from safetensors.torch import load_file

    stored = load_file(cooling.with_suffix(".safetensors"))
    weights = surrogate.network.state_dict()
    assert weights
    assert all(torch.equal(x, stored[f"network.{key}"]) for key, x in weights.items())
    assert (surrogate.inputs, surrogate.targets, surrogate.dt) == (["u", "q"], ["u"], 0.5)


def test_every_form_of_an_input_gives_the_same_answer(surrogate, tmp_path):
    start = 300 + Z
    expected = surrogate.rollout(u=start, q=0.2)
    assert expected.u.dims == ("time", "vertex")
    np.testing.assert_array_equal(expected.time, [0, 0.5, 1, 1.5])
    np.testing.assert_array_equal(expected.u[0], start)
    np.save(tmp_path / "u.npy", start)
    file = pyvista.wrap(BALL)
    file["T"], file["other"] = start, X
    file.save(tmp_path / "u.vtp")
    forms = [list(start), start[:, None], torch.tensor(start), expected.u.T, "300 + z"]
    for u in [*forms, tmp_path / "u.npy", f"{tmp_path}/u.vtp:T"]:
        np.testing.assert_allclose(surrogate.rollout(u=u, q="1/5").u, expected.u, rtol=1e-7)
    arrays = BALL, file, (BALL.vertices, BALL.faces), surrogate.mesh, expected
    for mesh in *arrays, tmp_path / "u.vtp":
        np.testing.assert_allclose(surrogate.rollout(3, mesh, u=start, q=0.2).u, expected.u, 1e-7)


def test_a_mesh_file_takes_and_gives_values_on_its_own_points(surrogate, tmp_path):
    """Each face has its own three points, as some solvers write them."""
    soup = pyvista.PolyData.from_regular_faces(
        BALL.vertices[BALL.faces].reshape(-1, 3), np.arange(BALL.faces.size).reshape(-1, 3)
    )
    soup["u"], soup.field_data["q"] = 300 + soup.points[:, 2], [0.2]
    soup.save(file := tmp_path / "soup.vtp")
    expected = surrogate.rollout(u=300 + Z, q=0.2).u.values[:, BALL.faces.ravel()]
    with pytest.warns(CurvbenchWarning, match="Welded"):
        result = surrogate.rollout(mesh=file, u=soup["u"], q=0.2)
    np.testing.assert_array_equal(result.vertices, soup.points)
    np.testing.assert_allclose(result.u, expected, rtol=1e-6)
    with pytest.warns(CurvbenchWarning, match="Welded"):
        predict(surrogate.result, tmp_path / "out.pvd", mesh=file)
    reader = pyvista.get_reader(tmp_path / "out.pvd")
    assert reader.time_values == [0, 0.5, 1, 1.5]
    reader.set_active_time_value(1.5)
    np.testing.assert_allclose(reader.read()[0]["u"], expected[-1], rtol=1e-6)


def test_the_command_takes_files(surrogate, cooling, cli):
    np.save("start.npy", 300 + Z)
    given = "--initial", "start.npy", "--input", "q=0.2"
    assert cli("predict", cooling, *given, "--steps", 5, "--out", "p.zarr").code == 0
    expected = surrogate.rollout(5, u=300 + Z, q=0.2)
    np.testing.assert_array_equal(Dataset("p.zarr").trajectory(0).u, expected.u)
    assert "--input q=VALUE" in cli("predict", cooling, *given[:2], "--out", "q.zarr").err
    Path("q_0001.vtu").write_text("mine")
    assert "--overwrite" in cli("predict", cooling, *given, "--out", "q.pvd").err
    assert Path("q_0001.vtu").read_text() == "mine"
    for suffix in ".vtk", ".png":
        assert f"writes no {suffix}" in cli("predict", cooling, *given, "--out", f"q{suffix}").err


def test_a_model_is_chosen_from_a_folder_by_name(small, tmp_path):
    for model in ("persistence", "fem"):
        evaluate(model, data=small(), out=tmp_path)
    assert load(tmp_path, model="fem").result.model == "fem"
    with pytest.raises(CurvbenchError, match=r"holds 2 results.*--model"):
        load(tmp_path)
    with pytest.raises(CurvbenchError, match="holds 0 results of linear"):
        load(tmp_path, model="linear")
    evaluate("fem", data=small(), name="mine", out=tmp_path)
    assert load(tmp_path, model="mine").result.model == "mine"
    with pytest.raises(CurvbenchError, match=r"(?s)holds 3 results.*: mine, seed 0"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"u": Z[1:]}, r"u has shape \(41,\), but the mesh has 42 vertices"),
        ({"u": BALL.vertices}, r"u has shape \(42, 3\)"),
        ({"u": np.tile(Z, (2, 1))}, "u has 2 frames. Give one frame, or all 4"),
        ({"u": Z * np.nan}, "all finite"),
        ({"q": Z}, "one number for the whole shape"),
        ({"q": "x"}, "leave out x, y, z"),
        ({"q": "t"}, "constant in time"),
        ({"Q": 1}, "Did you mean 'q'"),
        ({"u": "gone.npy"}, "Cannot read gone.npy"),
        ({"u": "part.stl"}, "Fields are read from"),
        ({"steps": 0}, "whole number"),
        ({"mesh": Z}, "mesh is a"),
        ({"dirichlet": "z > 60"}, "z from -50 to 50"),
    ],
)
def test_bad_inputs_are_refused_with_the_cause(surrogate, given, cause):
    with pytest.raises(CurvbenchError, match=cause):
        surrogate.rollout(**{"u": 300 + Z, "q": 0.2} | given)


def test_a_pickled_array_is_not_opened(surrogate, tmp_path):
    np.save(tmp_path / "u.npy", np.array([{}] * 42), allow_pickle=True)
    with pytest.raises(CurvbenchError, match=r"not a whole \.npy file of numbers"):
        surrogate.rollout(u=tmp_path / "u.npy", q=0.2)


@pytest.mark.parametrize(
    ("given", "doubt"),
    [
        ({"u": 27 + Z}, "u is from -23 to 77, far outside"),
        ({"q": 2}, "q is 2, far outside"),
        ({"mesh": (BALL.vertices / 5, BALL.faces)}, "radius of 10, far outside.* 50"),
    ],
)
def test_inputs_far_outside_the_training_data_are_warned_of(surrogate, given, doubt):
    with pytest.warns(CurvbenchWarning, match=doubt):
        surrogate.rollout(**{"u": 300 + Z, "q": 0.2} | given)


def test_prescribed_values_are_held_or_follow_the_frames_given(small, tmp_path):
    model = load(evaluate("persistence", data=small(), out=tmp_path))
    assert model.network is None
    rim, frames = model.mesh.on_boundary, np.outer([0, 0.1, 0.2], np.ones(144))
    np.testing.assert_array_equal(model.rollout(2, u=frames, f=0).u, frames * rim)
    np.testing.assert_array_equal(model.rollout(2, u=frames[1], f=0).u, frames[[1, 1, 1]])


def test_blobs_is_one_new_shape_of_that_family(tmp_path):
    (run,) = FIXTURES.glob("v2/runs/*--resnet--*.json")
    options = {"data": FIXTURES / "v2/core.zarr", "surface": "blobs", "initial": "z", "steps": 1}
    with warnings.catch_warnings(action="ignore"):  # It had few samples.
        mesh = predict(run, tmp_path / "p.zarr", resolution=200, **options).domains[0].mesh
    assert (mesh.vertex_count, len(mesh.faces)) == (200, 396)
    assert mesh.area == pytest.approx(4 * np.pi, rel=0.05)


def test_a_model_of_many_shapes_asks_which():
    (run,) = FIXTURES.glob(f"{STORED[0]}.json")
    with pytest.raises(CurvbenchError, match="Say which mesh"):
        load(run, data=FIXTURES / "v1/shapes.zarr").rollout(u=0, f=0)
