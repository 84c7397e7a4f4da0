"""Data are checked where they enter, and the public functions take what a person would pass."""

import numpy as np
import pytest
import torch
import xarray

import curvbench
from curvbench import CurvbenchError, CurvbenchWarning, Dataset, evaluate
from tests.cases import slow_except


@pytest.fixture(scope="module")
def arrays(small):
    data = small("sphere", dtype="float64")
    return {name: data.read(name) for name in ("vertices", "faces", "u")}


def by_arrays(path, arrays):
    return Dataset.from_arrays(path, **arrays, dt=1)


def by_samples(path, arrays):
    return Dataset.from_samples(path, (arrays | {"u": u} for u in arrays["u"]), [], ["u"], 1)


def soup(arrays):
    corners = arrays["faces"].ravel()
    faces = np.arange(len(corners)).reshape(-1, 3)
    return {"vertices": arrays["vertices"][corners], "faces": faces, "u": arrays["u"][..., corners]}


FLAWS = {
    "little beside its rounding": lambda a: {"u": (a["u"] + 101325).astype(np.float32)},
    "or float16": lambda a: {"u": (a["u"] + 300).astype(np.float16)},
    "float32 has rounded the mesh": lambda a: {"vertices": (a["vertices"] + 1e5).astype("f4")},
    "not welded": soup,
    "coincide": lambda a: soup(a) | {"vertices": soup(a)["vertices"] + 1e-9 * np.eye(240, 3)},
    "repeat themselves": lambda a: {"u": np.concatenate([a["u"][:6]] * 5)},
}


@pytest.mark.parametrize("entry", [by_arrays, by_samples])
@pytest.mark.parametrize("cause", FLAWS)
def test_a_flaw_is_named_when_the_dataset_is_made(arrays, tmp_path, entry, cause):
    with pytest.warns(CurvbenchWarning, match=cause):
        entry(tmp_path / "d", arrays | FLAWS[cause](arrays))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("entry", [by_arrays, by_samples])
def test_sound_data_raise_no_alarm(arrays, tmp_path, entry):
    single = {name: arrays[name].astype(np.float32) for name in ("u", "vertices")}
    assert len(entry(tmp_path / "a", arrays | single)) == 30
    assert len(entry(tmp_path / "b", arrays | {"u": arrays["u"] + 101325})) == 30
    assert len(entry(tmp_path / "c", arrays | {"u": np.rint(100 * arrays["u"])})) == 30


@pytest.mark.parametrize("form", [lambda u: u, list])
def test_masked_arrays_are_refused(arrays, tmp_path, form):
    with pytest.raises(CurvbenchError, match="masked"):
        by_arrays(tmp_path / "d", arrays | {"u": form(np.ma.masked_greater(arrays["u"], 1))})


def test_a_test_sample_of_zeros_is_named_and_the_rest_are_scored(arrays, tmp_path):
    u = arrays["u"][:, 0] * (np.arange(30) < 29)[:, None]
    data = Dataset.from_arrays(tmp_path / "d", **arrays | {"u": u, "f": 2 * u})
    with pytest.warns(CurvbenchWarning, match="trajectory 29"):
        metrics = evaluate(predictions=0.75 * u[-6:], data=data).metrics
    assert (metrics["rel_l2"], metrics["field_l2"] > 0.2) == (pytest.approx(0.25), True)


def test_data_without_a_score_are_refused_before_any_fitting(arrays, tmp_path):
    class NeverFitted(curvbench.Predictor):
        predict = None

    data = by_arrays(tmp_path / "d", arrays | {"u": arrays["u"][:, [0, 0]]})
    with pytest.raises(CurvbenchError, match="nothing to predict"):
        evaluate(NeverFitted, data=data)


@pytest.mark.parametrize("entry", slow_except([by_samples], [by_arrays, by_samples]))
def test_copies_by_xarray(arrays, tmp_path, entry):
    data = entry(tmp_path / "d", arrays)
    stored = xarray.open_zarr(data.path, consolidated=False).drop_encoding()
    changed = stored.transpose("xyz", "corner", "vertex", ..., "time").chunk(trajectory=2, vertex=5)
    changed.to_zarr(tmp_path / "sparse", consolidated=False)
    with pytest.raises(CurvbenchError, match="write_empty_chunks=True"):
        Dataset(tmp_path / "sparse")
    changed.to_zarr(tmp_path / "copy", consolidated=False, zarr_format=3, write_empty_chunks=True)
    copy = Dataset(tmp_path / "copy")
    xarray.testing.assert_equal(copy.trajectory(7), data.trajectory(7))
    assert evaluate("linear", data=copy).metrics == evaluate("linear", data=data).metrics


@pytest.mark.parametrize("names", [("trajectory", "time", "vertex"), ("run", "time", "node")])
def test_arrays_with_named_dimensions_are_read_by_name(arrays, tmp_path, names):
    u = xarray.DataArray(arrays["u"], dims=names).transpose("time", ...)
    np.testing.assert_array_equal(
        by_arrays(tmp_path / "d", arrays | {"u": u}).read("u"), arrays["u"]
    )


def test_numbers_results_and_paths_as_people_pass_them(arrays, tmp_path, monkeypatch, cli):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    data = Dataset.from_arrays("~/d", **arrays, order=np.int64(1), dt=np.array(0.1))
    assert (data.path, data.header.dt) == (tmp_path / "home" / "d", 0.1)
    usual = evaluate("resnet", data=data, epochs=1, lr=2**-7, seed=2, model_args={"width": 4})
    odd = {"epochs": np.int32(1), "lr": torch.tensor(2**-7), "seed": np.array(2)}
    run = evaluate("resnet", data="~/d", out="~/runs", model_args={"width": np.int64(4)}, **odd)
    assert run.stem == usual.stem
    assert curvbench.plot(data, "~/a.png", run=run) == tmp_path / "home" / "a.png"
    assert "rigid" in evaluate(from_run=run, probes="rigid").probes
    with pytest.raises(CurvbenchError, match="not saved"):
        evaluate(from_run=usual)
    shouted = run.file.rename(run.file.with_name("r.JSON"))
    assert cli("evaluate", "--from", shouted, "--probe", "curvature").code == 0
    assert cli("leaderboard", "~/runs", "--out=~/site").code == 0
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["home"]


def test_numbers_for_formulas_and_objects_for_names(arrays, tmp_path):
    usual = Dataset.from_arrays(tmp_path / "a", **arrays, dt=1, conductivity="97", order=1)
    u = torch.tensor(arrays["u"], requires_grad=True)
    data = Dataset.from_arrays(
        tmp_path / "b", **arrays | {"u": u}, dt=1, conductivity=97, order=1.0
    )
    assert data.header.fingerprint == usual.header.fingerprint
    run = evaluate("resnet", data=data, epochs=1, device=torch.device("cpu"), out=tmp_path)
    assert (curvbench.predict(run, tmp_path / "p", initial=2, steps=1).read("u")[0, 0] == 2).all()
    options = {"surface": "sphere", "trajectories": 3, "conductivity": 0.5, "dtype": np.float64}
    assert curvbench.generate(tmp_path / "g", **options).read("u").dtype == np.float64


@pytest.mark.parametrize("make", [by_arrays, by_samples])
def test_faces_that_would_count_twice_are_refused(arrays, tmp_path, make):
    with pytest.raises(CurvbenchError, match="faces 0 and 80 are duplicates"):
        make(tmp_path / "d", arrays | {"faces": np.r_[arrays["faces"], arrays["faces"][:3, ::-1]]})
